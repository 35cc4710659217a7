"""What a site says of a model's predictions: counts that can be summed, and that name no image and no patient."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from fedwright.api.base import Document
from fedwright.tasks.interface.scoring import MAX_COUNT, MAX_FIGURE, Tally

BINS = 256
MAX_CLASSES = 100
_MAX_FIGURE = MAX_FIGURE

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Histogram = dict[Annotated[int, Field(ge=0, lt=BINS)], Annotated[int, Field(ge=1, le=MAX_COUNT, strict=True)]]
"""The bins that are not empty, and their counts."""
_Row = Annotated[list[Annotated[int, Field(ge=0, le=MAX_COUNT, strict=True)]], Field(max_length=MAX_CLASSES)]


class Counts(Document):
    """Predictions counted per image or per patient."""

    confusion: list[_Row] = Field(min_length=2, max_length=MAX_CLASSES)
    """Rows are true classes, columns predicted ones."""
    positives: list[Histogram] = Field(max_length=MAX_CLASSES)
    """Per class, the scores for it among those who have it."""
    negatives: list[Histogram] = Field(max_length=MAX_CLASSES)
    """Per class, the scores for it among all others."""

    @property
    def support(self) -> list[int]:
        return [sum(row) for row in self.confusion]

    @property
    def total(self) -> int:
        return sum(self.support)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if {*map(len, self.confusion), len(self.positives), len(self.negatives)} != {len(self.confusion)}:
            raise ValueError("the confusion matrix must be square, with a pair of histograms for each of its classes")
        total = self.total
        for support, positives, negatives in zip(self.support, self.positives, self.negatives, strict=True):
            if (sum(positives.values()), sum(negatives.values())) != (support, total - support):
                raise ValueError("the histograms' totals differ from the confusion matrix's")
        return self


class ClassTally(Tally):
    """`data.minCount` withholds whole classes."""

    kind: str = "classification"
    images: Counts
    patients: Counts
    """Probabilities are first averaged over the images of a patient that share a label."""
    angle_error: float | None = None
    rarest_share: float | None = Field(None, gt=0, lt=1)
    """The least of the shares that the model is calibrated to, if it is."""

    @property
    def guessing_loss(self) -> float | None:
        """The loss of a model that knows only how common the classes are, at a site that has only the rarest.

        A calibrated model's expected loss is no higher, whatever a site's mix of classes.
        """
        return -math.log(self.rarest_share or 1 / self.classes)

    @property
    def size(self) -> int:
        return self.images.total + self.withheld_images

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def classes(self) -> int:
        return len(self.images.confusion)

    @classmethod
    def pool(cls, tallies: Sequence["ClassTally"]) -> "ClassTally":
        if len({each.classes for each in tallies}) != 1:
            raise ValueError("pooling needs at least one tally, and the same classes in all")
        if len(tallies) == 1:
            return tallies[0]
        return ClassTally(
            images=_sum([each.images for each in tallies]),
            patients=_sum([each.patients for each in tallies]),
            loss=float(np.average([each.loss for each in tallies], weights=[each.size for each in tallies])),
            withheld_images=sum(each.withheld_images for each in tallies),
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.size:
            raise ValueError("nothing was counted")
        if len(self.patients.confusion) != self.classes:
            raise ValueError("images and patients are counted in different numbers of classes")
        for images, patients in zip(self.images.support, self.patients.support, strict=True):
            if not min(images, 1) <= patients <= images:
                raise ValueError("a class has more patients than images, or images of no patient")
        return self


Evaluation = ClassTally


def count(
    logits: ArrayLike,
    labels: ArrayLike,
    patients: ArrayLike,
    *,
    loss: float,
    angle_error: float | None = None,
    withheld: Collection[int] = (),
    decide: Callable[[Floats], Integers] = lambda logits: logits.argmax(axis=1),
) -> Evaluation:
    """Count a model's logits, one row per image. Raises ValueError for shapes that differ, and for NaN.

    Images of the `withheld` classes are left out altogether, so also as the negatives of other classes. `decide`
    gives the predicted class for each row of logits, an image's or a patient's.
    """
    scores = np.clip(np.asarray(logits, np.float64), -_MAX_FIGURE, _MAX_FIGURE)
    truth, owners = np.asarray(labels, np.int64), np.asarray(patients)
    if scores.ndim != 2 or not len(scores) or not truth.shape == owners.shape == scores.shape[:1]:
        raise ValueError("counting needs at least one image, and one row of logits, one label and one patient for each")
    classes = scores.shape[1]
    if np.isnan(scores).any() or truth.min() < 0 or truth.max() >= classes:
        raise ValueError("a logit is not a number, or a label is not a class")

    given = ~np.isin(truth, list(withheld))
    scores, truth, owners = scores[given], truth[given], owners[given]
    groups = np.unique(owners, return_inverse=True)[1] * classes + truth
    order = np.argsort(groups, kind="stable")
    starts = np.unique(groups[order], return_index=True)[1]
    log_probabilities = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    # The log of the summed probabilities is a logit of their mean, and keeps scores apart that would round to 1.
    patient_scores = np.logaddexp.reduceat(log_probabilities[order], starts)
    from fedwright.tasks.cephalometry.scoring import AngleTally

    return (ClassTally if angle_error is None else AngleTally)(
        images=_tally(scores, truth, decide(scores)),
        patients=_tally(patient_scores, truth[order][starts], decide(patient_scores)),
        loss=loss,
        angle_error=angle_error,
        withheld_images=int((~given).sum()),
    )


def pool(evaluations: Sequence[Evaluation]) -> Evaluation:
    return (type(evaluations[0]) if evaluations else ClassTally).pool(evaluations)


def dense(histogram: Histogram) -> Floats:
    """The count of every bin."""
    counts = np.zeros(BINS)
    counts[list(histogram)] = list(histogram.values())
    return counts


def log_odds_at(places: ArrayLike) -> Floats:
    """The score at a place among the bins. Bin `b` reaches from `b` to `b + 1`."""
    return np.sinh(np.asarray(places, np.float64) / 32 - 4)


def _tally(logits: Floats, labels: Integers, predicted: Integers) -> Counts:
    classes = logits.shape[1]
    confusion = np.bincount(labels * classes + predicted, minlength=classes**2)
    # Bins of equal width in probability would collapse on an overconfident model.
    bins = np.clip(np.floor(32 * (np.arcsinh(_log_odds(logits)) + 4)), 0, BINS - 1).astype(np.int64)
    return Counts(
        confusion=confusion.reshape(classes, classes).tolist(),
        positives=[_histogram(bins[labels == index, index]) for index in range(classes)],
        negatives=[_histogram(bins[labels != index, index]) for index in range(classes)],
    )


def _log_odds(logits: Floats) -> Floats:
    """Each class against all others, which are summed from both ends so that nothing cancels."""
    padded = np.pad(logits, ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2:]
    odds: Floats = logits - np.logaddexp(before, after)
    return odds


def _histogram(bins: Integers) -> Histogram:
    filled, counts = np.unique(bins, return_counts=True)
    return dict(zip(filled.tolist(), counts.tolist(), strict=True))


def _sum(parts: Sequence[Counts]) -> Counts:
    return Counts(
        confusion=np.sum([part.confusion for part in parts], axis=0).tolist(),
        positives=[_merge(each) for each in zip(*(part.positives for part in parts), strict=True)],
        negatives=[_merge(each) for each in zip(*(part.negatives for part in parts), strict=True)],
    )


def _merge(histograms: Iterable[Histogram]) -> Histogram:
    merged: Counter[int] = Counter()
    for histogram in histograms:
        merged.update(histogram)
    return dict(sorted(merged.items()))
