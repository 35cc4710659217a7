"""The copies of a picture, also re-encoded, resized or brightened ones: finding them, and choosing which stay."""

import hashlib
from collections import defaultdict
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedwright.api.images import SPLITS
from fedwright.common.text import some
from fedwright.data.patient_ids import components
from fedwright.data.readers.resize import Pyramid
from fedwright.data.splits.assign import Sample
from fedwright.data.splits.assignments import Assignments

SIGNATURE_BYTES = 128
_SIDE = 64
_MIN_TEXTURED = _SIDE**2 // 16
_MAX_DISTANCE = 224
"""In bits. Among public radiographs and OCT scans, copies differ in at most 123 and other pairs in at least 338."""
_ORDERS = SIGNATURE_BYTES - 7
FEW_PATIENTS = 4
"""A picture that more patients have is a blank frame or a form, and makes nobody one person."""


@cache
def _signs() -> NDArray[np.float32]:
    # From a hash, since signatures are stored and NumPy does not promise the same random numbers in every release.
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"fedwright").digest(_SIDE**2 // 8), np.uint8))
    return bits.astype(np.float32) * np.float32(2) - np.float32(1)


def signature(grey: Pyramid) -> NDArray[np.uint8]:
    """A sketch of the fine texture, in which even neighbouring scans differ. All zero for a picture too flat to tell.

    The share of bits in which two signatures differ estimates the angle between their textures.
    """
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


def identical(samples: list[Sample]) -> list[list[Sample]]:
    """The groups of samples whose pixels are the same."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.digest].append(sample)
    return [group for group in groups.values() if len(group) > 1]


def without_conflicts(samples: list[Sample], notes: list[str]) -> list[Sample]:
    """Drop every copy of a picture whose labels disagree."""
    dropped = set()
    for group in identical(samples):
        if len({sample.target.value for sample in group}) > 1:
            dropped.add(group[0].digest)
            notes.append(f"Left out, because one picture has different labels: {some(s.name for s in group)}")
    return [sample for sample in samples if sample.digest not in dropped]


def without_placeholders(samples: list[Sample], kept: Assignments, notes: list[str]) -> list[Sample]:
    """Keep one copy of a picture that many patients have, such as a blank frame: it does not make them one person."""
    dropped = set()
    for group in identical(samples):
        if len({sample.patient for sample in group}) > FEW_PATIENTS:
            was = kept.pictures.get(group[0].digest)
            best = min(group, key=lambda s: (kept.patients.get(s.patient) != was, s.declared or 0))
            dropped |= {id(sample) for sample in group if sample is not best}
            notes.append(f"Left out as copies of {best.name}: {some(s.name for s in group if s is not best)}")
    return [sample for sample in samples if id(sample) not in dropped]


def find_copies(samples: list[Sample], signatures: NDArray[np.uint8], notes: list[str]) -> list[list[Sample]]:
    """The groups of samples that show one picture, pixel for pixel or nearly."""
    first: dict[str, int] = {}
    links = [(first[s.digest], i) for i, s in enumerate(samples) if first.setdefault(s.digest, i) != i]
    distinct = list(first.values())
    links += [(distinct[a], distinct[b]) for a, b in similar_pairs(signatures[[samples[i].row for i in distinct]])]
    numbers = np.array([*components(range(len(samples)), links).values()], np.int64)
    groups = defaultdict(list)
    for index in np.flatnonzero(np.bincount(numbers)[numbers] > 1):
        groups[numbers[index]].append(samples[index])
    crowd = max(FEW_PATIENTS, len({sample.patient for sample in samples}) // 10)
    copies = []
    for group in groups.values():
        patients, names = len({sample.patient for sample in group}), some(sample.name for sample in group)
        if patients > crowd:
            notes.append(f"Alike across {patients} patients, so taken for a shared template, not for copies: {names}")
            copies += identical(group)
            continue
        if patients > 1:
            notes.append(f"One picture is filed under {patients} patients, who are treated as one: {names}")
        copies.append(group)
    return copies


def without_copies(
    samples: list[Sample], copies: list[list[Sample]], kept: Assignments, notes: list[str]
) -> list[Sample]:
    """Keep each picture in one split, and identical pixels once: where it was before, else nearest to training."""
    dropped = set()
    for group in copies:
        best = min(group, key=lambda s: (kept.pictures.get(s.digest) != SPLITS[s.split], s.split))
        seen = {best.digest: best}
        for sample in group:
            first = seen.setdefault(sample.digest, sample) if sample.split == best.split else best
            if first is not sample:
                dropped.add(id(sample))
                notes.append(f"Left out as a copy of {first.name}: {sample.name}")
    return [sample for sample in samples if id(sample) not in dropped]
