"""What a site says of a model's predictions: counts that can be summed, and that name no image and no patient."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from fedwright.api.base import Document
from fedwright.tasks.interface.scoring import MAX_COUNT, MAX_FIGURE, Tally

BINS = 256
MAX_CLASSES = 100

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
            images=_Bins.sum([each.images for each in tallies]),
            patients=_Bins.sum([each.patients for each in tallies]),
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


class ClassCounter:
    """Counts logits batch by batch. It keeps the images' counts, and one running sum for each patient and label.

    Images of the `withheld` classes are left out altogether, so also as the negatives of other classes. `decide` gives
    the predicted class for each row of logits, an image's or a patient's.
    """

    def __init__(
        self, withheld: Collection[int] = (), decide: Callable[[Floats], Integers] = lambda logits: logits.argmax(1)
    ) -> None:
        self._withheld, self._decide = list(withheld), decide
        self._bins: _Bins | None = None
        self._withheld_images = 0
        self._patients: dict[tuple[int, int], Floats] = {}

    def add(self, logits: ArrayLike, labels: ArrayLike, patients: ArrayLike) -> None:
        """Raises ValueError for shapes that differ, and for NaN."""
        scores = np.clip(np.asarray(logits, np.float64), -MAX_FIGURE, MAX_FIGURE)
        truth, owners = np.asarray(labels, np.int64), np.asarray(patients)
        if scores.ndim != 2 or not len(scores) or not truth.shape == owners.shape == scores.shape[:1]:
            raise ValueError("counting needs at least one image, and a row of logits, a label and a patient for each")
        if np.isnan(scores).any() or truth.min() < 0 or truth.max() >= scores.shape[1]:
            raise ValueError("a logit is not a number, or a label is not a class")
        given = ~np.isin(truth, self._withheld)
        self._withheld_images += int((~given).sum())
        scores, truth, owners = scores[given], truth[given], owners[given]
        if self._bins is None:
            self._bins = _Bins(scores.shape[1])
        self._bins.add(scores, truth, self._decide(scores))
        # The log of the summed probabilities is a logit of their mean, and keeps scores apart that would round to 1.
        log_probabilities = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        for key, row in zip(zip(owners.tolist(), truth.tolist(), strict=True), log_probabilities, strict=True):
            self._patients[key] = np.logaddexp(self._patients.get(key, -np.inf), row)

    def tally(self, loss: float, rarest_share: float | None = None) -> ClassTally:
        assert self._bins is not None
        patients = _Bins(classes := len(self._bins.confusion))
        scores = np.reshape(list(self._patients.values()), (-1, classes))
        patients.add(scores, np.array([label for _, label in self._patients], np.int64), self._decide(scores))
        return ClassTally(
            images=self._bins.counts(),
            patients=patients.counts(),
            loss=loss,
            withheld_images=self._withheld_images,
            rarest_share=rarest_share,
        )


class _Bins:
    """`Counts` as dense arrays, which are quick to add to."""

    def __init__(self, classes: int) -> None:
        self.confusion = np.zeros((classes, classes), np.int64)
        self._scores = np.zeros((2, classes, BINS), np.int64)
        """Of the negatives, then of the positives."""

    @classmethod
    def sum(cls, parts: Sequence[Counts]) -> Counts:
        total = cls(len(parts[0].confusion))
        for part in parts:
            total.confusion += part.confusion
            total._scores += np.array([[*map(dense, side)] for side in (part.negatives, part.positives)], np.int64)
        return total.counts()

    def add(self, logits: Floats, labels: Integers, predicted: Integers) -> None:
        np.add.at(self.confusion, (labels, predicted), 1)
        # Bins of equal width in probability would collapse on an overconfident model.
        bins = np.clip(np.floor(32 * (np.arcsinh(_log_odds(logits)) + 4)), 0, BINS - 1).astype(np.int64)
        classes = np.arange(len(self.confusion))
        np.add.at(self._scores, ((labels[:, None] == classes).astype(np.int64), classes, bins), 1)

    def counts(self) -> Counts:
        negatives, positives = (
            [{place: count for place, count in enumerate(row) if count} for row in side]
            for side in self._scores.tolist()
        )
        return Counts(confusion=self.confusion.tolist(), positives=positives, negatives=negatives)


def dense(histogram: Histogram) -> Floats:
    """The count of every bin."""
    counts = np.zeros(BINS)
    counts[list(histogram)] = list(histogram.values())
    return counts


def log_odds_at(places: ArrayLike) -> Floats:
    """The score at a place among the bins. Bin `b` reaches from `b` to `b + 1`."""
    return np.sinh(np.asarray(places, np.float64) / 32 - 4)


def _log_odds(logits: Floats) -> Floats:
    """Each class against all others, which are summed from both ends so that nothing cancels."""
    padded = np.pad(logits, ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, ::-1][:, 2:]
    odds: Floats = logits - np.logaddexp(before, after)
    return odds
