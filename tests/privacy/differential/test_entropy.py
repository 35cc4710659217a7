"""The distribution of the noise. Seeded keys stand in for the system's, so that no test is left to luck."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from fedwright.privacy.differential import entropy

UNLIKELY = 1e-4
METHODS = {
    "on a CPU": lambda count: entropy.normal_like(torch.empty(count)),
    "on a GPU": lambda count: entropy._normal_of(entropy._symmetric(count, torch.device("cpu"))),
}


@pytest.fixture
def seeded(monkeypatch):
    monkeypatch.setattr(entropy, "os", SimpleNamespace(urandom=random.Random(0).randbytes))


@pytest.mark.parametrize("method", METHODS)
def test_noise_is_normal_from_its_middle_to_its_tails(method, seeded):
    draws = torch.cat([METHODS[method](1 << 16) for _ in range(128)]).numpy()
    tail = np.array([3.2, 3.5, 3.8, 4.1, 4.4, np.inf])
    edges = np.concatenate([-tail[::-1], stats.norm.ppf(np.arange(1, 500) / 500), tail])
    counts, expected = np.histogram(draws, edges)[0], np.diff(stats.norm.cdf(edges)) * len(draws)
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 4.5
    error = 4.5 / np.sqrt(len(draws))
    assert abs(draws.mean()) < error and abs(draws.std() - 1) < error
    assert all(abs(draws[lag:] @ draws[:-lag]) / len(draws) < error for lag in (1, 2, 1 << 14, 1 << 16))
    assert draws.dtype == np.float64 and len(np.unique(draws[: 1 << 18])) == 1 << 18


def test_the_ziggurats_layers_have_equal_areas_up_to_the_peak():
    edges, _ = entropy._ziggurat_layers()
    heights = stats.norm.pdf(edges)
    lowest = edges[1] * heights[1] + stats.norm.sf(edges[1])
    np.testing.assert_allclose([edges[0] * heights[1], *(edges[1:-1] * np.diff(heights[1:]))], lowest, rtol=1e-8)


def test_the_ziggurats_rare_draws_follow_the_curve_too(seeded):
    edges, _ = entropy._ziggurat_layers()
    count, top = 20_000, len(edges) - 2
    tail = -entropy._settle(np.full(count, -edges[0]), np.zeros(count, np.int64))
    assert stats.kstest(tail, stats.truncnorm(edges[1], np.inf).cdf).pvalue > UNLIKELY
    # The curve is a parabola at its peak, so half way across the top layer, three quarters lie under it.
    settled = entropy._settle(np.full(count, edges[top] / 2), np.full(count, top))
    kept = settled == edges[top] / 2
    assert kept.mean() == pytest.approx(0.75, abs=0.015)
    assert stats.kstest(settled[~kept], "norm").pvalue > UNLIKELY


def test_uniform_numbers_fill_their_range(seeded):
    assert stats.kstest(entropy.uniform(100, 200).flatten(), "uniform").pvalue > UNLIKELY
    draws = entropy.uniform_like(torch.empty(100, 200), -1, 3)
    assert draws.dtype == torch.float32 and stats.kstest(draws.flatten(), stats.uniform(-1, 4).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("count", [0, 1, 16_383, 16_384, 16_385, 40_001])
def test_every_bit_is_the_key_stream_of_aes_under_a_key_from_the_system(count, seeded):
    cipher = Cipher(algorithms.AES256(random.Random(0).randbytes(32)), modes.CTR(bytes(16))).encryptor()
    assert entropy._words(count).numpy().tobytes() == cipher.update(bytes(8 * count))


def test_no_seed_gives_the_same_noise_again():
    def draw():
        torch.manual_seed(0)
        np.random.seed(0)
        random.seed(0)
        return entropy.normal_like(torch.empty(1000))

    assert not torch.isin(draw(), draw()).any()
