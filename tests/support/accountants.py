"""Accountants by numerical integration. A step is N(0, σ²) against a mixture of N(j, σ²), for j images drawn."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import binom, norm


def _log_masses(part, images, reach):
    """Of both distributions, on one grid."""
    sigma, drawn = part.noise_multiplier, np.arange(images + 1)[:, None]
    x, width = np.linspace(-12 * sigma, 12 * sigma + reach, 20_001, retstep=True)
    mixed = logsumexp(binom.logpmf(drawn, images, part.sample_rate) + norm.logpdf(x, drawn, sigma), axis=0)
    return norm.logpdf(x, 0, sigma) + np.log(width), mixed + np.log(width)


def renyi_epsilon(history, delta):
    """The best order's bound, by the conversion of Balle et al., 2020."""
    orders, total = np.geomspace(1.2, 64, 100), 0
    for part in history:
        plain, mixed = _log_masses(part, 1, orders[-1])
        total += part.steps * logsumexp(plain + orders[:, None] * (mixed - plain), axis=1) / (orders - 1)
    return np.min(total + np.log1p(-1 / orders) - np.log(delta * orders) / (orders - 1))


def tight_epsilon(history, delta, images=1):
    """The true epsilon, from the distribution of the privacy loss, for removing the images and for adding them."""
    size, width = 1 << 18, 0.001
    losses, found = np.fft.fftfreq(size, 1 / size) * width, []
    for removing in (True, False):
        spectrum = 1
        for part in history:
            plain, mixed = _log_masses(part, images, images)
            ours, theirs = (mixed, plain) if removing else (plain, mixed)
            cell, share = np.divmod((ours - theirs) / width, 1)
            cell, mass = cell.astype(int), np.exp(ours)
            spread = np.bincount(cell % size, mass * (1 - share), size) + np.bincount(
                (cell + 1) % size, mass * share, size
            )
            spectrum = spectrum * np.fft.rfft(spread) ** part.steps
        chances, positive = np.fft.irfft(spectrum)[: size // 2], losses[: size // 2]
        above, discounted = (np.cumsum(each[::-1])[::-1] for each in (chances, chances * np.exp(-positive)))
        found.append(positive[np.argmax(above - np.exp(positive) * discounted <= delta)])
    return max(found)
