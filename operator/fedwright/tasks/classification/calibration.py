"""What turns a network's outputs into probabilities and a class. It is stored with the model.

It is fitted to the score histograms of validation data, so no site sends anything more for it.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from fedwright.api.base import Document
from fedwright.tasks.classification.counts import BINS, ClassTally, Floats, dense, log_odds_at
from fedwright.tasks.classification.spec import OperatingPoint, normal_class
from fedwright.tasks.interface.scoring import Calibration

_Share = Annotated[float, Field(gt=0, lt=1)]


class Curve(Document):
    """Platt scaling of one class's log-odds against all other classes."""

    slope: float = Field(1.0, gt=0, lt=1e6)
    intercept: float = Field(0.0, gt=-1e6, lt=1e6)


class ClassCalibration(Calibration):
    """The default changes nothing: the probabilities are the network's, and the most probable class is predicted."""

    kind: str = "classification"
    curves: list[Curve] = Field([], max_length=100)
    """One per class. The healthy class's gives its probability, and the others divide the rest."""
    shares: list[_Share] = Field([], max_length=100)
    """How common each class is. The class whose probability is the largest multiple of its share is predicted."""
    healthy: NonNegativeInt = 0
    """The index of the class without disease."""
    threshold: _Share | None = None
    """If set, the healthy class is predicted exactly when the other classes' probabilities sum to less."""
    threshold_site: str | None = None
    """The site that fitted the threshold for itself, afterwards."""
    operating_point: OperatingPoint | None = None
    """What the threshold was fitted to reach. Without one, all classes count alike."""
    patients: NonNegativeInt = 0
    """The validation patients that the threshold rests on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.curves) != len(self.shares):
            raise ValueError("there must be a share for each curve")
        return self

    def fits(self, outputs: int) -> bool:
        return len(self.curves) in (0, outputs) and self.healthy < outputs


_CORRELATION = 0.5
"""Assumed between the images of one patient, who therefore count for less than so many patients."""
_SLOPE_SPREAD, _SHIFT_SPREAD = 0.5, 0.25
"""The scales of the priors on the slope's logarithm and on the shift."""
_SURE = 30.0
"""Log-odds beyond this round to a probability of 1."""


def healthy_class(classes: list[str]) -> int:
    """The class that a threshold sets against all others."""
    return normal_class(classes) or 0


def can_fit(validation: ClassTally) -> bool:
    return sum(support > 0 for support in validation.images.support) > 1


def fit(
    validation: Sequence[ClassTally], point: OperatingPoint | None = None, *, healthy: int = 0, balanced: bool = False
) -> ClassCalibration:
    """`validation` counts an uncalibrated model. `balanced` says that it was trained as if all classes were as common.

    A class without counts on both sides keeps the network's own log-odds.
    """
    pooled = ClassTally.pool(validation)
    images, classes = pooled.images, pooled.classes
    if not can_fit(pooled):
        return ClassCalibration(healthy=healthy)
    shares = _shares(validation, _weight(pooled))
    curves = [_curve(pooled, index, share, 1 / classes if balanced else share) for index, share in enumerate(shares)]
    threshold = float(shares[1 - healthy]) if classes == 2 else None
    if (cut := _cut(pooled, healthy, point) if point else None) is not None:
        threshold = _probability(curves[healthy].slope * cut - curves[healthy].intercept)
    return ClassCalibration(
        curves=curves,
        # A class that was never seen would otherwise be predicted on the least evidence.
        shares=np.where(images.support, shares, shares.max()).tolist(),
        healthy=healthy,
        threshold=threshold,
        operating_point=None if cut is None else point,
        patients=pooled.patients.total,
    )


def own_threshold(validation: ClassTally, calibration: ClassCalibration, point: OperatingPoint | None) -> float | None:
    """A threshold for one site, from counts of the calibrated model. None if they lack the healthy or all others.

    Without a target, few patients leave it near the one that weighs errors alike over all sites.
    """
    healthy = calibration.healthy
    if not 0 < validation.images.support[healthy] < validation.images.total:
        return None
    if point and (cut := _cut(validation, healthy, point)) is not None:
        return _probability(cut)
    curve = _curve(validation, healthy, 0.5, calibration.shares[healthy] if calibration.shares else 0.5)
    return _probability(curve.intercept / curve.slope)


