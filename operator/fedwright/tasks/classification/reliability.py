"""Whether a model's probabilities can be taken at their word, from score histograms."""

from dataclasses import dataclass

import numpy as np

from fedwright.tasks.classification import roc
from fedwright.tasks.classification.counts import BINS, Counts, Floats, dense, log_odds_at

# The probability in the middle of each of the histograms' bins. It is within 0.005 of every other in the bin.
_PROBABILITIES = (1 + np.tanh(log_odds_at(np.arange(BINS) + 0.5) / 2)) / 2


@dataclass(frozen=True)
class Group:
    """The predictions whose probabilities lie in one range."""

    predicted: float
    """Their mean probability."""
    positives: int
    count: int

    @property
    def observed(self) -> float:
        return self.positives / self.count


def brier(counts: Counts) -> float:
    """The mean squared error of the second of two classes' probability, or else its sum over the classes."""
    positives, negatives = _judged(counts)
    return float(positives @ (1 - _PROBABILITIES) ** 2 + negatives @ _PROBABILITIES**2) / counts.total


def groups(counts: Counts, ranges: int) -> list[Group]:
    """Those of `ranges` equal ranges of probability that are not empty. Of more than two classes, all are counted."""
    positives, negatives = _judged(counts)
    sizes = positives + negatives
    which = np.minimum(ranges * _PROBABILITIES, ranges - 1).astype(np.int64)
    sums = (np.bincount(which, weights) for weights in (sizes * _PROBABILITIES, positives, sizes))
    return [Group(float(total / size), int(hits), int(size)) for total, hits, size in zip(*sums, strict=True) if size]


def _judged(counts: Counts) -> tuple[Floats, Floats]:
    classes = roc.judged_classes(len(counts.confusion))
    positives, negatives = (
        np.sum([dense(side[index]) for index in classes], axis=0) for side in (counts.positives, counts.negatives)
    )
    return positives, negatives
