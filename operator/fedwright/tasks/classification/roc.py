"""The ROC curve and the area under it, from score histograms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from fedwright.results.intervals import Interval, Z
from fedwright.tasks.classification.counts import Counts, Histogram, dense


@dataclass(frozen=True)
class Area:
    """One class against the rest."""

    value: float
    bound: float
    """The most that `value` can differ from the AUC of the scores before they were binned."""
    variance: float | None
    """DeLong's. It needs two positives and two negatives."""


def area(positives: Histogram, negatives: Histogram) -> Area | None:
    """The chance that a positive outscores a negative, ties counting half. None if either side is empty."""
    if not positives or not negatives:
        return None
    a, q = dense(positives), dense(negatives)
    total_a, total_q = a.sum(), q.sum()
    beaten = (q.cumsum() - q / 2) / total_q
    beating = (total_a - a.cumsum() + a / 2) / total_a
    value = float(a @ beaten / total_a)
    variance = None
    if min(total_a, total_q) > 1:
        variance = float(
            a @ (beaten - value) ** 2 / (total_a * (total_a - 1))
            + q @ (beating - value) ** 2 / (total_q * (total_q - 1))
        )
    return Area(value, float(a @ q / (2 * total_a * total_q)), variance)


def areas(counts: Counts) -> list[Area | None]:
    return [area(*pair) for pair in zip(counts.positives, counts.negatives, strict=True)]


def delong(*areas: Area | None) -> Interval | None:
    """Of the mean of the areas. It is symmetric in log-odds, so that it stays within 0 and 1.

    Histograms do not say how one patient's scores for several classes go together, so the classes' errors are taken to
    move as one. That is their worst case, and can only widen the interval.
    """
    known = [(area.value, math.sqrt(area.variance)) for area in areas if area and area.variance is not None]
    if len(known) < len(areas):
        return None
    value, error = map(fmean, zip(*known, strict=True))
    if not error or not 0 < value < 1:
        return None
    centre, reach = math.log(value / (1 - value)), Z * error / (value * (1 - value))
    return _sigmoid(centre - reach), _sigmoid(centre + reach)


def judged_classes(classes: int) -> range:
    """The classes whose AUCs make up a model's: the second of two, or else all."""
    return range(1 if classes == 2 else 0, classes)


def mean_over_classes(values: Sequence[float | None]) -> float | None:
    """A model's figure from its classes', or None if one that counts is undefined."""
    judged = [values[index] for index in judged_classes(len(values))]
    defined = [value for value in judged if value is not None]
    return fmean(defined) if len(defined) == len(judged) else None


def auc(counts: Counts) -> float | None:
    return mean_over_classes([each.value if each else None for each in areas(counts)])


def standard_error(auc: float, patients: list[int]) -> float:
    """Hanley and McNeil's (1982), with both groups' sizes averaged so that it stays sound when they differ."""

    def variance(positives: int) -> float:
        ill, well = max(positives, 1), max(sum(patients) - positives, 1)
        spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return auc * (1 - auc) * (1 + ((ill + well) / 2 - 1) * spread) / (ill * well)

    return math.sqrt(fmean(variance(patients[index]) for index in judged_classes(len(patients))))


def curve(positives: Histogram, negatives: Histogram) -> list[tuple[float, float]]:
    """(1 − specificity, sensitivity) from the strictest threshold to the laxest. Empty if either side is."""
    if not positives or not negatives:
        return []
    a, q = dense(positives)[::-1], dense(negatives)[::-1]
    filled = a + q > 0
    xs, ys = q.cumsum()[filled] / q.sum(), a.cumsum()[filled] / a.sum()
    return [(0.0, 0.0), *zip(xs.tolist(), ys.tolist(), strict=True)]


def sensitivity_at(specificity: float, positives: Histogram, negatives: Histogram) -> float | None:
    """The best of any threshold that has at least this specificity. None if either side is empty."""
    return max((up for across, up in curve(positives, negatives) if across <= 1 - specificity + 1e-12), default=None)


def _sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2
