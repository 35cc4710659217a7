"""The figures that follow from a confusion matrix, for one matrix or for many resamples of it at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedwright.tasks.classification.counts import Floats

RESAMPLES = 2000


@dataclass(frozen=True)
class Margins:
    """A confusion matrix's diagonal, row sums and column sums. The last axis is the class; undefined is NaN."""

    correct: Floats
    true: Floats
    predicted: Floats

    @classmethod
    def of(cls, confusion: Sequence[Sequence[int]]) -> Self:
        matrix = np.array(confusion, np.float64)
        return cls(matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0))

    @classmethod
    def resampled(cls, confusion: Sequence[Sequence[int]], generator: np.random.Generator) -> Self:
        matrix = np.array(confusion, np.int64)
        rows, columns = matrix.nonzero()
        total = int(matrix.sum())
        cells = generator.multinomial(total, matrix[rows, columns] / total, RESAMPLES).astype(np.float64)
        one_hot = np.eye(len(matrix))
        return cls(cells @ (one_hot[rows] * one_hot[columns]), cells @ one_hot[rows], cells @ one_hot[columns])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.correct + other.correct, self.true + other.true, self.predicted + other.predicted)

    @property
    def total(self) -> Floats:
        return np.asarray(self.true.sum(axis=-1))

    @property
    def negatives(self) -> Floats:
        return self.total[..., None] - self.true

    @property
    def true_negatives(self) -> Floats:
        return self.negatives - self.predicted + self.correct

    @property
    def accuracy(self) -> Floats:
        return _ratio(self.correct.sum(axis=-1), self.total)

    @property
    def sensitivity(self) -> Floats:
        return _ratio(self.correct, self.true)

    @property
    def specificity(self) -> Floats:
        return _ratio(self.true_negatives, self.negatives)

    @property
    def precision(self) -> Floats:
        return np.nan_to_num(_ratio(self.correct, self.predicted))

    @property
    def f1(self) -> Floats:
        """Undefined for a class that nobody has, however often it is predicted."""
        return _ratio(2 * self.correct, np.where(self.true > 0, self.true + self.predicted, 0))

    @property
    def kappa(self) -> Floats:
        chance = (self.true * self.predicted).sum(axis=-1) / self.total**2
        return _ratio(self.accuracy - chance, 1 - chance)

    def macro(self, values: Floats) -> Floats:
        """The plain mean over the classes that somebody has, and for which the figure is defined."""
        return _mean(values, np.sign(self.true))

    def weighted(self, values: Floats) -> Floats:
        """The same mean, weighted by each class's true cases."""
        return _mean(values, self.true)


def _mean(values: Floats, weights: Floats) -> Floats:
    return _ratio(np.nansum(values * weights, axis=-1), (np.isfinite(values) * weights).sum(axis=-1))


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
