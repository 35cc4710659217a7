"""A regression's errors and their intervals, from sums. Errors are prediction minus truth, in the targets' units."""

import math
from collections.abc import Callable
from statistics import fmean

import numpy as np

from fedwright.api.base import Document
from fedwright.results.intervals import Interval, Z
from fedwright.tasks.interface.scoring import Metrics, Validation
from fedwright.tasks.regression.tally import Sums, Terms, ValueTally

Estimate = tuple[float, float | None]
"""A figure and its standard error."""


class Errors(Document):
    """Of one target, or the mean over targets. A figure that is undefined is None."""

    mae: float
    rmse: float
    r2: float | None
    bias: float
    """The mean error."""
    lower_limit: float | None
    upper_limit: float | None
    """Bland and Altman's limits of agreement, between which 95% of errors lie."""
    baseline_mae: float
    """Of always answering the training images' mean."""


class ValueFigures(Errors):
    count: int
    targets: list[Errors]


class ErrorIntervals(Document):
    """95% confidence intervals."""

    mae: Interval | None
    rmse: Interval | None
    r2: Interval | None
    bias: Interval | None
    lower_limit: Interval | None
    upper_limit: Interval | None


class ValueIntervals(ErrorIntervals):
    targets: list[ErrorIntervals]


class ValueMetrics(Metrics, ValueFigures):
    """The figures per image, and beside them those per patient."""

    kind: str = "regression"
    patients: ValueFigures
    intervals: ValueIntervals
    """Of the figures per image. They allow for a patient's images not being independent."""
    counts: ValueTally


class ValueValidation(Validation):
    kind: str = "regression"
    mae: float | None = None
    """None if every site withholds its sums."""
    rmse: float | None = None
    r2: float | None = None


def measure(tally: ValueTally) -> ValueMetrics:
    sums = by_patient(tally)
    *targets, overall = (
        {name: interval(each[name], sums, name) for name in ErrorIntervals.model_fields} for each in _estimates(sums)
    )
    return ValueMetrics(
        **dict(figures(tally.images)),
        loss=tally.loss,
        patients=figures(tally.patients),
        intervals=ValueIntervals(**overall, targets=targets),
        counts=tally,
    )


def figures(sums: Sums) -> ValueFigures:
    *targets, overall = ({name: found and found[0] for name, found in each.items()} for each in _estimates(sums))
    return ValueFigures(**overall, count=sums.count, targets=targets)


def by_patient(tally: ValueTally) -> Sums:
    """The images' sums, for intervals.

    A small site sends all its patients as one cluster. Where such sites hold over a quarter of the patients, the
    products are instead those that independent, normal errors and truths would give, if a patient's images agreed.
    """
    sums, patients = tally.images, tally.patients.count
    if sums.clusters >= 0.75 * patients:
        return sums
    products = []
    for means in np.array(sums.totals) / sums.count:
        covariance = np.zeros((len(means), len(means)))
        for first in map(Terms._fields.index, ("error", "baseline")):
            mean, absolute, squared = means[first : first + 3]
            variance = max(squared - mean**2, 0)
            covariance[first : first + 3, first : first + 3] = [
                [variance, 0, 2 * mean * variance],
                [0, max(squared - absolute**2, 0), 0],
                [2 * mean * variance, 0, 2 * variance**2 + 4 * mean**2 * variance],
            ]
        products.append((sums.count**2 / patients * (covariance + np.outer(means, means))).tolist())
    return sums.model_copy(update={"clusters": patients, "products": products})


def interval(estimate: Estimate | None, sums: Sums, name: str = "") -> Interval | None:
    """Student's. For a figure with a best value, it is symmetric in the logarithm of the distance from that."""
    from scipy.special import stdtrit

    if estimate is None or estimate[1] is None:
        return None
    value, reach = estimate[0], float(stdtrit(sums.clusters - 1, 0.975)) * estimate[1]
    best = {"mae": 0.0, "rmse": 0.0, "r2": 1.0}.get(name, value)
    if best == value:
        return value - reach, value + reach
    factor = math.exp(min(reach / abs(value - best), 50))
    low, high = sorted((best + (value - best) / factor, best + (value - best) * factor))
    return low, high


def _estimates(sums: Sums) -> list[dict[str, Estimate | None]]:
    """Of each target, and last their mean.

    The sums do not say how the targets' errors go together, so they are taken to move as one. That can only widen the
    mean's interval.
    """
    targets = [_of_target(sums, row) for row in range(len(sums.totals))]
    return [*targets, {name: _mean([each[name] for each in targets]) for name in Errors.model_fields}]


def _of_target(sums: Sums, row: int) -> dict[str, Estimate | None]:
    def variance(mean: Terms) -> float:
        return mean.baseline_squared - mean.baseline**2

    def reach(mean: Terms) -> float:
        return Z * math.sqrt(max(mean.squared - mean.error**2, 0) * sums.count / (sums.count - 1))

    formulas: dict[str, Callable[[Terms], float]] = {
        "mae": lambda mean: mean.absolute,
        "rmse": lambda mean: math.sqrt(mean.squared),
        "bias": lambda mean: mean.error,
        "baseline_mae": lambda mean: mean.baseline_absolute,
    }
    means = Terms(*(total / sums.count for total in sums.totals[row]))
    if variance(means) > 1e-9 * means.baseline_squared:  # or the truths are all the same, but for rounding
        formulas["r2"] = lambda mean: 1 - mean.squared / variance(mean)
    if sums.count > 1:
        formulas["lower_limit"] = lambda mean: mean.error - reach(mean)
        formulas["upper_limit"] = lambda mean: mean.error + reach(mean)
    return {name: sums.estimate(formulas[name], row) if name in formulas else None for name in Errors.model_fields}


def _mean(estimates: list[Estimate | None]) -> Estimate | None:
    if len(defined := [each for each in estimates if each]) < len(estimates):
        return None
    values, errors = zip(*defined, strict=True)
    return fmean(values), None if None in errors else fmean(errors)