def caveat(validation: Sequence[ClassTally], point: OperatingPoint, healthy: int) -> str | None:
    """Why a threshold fitted on these counts cannot be trusted to reach `point` on new patients."""
    patients = ClassTally.pool(validation).patients
    well, ill = patients.support[healthy], patients.total - patients.support[healthy]
    if not (well and ill):
        return "no threshold could be fitted, since the validation counts lack the healthy class or all others"
    have, kind = (ill, "diseased") if point.sensitivity else (well, "healthy")
    needed = math.ceil(round(point.target / (1 - point.target), 6))
    if have < needed:
        return f"that takes {needed:,} {kind} validation patients, and the threshold rests on {have:,}"
    return None


def _weight(counts: ClassTally) -> float:
    """What an image is worth as a share of an independent patient."""
    return 1 / (1 + (counts.images.total / counts.patients.total - 1) * _CORRELATION)


def _shares(validation: Sequence[ClassTally], weight: float) -> Floats:
    """With one more patient in every class. Withheld images are dealt evenly to the classes that their site omits."""
    totals = np.zeros(validation[0].classes)
    for each in validation:
        omitted = np.equal(each.images.support, 0)
        totals += each.images.support + omitted * each.withheld_images / max(1, omitted.sum())
    smoothed: Floats = weight * totals + 1
    return smoothed / float(smoothed.sum())


def _curve(counts: ClassTally, index: int, share: float, trained_share: float) -> Curve:
    """The most probable curve under Cauchy priors, which hold back a small change and let a clear one through.

    The priors can give it two maxima, so it is sought on a grid that narrows.
    """
    positives = _weight(counts) * dense(counts.images.positives[index])
    negatives = _weight(counts) * dense(counts.images.negatives[index])
    if not (positives.any() and negatives.any()):
        return Curve()
    filled = np.flatnonzero(positives + negatives)
    evidence = log_odds_at(filled + 0.5) - _logit(trained_share)
    a, q = positives[filled], negatives[filled]
    counted = math.log((a.sum() + 1) / (q.sum() + 1))
    steps = np.linspace(-1, 1, 41)
    log_slope, shift, reach = 0.0, 0.0, 4.0
    for _ in range(6):
        log_slopes, shifts = (
            grid.ravel() for grid in np.meshgrid(log_slope + reach * steps, np.sinh(np.arcsinh(shift) + reach * steps))
        )
        odds = np.exp(log_slopes)[:, None] * evidence + shifts[:, None] + counted
        cost = np.logaddexp(0, odds) @ (a + q) - odds @ a
        cost += np.log1p((log_slopes / _SLOPE_SPREAD) ** 2) + np.log1p((shifts / _SHIFT_SPREAD) ** 2)
        log_slope, shift, reach = log_slopes[cost.argmin()], shifts[cost.argmin()], reach / 4
    slope = math.exp(log_slope)
    return Curve(slope=slope, intercept=float(shift + _logit(share) - slope * _logit(trained_share)))


def _cut(counts: ClassTally, index: int, point: OperatingPoint) -> float | None:
    """The log-odds against the healthy class, as they were counted, from which to flag an image."""
    healthy, diseased = dense(counts.images.positives[index]), dense(counts.images.negatives[index])
    if not (healthy.any() and diseased.any()):
        return None
    if point.sensitivity:
        return float(log_odds_at(_edge(diseased[::-1], healthy[::-1], point.target)))
    return -float(log_odds_at(_edge(healthy, diseased, point.target)))


def _edge(kept: Floats, others: Floats, target: float) -> float:
    """A place among the bins with `target` of new `kept` scores above it, on average, and as few `others` as can be.

    A new score is as likely to fall in any of the n + 1 gaps between n scores, so n + 1 counts here. The place is
    halfway down to the next of the `others`, which costs nothing on these counts.
    """
    rank = max(1, math.floor(round((1 - target) * (kept.sum() + 1), 6)))
    highest = int(np.searchsorted(kept.cumsum(), rank))
    below = np.flatnonzero(others[:highest])
    return (highest + int(below[-1]) + 1) / 2 if len(below) else highest or -BINS


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-min(max(log_odds, -_SURE), _SURE)))
