"""What a site says of a regression's errors: sums that add up over sites, and a coarse histogram."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, combinations
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fedwright.api.base import Document
from fedwright.tasks.interface.scoring import MAX_COUNT, MAX_FIGURE, Tally
from fedwright.tasks.regression.histogram import BINS, Cell, Floats, histogram, pooled

_Count = Annotated[int, Field(ge=0, le=MAX_COUNT, strict=True)]
_Figure = Annotated[float, Field(gt=-MAX_FIGURE, lt=MAX_FIGURE)]


class Terms(NamedTuple):
    """Of the model's error, prediction minus truth, and of the baseline's, which always answers the training mean."""

    one: float
    error: float
    absolute: float
    squared: float
    baseline: float
    """Truth minus the training mean."""
    baseline_absolute: float
    baseline_squared: float


class Sums(Document):
    """Of `Terms` in the targets' own units, over images or over patients. Each target has a row."""

    count: _Count
    clusters: _Count
    """The independent groups among them: each patient, or the whole of a site that has few."""
    totals: list[list[_Figure]]
    products: list[list[list[_Figure]]]
    """The sum over clusters of each cluster's totals, multiplied pairwise."""

    def estimate(self, figure: Callable[[Terms], float], row: int) -> tuple[float, float | None]:
        """A function of the terms' means, and its standard error by the delta method. One cluster gives none."""
        means = np.array(self.totals[row]) / self.count
        value = float(figure(Terms(*means)))
        if self.clusters < 2:
            return value, None
        # Each step is relative to its term's own spread, since the terms have different units.
        spreads = np.sqrt(np.diag(self.products[row]) * self.clusters) / self.count
        steps = 1e-7 * np.where(spreads > 0, spreads, 1)
        slopes = np.array([figure(Terms(*(means + step))) - value for step in np.diag(steps)]) / steps
        slopes[0] = -slopes[1:] @ means[1:]  # a mean also depends on how many images the clusters have
        variance = slopes @ self.products[row] @ slopes / self.count**2 * self.clusters / (self.clusters - 1)
        return value, float(np.sqrt(max(variance, 0)))

    @classmethod
    def pool(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.sum([vars(part)[name] for part in parts], axis=0).tolist() for name in cls.model_fields})


