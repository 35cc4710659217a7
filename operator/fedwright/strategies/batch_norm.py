"""BatchNorm's statistics, as the server and a site exchange them.

The mean of the sites' statistics does not fit the mean of their weights. So the sites measure *moments* under the
averaged weights: in the place of each running mean, how far the activations' mean lies from it, and in the place of
each running variance, their mean squared distance from that running mean. Moments can be averaged, and so masked.
"""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from fedwright.strategies.fedavg import Array, Arrays

_MEAN, _VARIANCE, _COUNTER = "running_mean", "running_var", "num_batches_tracked"


def pairs(tensors: Collection[str]) -> list[tuple[str, str]]:
    """The names of each layer's running mean and variance."""
    layers = sorted(name.removesuffix(_MEAN) for name in tensors if name.endswith(_MEAN))
    return [(at + _MEAN, at + _VARIANCE) for at in layers if at + _VARIANCE in tensors and at + _COUNTER in tensors]


def names(tensors: Collection[str]) -> list[str]:
    return [name for pair in pairs(tensors) for name in pair]


def from_moments(layers: list[tuple[str, str]], before: Arrays, moments: Arrays) -> dict[str, Array]:
    """The statistics of all the images behind `moments`, which were measured from the statistics `before`."""
    statistics = {}
    for mean, variance in layers:
        shift = moments[mean].astype(np.float64)
        statistics[mean] = (before[mean] + shift).astype(before[mean].dtype)
        statistics[variance] = np.maximum(moments[variance] - shift**2, 0).astype(before[variance].dtype)
    return statistics


def with_statistics(weights: bytes, statistics: bytes) -> bytes:
    """A safetensors file with some tensors replaced, in one copy. Raises ValueError unless they fit."""
    try:
        (places, start), (news, new_start) = _header(weights), _header(statistics)
        parts, done = [], 0
        for name in sorted(news, key=lambda name: places[name]["data_offsets"]):
            old, new = places[name], news[name]
            (first, last), (new_first, new_last) = old["data_offsets"], new["data_offsets"]
            values = memoryview(statistics)[new_start + new_first : new_start + new_last]
            if (old["dtype"], old["shape"], last - first) != (new["dtype"], new["shape"], len(values)):
                raise ValueError(f"{name!r:.100} has another type or shape")
            parts += [memoryview(weights)[done : start + first], values]
            done = start + last
    except (KeyError, TypeError) as error:
        raise ValueError(f"a tensor is not the model's: {error!r:.100}") from error
    return b"".join([*parts, memoryview(weights)[done:]])


def _header(data: bytes) -> tuple[dict[str, Any], int]:
    start = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:start]), start
