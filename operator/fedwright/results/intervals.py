"""95% confidence intervals from counts."""

import math

import numpy as np

from fedwright.results.counts import Floats
from fedwright.results.roc import Area

Z = 1.96
Interval = tuple[float, float]


def wilson(successes: float, trials: float) -> Interval | None:
    if not trials:
        return None
    centre = successes + Z**2 / 2
    reach = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    return max(0.0, (centre - reach) / (trials + Z**2)), min(1.0, (centre + reach) / (trials + Z**2))


def delong(area: Area | None) -> Interval | None:
    """Symmetric in log-odds, so that it stays within 0 and 1."""
    if area is None or not area.variance or not 0 < area.value < 1:
        return None
    centre = math.log(area.value / (1 - area.value))
    reach = Z * math.sqrt(area.variance) / (area.value * (1 - area.value))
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
