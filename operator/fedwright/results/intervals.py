"""95% confidence intervals from counts."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from fedwright.tasks.classification.counts import Floats
from fedwright.tasks.classification.roc import Area

Z = 1.96
Interval = tuple[float, float]


def wilson(successes: float, trials: float) -> Interval | None:
    if not trials:
        return None
    centre = successes + Z**2 / 2
    reach = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    return max(0.0, (centre - reach) / (trials + Z**2)), min(1.0, (centre + reach) / (trials + Z**2))


def corrected_wilson(successes: int, trials: int) -> Interval:
    """With a continuity correction, without which four patients could prove a model."""
    low, high = wilson(max(successes - 0.5, 0), trials), wilson(min(successes + 0.5, trials), trials)
    assert low and high
    return low[0], high[1]


def newcombe(rates: Sequence[tuple[int, int]]) -> Interval:
    """Of the mean of independent rates, each as successes and trials. A bootstrap says nothing of a flawless test."""
    shares, intervals = [found / total for found, total in rates], [corrected_wilson(*rate) for rate in rates]
    below, above = (math.dist(shares, ends) / len(rates) for ends in zip(*intervals, strict=True))
    return fmean(shares) - below, fmean(shares) + above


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


def percentile(resampled: Floats) -> Interval | None:
    """Over the resamples in which the figure is defined. If all agree, as for a flawless test, they say nothing."""
    defined = resampled[~np.isnan(resampled)]
    if not defined.size or defined.min() == defined.max():
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)


def _sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2
