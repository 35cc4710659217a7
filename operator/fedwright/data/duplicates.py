"""Removing the copies of a picture."""

from collections import defaultdict

from fedwright.api.images import SPLITS
from fedwright.data.assign import Sample
from fedwright.data.listing import some
from fedwright.data.state import Assignments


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
