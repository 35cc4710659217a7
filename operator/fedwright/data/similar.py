"""Finding copies of one picture that were re-encoded, resized or brightened.

Two radiographs of different heads, or two neighbouring OCT scans, look alike from afar but differ in their fine
texture. So the signature is a 1024-bit sketch of the texture alone: the share of bits in which two signatures differ
estimates the angle between their textures.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedwright.data.pyramid import Pyramid

SIGNATURE_BYTES = 128
_SIDE = 64
_MIN_TEXTURED = _SIDE**2 // 16
_MAX_DISTANCE = 224
"""In bits. Among public radiographs and OCT scans, copies differ in at most 123 and other pairs in at least 338."""
_ORDERS = SIGNATURE_BYTES - 7


@cache
def _signs() -> NDArray[np.float32]:
    # From a hash, since signatures are stored and NumPy does not promise the same random numbers in every release.
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"fedwright").digest(_SIDE**2 // 8), np.uint8))
    return bits.astype(np.float32) * np.float32(2) - np.float32(1)


def signature(grey: Pyramid) -> NDArray[np.uint8]:
    """All zero for a picture too flat to be told from others."""
    small = np.asarray(grey.resized((_SIDE + 1, _SIDE + 1), Image.Resampling.BILINEAR), np.float32)
    rows = small[1:] - small[:-1]
    texture = (rows[:, 1:] - rows[:, :-1]).ravel()  # blind to layers and borders, which run along one axis
    if np.count_nonzero(texture) < _MIN_TEXTURED:
        return np.zeros(SIGNATURE_BYTES, np.uint8)
    texture = np.copysign(np.sqrt(np.abs(texture)), texture)  # so that burnt-in text cannot outweigh the anatomy
    projections = np.fft.rfft(texture * _signs()).real  # random signs, then a Fourier transform: a random rotation
    return np.packbits(projections[1 : 8 * SIGNATURE_BYTES + 1] > 0)


def similar_pairs(signatures: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Pairs of rows that show one picture, enough to connect all its copies.

    The signatures are sorted by each of 121 windows of their bits, and only neighbours are compared. Copies agree in
    most bits, so some window puts them side by side, and the work grows with the number of images, not of pairs.
    """
    textured = np.flatnonzero(signatures.any(1))
    signatures = np.ascontiguousarray(signatures[textured])
    words = signatures.view(np.uint64)
    front, second = words[:, 0].copy(), words[:, 1].copy()
    pairs: set[tuple[int, int]] = set()
    for start in range(_ORDERS):
        order = np.argsort(np.ascontiguousarray(signatures[:, start : start + 8]).view(">u8")[:, 0].astype(np.uint64))
        a, b = front[order], second[order]
        likely = np.flatnonzero(np.bitwise_count(a[1:] ^ a[:-1]) + np.bitwise_count(b[1:] ^ b[:-1]) < 48)
        one, other = order[likely], order[likely + 1]
        near = np.bitwise_count(words[one] ^ words[other]).sum(1) <= _MAX_DISTANCE
        low, high = np.sort(textured[np.stack([one[near], other[near]])], 0)
        pairs.update(zip(low.tolist(), high.tolist(), strict=True))
    return sorted(pairs)