class ValueTally(Tally):
    kind: str = "regression"
    means: list[_Figure] = Field(min_length=1, max_length=100)
    scales: list[Annotated[float, Field(gt=0, lt=MAX_FIGURE)]]
    """With `means`, the model's scaling of each target."""
    images: Sums
    patients: Sums
    """Predictions and truths are first averaged over a patient's images."""
    histograms: list[list[Cell]]
    """Of the patients, for each target."""

    @property
    def size(self) -> int:
        return self.images.count + self.withheld_images

    @property
    def outputs(self) -> int:
        return len(self.means)

    @classmethod
    def pool(cls, tallies: Sequence[Self]) -> Self:
        """The models of one run share their scaling, and so their bins."""
        by_target = zip(*(each.histograms for each in tallies), strict=True)
        return cls(
            loss=float(np.average([each.loss for each in tallies], weights=[each.size for each in tallies])),
            withheld_images=sum(each.withheld_images for each in tallies),
            means=tallies[0].means,
            scales=tallies[0].scales,
            images=Sums.pool([each.images for each in tallies]),
            patients=Sums.pool([each.patients for each in tallies]),
            histograms=[pooled(chain(*parts)) for parts in by_target],
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.size:
            raise ValueError("nothing was counted")
        if not len(self.scales) == len(self.histograms) == self.outputs:
            raise ValueError("each target needs a mean, a scale and a histogram")
        rows, terms = self.outputs, len(Terms._fields)
        for sums in (self.images, self.patients):
            if (np.shape(sums.totals), np.shape(sums.products)) != ((rows, terms), (rows, terms, terms)):
                raise ValueError("the sums do not have a row of terms for each target")
            if sums.clusters > self.patients.count or (np.diagonal(sums.products, axis1=1, axis2=2) < 0).any():
                raise ValueError("there are more clusters than patients, or a sum of squares is negative")
            if any(min(each.absolute, each.squared, *each[-2:]) < 0 for each in map(Terms._make, sums.totals)):
                raise ValueError("a sum of absolute or squared errors is negative")
        if not min(self.images.count, 1) <= self.patients.count <= self.images.count:
            raise ValueError("there are more patients than images, or images of no patient")
        for cell in chain(*self.histograms):
            if not (0 <= cell.left < cell.right <= BINS and 0 <= cell.low < cell.high <= BINS and cell.patients > 0):
                raise ValueError("a histogram's cell is empty, or lies outside the bins")
        if any(sum(cell.patients for cell in cells) != self.patients.count for cells in self.histograms):
            raise ValueError("a histogram does not hold the patients that were counted")
        return self


_FEWEST_PATIENTS = 4
"""Sums of values, of absolute values and of squares give three patients away, whatever `data.minCount` is."""
_FEWEST_CLUSTERS = 16
"""Fewer patients count as one cluster, since the products would be enough equations to solve for their values."""


class ValueCounter:
    """Keeps a running sum of terms for each patient."""

    def __init__(self, means: Floats, scales: Floats) -> None:
        self._means, self._scales = means, scales
        self._patients: dict[int, Floats] = {}

    def add(self, predicted: Floats, truth: Floats, patients: NDArray[np.int64]) -> None:
        for patient, terms in zip(patients.tolist(), _terms(predicted - truth, truth - self._means), strict=True):
            self._patients[patient] = self._patients.get(patient, 0) + terms

    def tally(self, loss: float, withheld: bool = False, min_count: int = 0) -> ValueTally:
        own = np.array(list(self._patients.values()))
        images = int(own[:, 0, 0].sum())
        if withheld or len(own) < max(min_count, _FEWEST_PATIENTS):
            own = own[:0]
        errors, baselines = (own[..., Terms._fields.index(term)] / own[..., 0] for term in ("error", "baseline"))
        scaled = zip((baselines / self._scales).T, (errors / self._scales).T, strict=True)
        counts, per_patient = own[:, 0, 0], _terms(errors, baselines)
        if revealing := _few_differ(counts, min_count):
            per_patient *= (counts / counts.mean())[:, None, None]
        one_cluster = revealing or 0 < len(own) < _FEWEST_CLUSTERS
        return ValueTally(
            loss=loss,
            withheld_images=0 if len(own) else images,
            means=self._means.tolist(),
            scales=self._scales.tolist(),
            images=_sums(own, one_cluster),
            patients=_sums(per_patient, one_cluster),
            histograms=[histogram(*target, min_count) for target in scaled],
        )


def _terms(errors: Floats, baselines: Floats) -> Floats:
    """From [row, target] to [row, target, term]."""
    powers = [power for each in (errors, baselines) for power in (each, abs(each), each**2)]
    return np.stack([np.ones_like(errors), *powers], axis=2)


def _few_differ(images: Floats, least: int) -> bool:
    """Whether subtracting sums could leave fewer than `least` patients, told apart by their numbers of images.

    Patients are weighted by 1, by that number and by its square, so those with any two such numbers can be cancelled.
    """
    largest = sorted(Counter(images.tolist()).values(), reverse=True)[:3]
    return any(0 < len(images) - one - other < least for one, other in combinations([*largest, 0], 2))


def _sums(patients: Floats, one_cluster: bool) -> Sums:
    totals = patients.sum(0)
    clusters = totals[None] if one_cluster else patients
    products = np.einsum("cra,crb->rab", clusters, clusters)
    return Sums(count=round(totals[0, 0]), clusters=len(clusters), totals=totals.tolist(), products=products.tolist())
