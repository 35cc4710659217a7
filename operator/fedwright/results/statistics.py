"""Tests of whether two models differ. SciPy takes long to import, so only studies load this."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special, stats

from fedwright.results.schema import LEVEL, Normality, Significance

_ROUNDING = 1e-12


def varies(differences: Sequence[float]) -> bool:
    """Differences that are equal but for rounding would give an enormous t."""
    return max(differences) - min(differences) > _ROUNDING


def shapiro_wilk(differences: Sequence[float]) -> Normality | None:
    if len(differences) < 3 or not varies(differences):
        return None
    w, p = stats.shapiro(differences)
    return Normality(w=w, p=p)


def paired_t(differences: Sequence[float], overlap: float = 0.0, widest: float = 1.0) -> Significance | None:
    """Student's test, or Nadeau and Bengio's if `overlap` is the ratio of test to training data.

    `widest` is the largest difference that the figure allows, at which the interval ends.
    """
    if not varies(differences):
        return None
    variance = (1 / len(differences) + overlap) * float(np.var(differences, ddof=1))
    return _test(fmean(differences), variance, len(differences) - 1, widest)


def patient_test(
    differences: Sequence[float], noise: Sequence[tuple[float, float]], share: float = 1.0, widest: float = 1.0
) -> Significance | None:
    """Test the mean difference against the luck of the test patients, and of the seeds if there are several.

    `noise` has each difference's variance and smallest step. `share` is how much of one such variance is left in their
    mean: all of it when every pair of models was tested on the same patients. Tallies do not say which patients both
    models got right, so the models are treated as independent, which overstates the noise.
    """
    variance, step = share * fmean(each[0] for each in noise), fmean(each[1] for each in noise)
    freedom = math.inf
    if varies(differences):
        seeds = float(np.var(differences, ddof=1)) / len(differences)
        variance += seeds
        freedom = (len(differences) - 1) * (variance / seeds) ** 2  # Welch–Satterthwaite
    return _test(fmean(differences), variance, freedom, widest, step) if variance > _ROUNDING**2 else None


def holm(p_values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of even one false claim among them is at most the level.

    The tests share the level in proportion to their weights, which must not depend on the outcomes.
    """
    ratios = np.divide(p_values, weights)
    order = np.argsort(ratios)
    remaining = np.cumsum(np.take(weights, order)[::-1])[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(ratios[order] * remaining)
    return [min(1.0, p) for p in adjusted.tolist()]


def _test(difference: float, variance: float, freedom: float, widest: float, step: float = 0.0) -> Significance:
    """`step` is the continuity correction, without which a handful of patients could seem to prove something."""
    error = math.sqrt(variance)
    statistic = math.copysign(max(0.0, abs(difference) - step), difference) / error
    reach = float(special.stdtrit(freedom, 1 - LEVEL / 2)) * error + step
    return Significance(
        statistic=statistic,
        p=2 * float(special.stdtr(freedom, -abs(statistic))),
        interval=(max(-widest, difference - reach), min(widest, difference + reach)),
    )
