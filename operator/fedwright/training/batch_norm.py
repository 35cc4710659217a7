"""Measuring BatchNorm's statistics on a sample of a site's training images."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from fedwright.common.devices import within_memory
from fedwright.common.errors import SiteCode, SiteError
from fedwright.strategies import batch_norm
from fedwright.strategies.fedavg import Array
from fedwright.training.device import untuned
from fedwright.training.images import Indices
from fedwright.training.trainer import Trainer, round_seed

_SHARE, _FEWEST, _MOST = 0.1, 64, 1024
"""A tenth of the images that a round trains on, within these limits."""
_LEAST_BATCH = 16


def moments(trainer: Trainer, tensors: dict[str, Tensor], round: int) -> dict[str, Array]:
    """The moments of the layers whose statistics are among `tensors`. The network ends as it began.

    The pass is in float32, as the test and `predict` are.
    """
    return within_memory(lambda: _moments(trainer, tensors, round), trainer.shrink_evaluation)


@torch.no_grad()
def _moments(trainer: Trainer, tensors: dict[str, Tensor], round: int) -> dict[str, Array]:
    network, layers = trainer.network, batch_norm.pairs(tensors)
    before = {name: tensors[name].double().clone() for name in batch_norm.names(tensors)}
    sums = {name: torch.zeros_like(tensor) for name, tensor in before.items()}
    # A layer that the model keeps from training keeps its statistics too.
    norms = {
        each: each.momentum for each in network.train().modules() if isinstance(each, _BatchNorm) and each.training
    }
    buffers = [(buffer, buffer.clone()) for norm in norms for buffer in norm.buffers()]
    network.eval()
    for norm in norms:
        norm.training, norm.momentum = True, 1.0
    sample = batches(trainer, round)
    inputs = trainer.augment if trainer.run.augmentation.in_statistics else trainer.augment.unaugmented
    torch.manual_seed(_seed(trainer, round))
    try:
        for rows in sample:
            with untuned():
                network(inputs(*trainer.images.read(rows)).images)
            for mean, variance in layers:
                shift = tensors[mean] - before[mean]
                sums[mean] += shift
                sums[variance] += tensors[variance] + shift.square()
    finally:
        for norm, momentum in norms.items():
            norm.training, norm.momentum = False, momentum
        for buffer, value in buffers:
            buffer.copy_(value)
    found = {name: (total / len(sample)).to(tensors[name].dtype).cpu().numpy() for name, total in sums.items()}
    if not all(np.isfinite(each).all() for each in found.values()):
        raise SiteError(SiteCode.DIVERGED, "the model's activations on the training images are not finite")
    return found


def refit(trainer: Trainer, tensors: dict[str, Tensor], round: int) -> None:
    """Give the statistics among `tensors`, which stay at the site, the values that fit the network's weights."""
    before = {name: tensors[name].cpu().numpy() for name in batch_norm.names(tensors)}
    fitted = batch_norm.from_moments(batch_norm.pairs(tensors), before, moments(trainer, tensors, round))
    for name, values in fitted.items():
        tensors[name].copy_(torch.from_numpy(values))


def _seed(trainer: Trainer, round: int) -> int:
    return round_seed(trainer.run.seed, f"{trainer.site}/statistics", round)


def batches(trainer: Trainer, round: int) -> list[Indices]:
    """Every batch has the site's mix of strata, and as many patients as it can."""
    rows, images = np.random.default_rng(_seed(trainer, round)).permutation(trainer.training_rows), trainer.images
    rows = rows[np.lexsort((images.patients[rows], images.strata[rows]))]
    wanted = int(np.clip(_SHARE * len(rows) * trainer.steps.local_epochs, _FEWEST, _MOST))
    size = max(2, min(wanted, len(rows)))
    sample = rows[(2 * np.arange(size) + 1) * len(rows) // (2 * size)]
    count = math.ceil(size / max(trainer.steps.batch_size, _LEAST_BATCH))
    if trainer.room:
        count = min(max(count, math.ceil(size / trainer.room)), size // 2)
    return [sample[first::count].copy() for first in range(count)]
