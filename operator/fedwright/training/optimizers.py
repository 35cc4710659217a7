"""Fused optimisers whose learning rate is a tensor, and the schedules that set it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.planning.plan import Steps
from fedwright.api.planning.recipe import ScheduleName

_ONE_CYCLE_START = 1 / 25


class Optimizer:
    """torch's fused kernels, called directly: `torch.optim` imports the compiler, which takes over a second."""

    def __init__(self, parameters: list[Tensor], steps: Steps, rate: Tensor) -> None:
        self._parameters, self._steps, self._rate = parameters, steps, rate
        self._state: dict[Tensor, list[Tensor]] = {}

    def reset(self) -> None:
        """Become as new. In place, because a captured graph holds the state's addresses."""
        if state := [tensor for own in self._state.values() for tensor in own]:
            torch._foreach_zero_(state)

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        rows = [(p, p.grad, *self._state_of(p)) for p in self._parameters if p.grad is not None]
        for dtype in {row[0].dtype for row in rows}:  # a kernel takes one type
            self._apply(*map(list, zip(*(row for row in rows if row[0].dtype == dtype), strict=True)))

    def _apply(self, parameters: list[Tensor], gradients: list[Tensor], *state: list[Tensor]) -> None:
        steps = self._steps
        shared: dict[str, Any] = {"lr": self._rate, "weight_decay": steps.weight_decay, "maximize": False}
        if steps.optimizer == "sgd":
            shared |= {"momentum": steps.momentum, "dampening": 0.0, "nesterov": False, "is_first_step": False}
            torch._fused_sgd_(parameters, gradients, state[0] if state else [], **shared)
            return
        means, variances, counts = state
        shared |= {"beta1": steps.betas[0], "beta2": steps.betas[1], "eps": 1e-8, "amsgrad": False}
        torch._foreach_add_(counts, 1)
        adam = torch._fused_adamw_ if steps.optimizer == "adamw" else torch._fused_adam_
        adam(parameters, gradients, means, variances, [], counts, **shared)

    def _state_of(self, parameter: Tensor) -> list[Tensor]:
        if parameter not in self._state:
            if self._steps.optimizer == "sgd":
                like = [parameter] if self._steps.momentum else []
            else:
                like = [parameter, parameter, self._rate]
            self._state[parameter] = [torch.zeros_like(tensor) for tensor in like]
        return self._state[parameter]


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
