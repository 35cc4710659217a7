"""Between noise and epsilon, by Opacus's Rényi accountant for the Poisson-sampled Gaussian mechanism."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from opacus.accountants.analysis import rdp
from scipy.special import logsumexp
from scipy.stats import binom

from fedwright.api.resources.privacy import Differential, NoisySteps, Spent

ORDERS = np.array([*np.arange(1.25, 8, 0.25), *range(8, 32), *range(32, 128, 8), 128, 192, 256, 384, 512, 768, 1000])
_LEAST_NOISE, _MOST_NOISE, _HALVINGS = 2.0**-6, 2.0**26, 15

Curve = NDArray[np.float64]
"""A Rényi divergence at each of `ORDERS`."""


def calibrate(wanted: Differential, steps: Mapping[float, int]) -> float:
    """The least noise multiplier, within 0.1%, at which so many steps at each sample rate stay within epsilon."""
    low, high = _LEAST_NOISE, _MOST_NOISE
    for _ in range(_HALVINGS):
        noise = (low * high) ** 0.5
        history = [NoisySteps(noise_multiplier=noise, sample_rate=rate, steps=count) for rate, count in steps.items()]
        # A hair below, so that adding the same steps up in another order cannot pass the bound.
        low, high = (low, noise) if epsilon(history, wanted.delta) < wanted.epsilon * (1 - 1e-9) else (noise, high)
    return high


def epsilon(history: list[NoisySteps], delta: float) -> float:
    return _to_epsilon(_curve(history), delta) if history else 0.0


def patient_epsilon(history: list[NoisySteps], delta: float, images: int) -> float:
    """The bound for a group of images at the same delta: the smaller of two that both hold.

    Taking the image's (ε, δ) to the group's (kε, k e^((k−1)ε) δ) is vacuous at the stated δ, so the first starts from
    the smaller δ that gives the stated one, by the Rényi curve. The second averages over how many of the group a step
    draws, which is valid because the exponential of a Rényi divergence is jointly convex.
    """
    if images == 1 or not history:
        return epsilon(history, delta)
    able = images < ORDERS
    logarithm = ((ORDERS - 1) * _curve(history) + np.log(images / delta))[able]
    by_group = np.min(images * logarithm / (ORDERS[able] - images), initial=np.inf)
    drawn, averaged = np.arange(images + 1)[:, None], np.zeros_like(ORDERS)
    for part in history:
        exponents = ORDERS * (ORDERS - 1) * (drawn / part.noise_multiplier) ** 2 / 2
        averaged += part.steps * logsumexp(binom.logpmf(drawn, images, part.sample_rate) + exponents, axis=0)
    return min(float(by_group), _to_epsilon(averaged / (ORDERS - 1), delta))


def spent(wanted: Differential, parts: Iterable[NoisySteps]) -> Spent:
    counts: Counter[tuple[float, float]] = Counter()
    for part in parts:
        counts[part.noise_multiplier, part.sample_rate] += part.steps
    history = [NoisySteps(noise_multiplier=noise, sample_rate=rate, steps=n) for (noise, rate), n in counts.items()]
    most = wanted.max_images_per_patient
    return Spent(
        epsilon=epsilon(history, wanted.delta),
        delta=wanted.delta,
        patient_epsilon=patient_epsilon(history, wanted.delta, most) if most else None,
        history=history,
    )


def _curve(history: list[NoisySteps]) -> Curve:
    return sum((part.steps * _step(part.noise_multiplier, part.sample_rate) for part in history), np.zeros_like(ORDERS))


@lru_cache(4096)
def _step(noise: float, rate: float) -> Curve:
    """No divergence is negative, but under much noise rounding can make it so."""
    curve = rdp.compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=ORDERS)
    return np.asarray(np.maximum(curve, 0.0), np.float64)


def _to_epsilon(curve: Curve, delta: float) -> float:
    with warnings.catch_warnings(action="ignore"):  # that still more orders might give a tighter bound
        return max(0.0, float(rdp.get_privacy_spent(orders=ORDERS, rdp=curve, delta=delta)[0]))
