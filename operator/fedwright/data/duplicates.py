"""The copies of a picture: finding them, and choosing which stay."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import SPLITS
from fedwright.data.assign import Sample, components
from fedwright.data.listing import some
from fedwright.data.similar import similar_pairs
from fedwright.data.state import Assignments

_FEW_PATIENTS = 4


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
        if len({sample.label for sample in group}) > 1:
            dropped.add(group[0].digest)
            notes.append(f"Left out, because one picture has different labels: {some(s.name for s in group)}")
    return [sample for sample in samples if sample.digest not in dropped]


def without_placeholders(samples: list[Sample], kept: Assignments, notes: list[str]) -> list[Sample]:
    """Keep one copy of a picture that many patients have, such as a blank frame: it does not make them one person."""
    dropped = set()
    for group in identical(samples):
        if len({sample.patient for sample in group}) > _FEW_PATIENTS:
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
    numbers = components(len(samples), links)
    groups = defaultdict(list)
    for index in np.flatnonzero(np.bincount(numbers)[numbers] > 1):
        groups[numbers[index]].append(samples[index])
    crowd = max(_FEW_PATIENTS, len({sample.patient for sample in samples}) // 10)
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
