"""95% confidence intervals from counts."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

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


def percentile(resampled: NDArray[np.float64]) -> Interval | None:
    """Over the resamples in which the figure is defined. If all agree, as for a flawless test, they say nothing."""
    defined = resampled[~np.isnan(resampled)]
    if not defined.size or defined.min() == defined.max():
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)
