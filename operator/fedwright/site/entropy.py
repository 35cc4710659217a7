"""Random numbers straight from the operating system. No seed gives them, so no one can draw them again."""

import os

import numpy as np
import torch
from torch import Tensor

_BITS = 52  # so that the middle of each interval is still a float64


def uniform(*shape: int) -> Tensor:
    """In float64, strictly between 0 and 1."""
    words = np.frombuffer(os.urandom(8 * int(np.prod(shape))), np.uint64) >> np.uint64(64 - _BITS)
    return torch.from_numpy(words.astype(np.float64)).add_(0.5).div_(2**_BITS).view(shape)


def normal_like(tensor: Tensor) -> Tensor:
    """In float64. Rounding the noisy sum to float32 then hides the gaps between the values that can be drawn."""
    draws: Tensor = torch.special.ndtri(uniform(*tensor.shape).to(tensor.device))
    return draws


def uniform_like(tensor: Tensor, low: float, high: float) -> Tensor:
    return (low + (high - low) * uniform(*tensor.shape)).to(tensor)


def seed() -> int:
    return int.from_bytes(os.urandom(7))
