"""Finding an update that is out of all proportion, as one from a learning rate that is far too high."""

import math
from collections.abc import Mapping
from statistics import median_high

import numpy as np

from fedwright.api.messages.protocol import Change
from fedwright.api.planning.plan import Steps
from fedwright.strategies import batch_norm
from fedwright.strategies.fedavg import Array, Arrays

TIMES_THE_OTHERS = 10
SHARE_OF_THE_MODEL = 0.2
"""A shorter update is let through whatever the others' are, since a site that has learnt its data hardly moves."""


def measured(model: Arrays) -> list[str]:
    """The tensors that make up an update's length."""
    statistics = set(batch_norm.names(model))
    return [name for name in model if model[name].dtype.kind == "f" and name not in statistics]


def change(update: Arrays, model: Arrays) -> Change | None:
    """How far `update` is from `model`, or None if that is not finite."""
    length = start = 0.0
    for name in sorted(set(measured(model)).intersection(update)):  # a first model also holds the private tensors
        with np.errstate(all="ignore"):
            if moved := _squared_length(update[name] - model[name]):
                length, start = length + moved, start + _squared_length(model[name])
    return Change(length=math.sqrt(length), start=math.sqrt(start)) if math.isfinite(length + start) else None


def outliers(changes: Mapping[str, Change], images: Mapping[str, int], steps: Mapping[str, Steps]) -> dict[str, float]:
    """Each site whose update is out of proportion, with the share of it that would weigh as much as another site's.

    More steps excuse a longer update, and so does another site's lowered learning rate. A raised one excuses nothing.
    """
    effort = {site: _effort(images[site], steps[site]) for site in changes}
    found = {}
    for site, own in changes.items():
        others = [other for other in changes if other != site]
        if others and own.length > SHARE_OF_THE_MODEL * own.start:
            usual = median_high(changes[other].length * max(1, effort[site] / effort[other]) for other in others)
            if own.length > TIMES_THE_OTHERS * usual:
                fair = median_high(changes[other].length * min(1, images[other] / images[site]) for other in others)
                found[site] = fair / own.length
    return found


def shortened(update: Arrays, model: Arrays, share: float) -> dict[str, Array]:
    """`share` of the way from `model` to `update`. What is uploaded beside the model is scaled alike."""
    statistics = set(batch_norm.names(model))

    def shorten(name: str, tensor: Array) -> Array:
        if name in statistics:
            return model[name]
        before = model.get(name, 0)
        return np.asarray(before + share * (tensor - before), tensor.dtype) if tensor.dtype.kind == "f" else tensor

    return {name: shorten(name, tensor) for name, tensor in update.items()}


def _effort(images: int, steps: Steps) -> float:
    return math.ceil(images / steps.batch_size) * steps.local_epochs * min(1, steps.relative_rate)


def _squared_length(tensor: Array) -> float:
    values = tensor.reshape(-1)
    return float(np.einsum("i,i", values, values))  # not BLAS, whose sum depends on its threads
