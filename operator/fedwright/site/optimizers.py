"""Fused optimisers whose learning rate is a tensor, and the schedules that set it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.plan import Steps
from fedwright.api.training import ScheduleName

_ONE_CYCLE_START = 1 / 25


def create(parameters: list[Tensor], steps: Steps, rate: Tensor) -> torch.optim.Optimizer:
    if steps.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate, steps.momentum, weight_decay=steps.weight_decay, fused=True)
    adam = torch.optim.AdamW if steps.optimizer == "adamw" else torch.optim.Adam
    return adam(parameters, rate, steps.betas, weight_decay=steps.weight_decay, fused=True, capturable=rate.is_cuda)


def reset(optimizer: torch.optim.Optimizer) -> None:
    """Make an optimiser as new. In place, because a captured graph holds its state's addresses."""
    state = [value for values in optimizer.state.values() for value in values.values() if isinstance(value, Tensor)]
    if state:
        torch._foreach_zero_(state)


def factors(schedule: ScheduleName, warmup: float, steps: range, total: int) -> NDArray[np.float64]:
    """The share of the peak rate at some of a run's `total` steps. Each is taken at its middle, so none is zero."""
    progress = (np.asarray(steps) + 0.5) / total
    falling = np.clip((progress - warmup) / (1 - warmup), 0, 1)
    if schedule in ("cosine", "oneCycle"):
        factor = (1 + np.cos(np.pi * falling)) / 2
    elif schedule == "linear":
        factor = 1 - falling
    elif schedule == "step":
        factor = 0.1 ** np.searchsorted([0.5, 0.75], progress)
    else:
        factor = np.ones_like(progress)
    start = _ONE_CYCLE_START if schedule == "oneCycle" else 0.0
    rising = start + (1 - start) * progress / (warmup or 1)
    return np.asarray(np.where(progress < warmup, rising, factor), np.float64)
