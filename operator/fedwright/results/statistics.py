"""Tests of whether two models differ. SciPy takes long to import, so only studies load this."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy import special, stats

from fedwright.results.schema import LEVEL, Metric, Normality, Significance
from fedwright.tasks.classification import roc
from fedwright.tasks.classification.counts import Counts

_ROUNDING = 1e-12


def varies(differences: Sequence[float]) -> bool:
    """Differences that are equal but for rounding would give an enormous t."""
    return max(differences) - min(differences) > _ROUNDING


def shapiro_wilk(differences: Sequence[float]) -> Normality | None:
    if len(differences) < 3 or not varies(differences):
        return None
    w, p = stats.shapiro(differences)
    return Normality(w=w, p=p)


def paired_t(differences: Sequence[float], overlap: float = 0.0) -> Significance | None:
    """Student's test, or Nadeau and Bengio's if `overlap` is the ratio of test to training data."""
    if not varies(differences):
        return None
    variance = (1 / len(differences) + overlap) * float(np.var(differences, ddof=1))
    return _test(fmean(differences), variance, len(differences) - 1)


def patient_test(
    differences: Sequence[float], pairs: Sequence[tuple[Counts, Counts]], metric: Metric, share: float = 1.0
) -> Significance | None:
    """Test the mean difference against the luck of the test patients, and of the seeds if there are several.

    `pairs` are the two models' patient counts behind each difference. `share` is how much of one pair's variance is
    left in their mean: all of it when every pair tested the same patients. Counts do not say which patients both
    models got right, so the models are treated as independent, which overstates the noise.
    """
    noise = [(_auc_noise if metric == "auc" else _accuracy_noise)(*pair) for pair in pairs]
    variance, step = share * fmean(each[0] for each in noise), fmean(each[1] for each in noise)
    freedom = math.inf
    if varies(differences):
        seeds = float(np.var(differences, ddof=1)) / len(differences)
        variance += seeds
        freedom = (len(differences) - 1) * (variance / seeds) ** 2  # Welch–Satterthwaite
    return _test(fmean(differences), variance, freedom, step) if variance > _ROUNDING**2 else None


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


def _test(difference: float, variance: float, freedom: float, step: float = 0.0) -> Significance:
    """`step` is the continuity correction, without which a handful of patients could seem to prove something."""
    error = math.sqrt(variance)
    statistic = math.copysign(max(0.0, abs(difference) - step), difference) / error
    reach = float(special.stdtrit(freedom, 1 - LEVEL / 2)) * error + step
    return Significance(
        statistic=statistic,
        p=2 * float(special.stdtr(freedom, -abs(statistic))),
        interval=(max(-1.0, difference - reach), min(1.0, difference + reach)),
    )


def _accuracy_noise(first: Counts, second: Counts) -> tuple[float, float]:
    """The variance of the difference if the models were equally good, and the metric's smallest step."""
    shared = float(np.trace(first.confusion) + np.trace(second.confusion)) / (first.total + second.total)
    inverse = 1 / first.total + 1 / second.total
    return shared * (1 - shared) * inverse, inverse / 2


def _auc_noise(first: Counts, second: Counts) -> tuple[float, float]:
    """As for accuracy. The classes' errors are averaged as if they moved together, which is their worst case."""
    errors, steps = [], []
    for index in roc.judged_classes(len(first.confusion)):
        one, other = (roc.area(each.positives[index], each.negatives[index]) for each in (first, second))
        assert one and other, "only folds with an AUC are compared"
        positives = first.support[index]
        negatives = first.total - positives
        # DeLong's variance falls to 0 when a few patients happen to be ranked perfectly, so Newcombe's is its floor.
        shared = (one.value + other.value) / 2
        spread = (1 - shared) / (2 - shared) + shared / (1 + shared)
        floor = shared * (1 - shared) * (1 + (first.total / 2 - 1) * spread) / (positives * negatives)
        errors.append(math.sqrt(sum(max(each.variance or 0.0, floor, 0.0) for each in (one, other))))
        steps.append(1 / (positives * negatives))
    return fmean(errors) ** 2, fmean(steps)
