"""Models in half the bytes: kernels and matrices cross as float16. Biases and statistics, which are few, do not."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwright.common.tensors import Shapes


def halve(tensors: Mapping[str, NDArray[Any]], model: Container[str]) -> dict[str, NDArray[Any]]:
    """Only tensors of the `model` are narrowed. A value past float16's range becomes infinite, and is refused."""
    with np.errstate(over="ignore"):
        return {
            name: each.astype(np.float16) if name in model and each.ndim > 1 and each.dtype == np.float32 else each
            for name, each in tensors.items()
        }


def halved_shapes(model: Shapes) -> dict[str, tuple[str, list[int]]]:
    return {name: ("F16" if kind == "F32" and len(shape) > 1 else kind, shape) for name, (kind, shape) in model.items()}
