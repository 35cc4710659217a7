"""Cryptographic random numbers. No seed gives them, so no one can draw them again.

Each call takes a new key from the operating system and expands it with AES-256 in counter mode, which is about ten
times as fast as asking the system for every byte.
"""

import math
import os
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from torch import Tensor

_BITS = 52  # of a word's 64, so that the middle of each interval is still a float64
_LAYERS = 1 << (64 - _BITS)  # the other bits choose one of the ziggurat's layers
_TAIL = 4.385945034871305  # where the tail starts, if that many layers of equal area are to end at the curve's peak
_TAIL_SHARE = math.erfc(_TAIL / math.sqrt(2)) / 2
_BLOCK = 1 << 14
_ZEROS = memoryview(bytes(8 * _BLOCK))
_CPU = torch.device("cpu")


def uniform(*shape: int) -> Tensor:
    """In float64, strictly between 0 and 1."""
    return _symmetric(math.prod(shape), _CPU).add_(1).div_(2).view(shape)


def normal_like(tensor: Tensor) -> Tensor:
    """In float64. Rounding the noisy sum to float32 then hides the gaps between the values that can be drawn."""
    if tensor.is_cpu:
        return _ziggurat(tensor.numel()).view(tensor.shape)
    return _normal_of(_symmetric(tensor.numel(), tensor.device)).view(tensor.shape)


def uniform_like(tensor: Tensor, low: float, high: float) -> Tensor:
    middle, reach = (low + high) / 2, (high - low) / 2
    return _symmetric(tensor.numel(), tensor.device).mul_(reach).add_(middle).view(tensor.shape).to(tensor.dtype)


def seed() -> int:
    return int.from_bytes(os.urandom(7))


def _key_stream(count: int) -> Iterator[tuple[slice, NDArray[np.int64]]]:
    """So many random words, as blocks and their places. Each block overwrites the last, so that it stays in cache."""
    cipher = Cipher(algorithms.AES256(os.urandom(32)), modes.CTR(bytes(16))).encryptor()
    words = np.empty(_BLOCK + 2, np.int64)  # the cipher asks for 15 bytes to spare
    room = words.view(np.uint8).data
    for start in range(0, count, _BLOCK):
        length = min(_BLOCK, count - start)
        cipher.update_into(_ZEROS[: 8 * length], room)
        yield slice(start, start + length), words[:length]


def _words(count: int, *, pinned: bool = False) -> Tensor:
    words = torch.empty(count, dtype=torch.int64, pin_memory=pinned)
    array = words.numpy()
    for place, block in _key_stream(count):
        array[place] = block
    return words


def _symmetric(count: int, device: torch.device) -> Tensor:
    """Uniform, strictly between -1 and 1. For a GPU the host makes only the bits, and does not wait."""
    words = _words(count, pinned=device.type == "cuda").to(device, non_blocking=True)
    return words.bitwise_right_shift_(63 - _BITS).bitwise_or_(1).double().mul_(2.0**-_BITS)


def _normal_of(symmetric: Tensor) -> Tensor:
    return symmetric.erfinv_().mul_(math.sqrt(2))


def _ziggurat(count: int) -> Tensor:
    """The exact method of Marsaglia and Tsang (2000). On a CPU it is twice as fast as the inverse error function."""
    edges, steps = _ziggurat_layers()
    draws, unsure, their_layers = np.empty(count), [], []
    for place, words in _key_stream(count):
        layers = words & (_LAYERS - 1)
        block = np.multiply(words.astype(np.float64), steps.take(layers), out=draws[place])
        beyond = (np.abs(block) >= edges[1:].take(layers)).nonzero()[0]  # about one in a thousand
        unsure.append(beyond + place.start)
        their_layers.append(layers[beyond])
    if any(map(len, unsure)):
        rows = np.concatenate(unsure)
        draws[rows] = _settle(draws[rows], np.concatenate(their_layers))
    return torch.from_numpy(draws)


def _settle(draws: NDArray[np.float64], layers: NDArray[np.int64]) -> NDArray[np.float64]:
    """For draws beyond the layer above theirs: the lowest layer's go to the tail, and those over the curve go anew."""
    edges, _ = _ziggurat_layers()
    first, second = _symmetric(2 * len(draws), _CPU).view(2, -1).numpy()
    share = (first + 1) / 2
    bottom, top = _density(edges[layers]), _density(edges[layers + 1])
    anew = _normal_of(torch.from_numpy(second)).numpy()
    kept = np.where(bottom + share * (top - bottom) < _density(draws), draws, anew)
    tail = torch.special.ndtri(torch.from_numpy(share * _TAIL_SHARE)).numpy()
    return np.where(layers == 0, np.copysign(tail, draws), kept)


def _density(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-x * x / 2)


@cache
def _ziggurat_layers() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How far each layer reaches, from the lowest to a last 0, and the same over 2⁶³. The lowest includes the tail."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(2 * math.pi) * _TAIL_SHARE
    reaches = [area / height, _TAIL]
    while len(reaches) < _LAYERS:
        height += area / reaches[-1]
        reaches.append(math.sqrt(-2 * math.log(height)))
    edges = np.array([*reaches, 0])
    return edges, edges * 2.0**-63
