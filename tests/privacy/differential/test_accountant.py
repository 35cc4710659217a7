"""Epsilon against two accountants that share no code with Opacus."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

from fedwright.api.resources.privacy import Differential, NoisySteps
from fedwright.privacy.differential import accountant
from tests.support.accountants import renyi_epsilon, tight_epsilon

CASES = [
    (8, 1e-5, {1 / 4: 80}),
    (1, 1e-5, {1 / 50: 1000}),
    (3, 1e-7, {1.0: 20}),
    (4, 1e-6, {1 / 3: 30, 1 / 10: 200}),
]


def calibrated(epsilon, delta, steps):
    noise = accountant.calibrate(Differential(epsilon=epsilon, delta=delta), steps)
    return [NoisySteps(noise_multiplier=noise, sample_rate=rate, steps=count) for rate, count in steps.items()]


@pytest.mark.parametrize(("wanted", "delta", "steps"), CASES)
def test_epsilon_agrees_with_independent_accountants(wanted, delta, steps):
    history = calibrated(wanted, delta, steps)
    reported = accountant.epsilon(history, delta)
    assert 0.995 * wanted < reported <= wanted
    assert reported == pytest.approx(renyi_epsilon(history, delta), rel=0.005)
    assert 0.85 * reported < tight_epsilon(history, delta) < reported


def test_the_tight_accountant_gives_the_gaussian_mechanisms_exact_epsilon():
    shift = 20**0.5 / 4  # Balle and Wang, 2018
    exact = brentq(
        lambda e: norm.cdf(shift / 2 - e / shift) - np.exp(e) * norm.cdf(-shift / 2 - e / shift) - 1e-5, 0, 50
    )
    history = [NoisySteps(noise_multiplier=4, sample_rate=1, steps=20)]
    assert tight_epsilon(history, 1e-5) == pytest.approx(exact, rel=0.002)


@pytest.mark.parametrize(("case", "images"), [(CASES[0], 2), (CASES[1], 2), (CASES[1], 5), (CASES[2], 3)])
def test_the_patients_bound_holds_and_is_not_vacuous(case, images):
    history, delta = calibrated(*case), case[1]
    tight = tight_epsilon(history, delta, images)
    assert tight < accountant.patient_epsilon(history, delta, images) < 3 * tight


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.sampled_from([0.05, 1, 1000]),
    st.sampled_from([1e-12, 0.01]),
    st.sampled_from([1, 7, 10**5]),
    st.sampled_from([1, 10**4]),
    st.sampled_from([1, 2, 1000]),
)
def test_every_budget_that_a_spec_allows_can_be_met(epsilon, delta, per_epoch, epochs, images):
    wanted = Differential(epsilon=epsilon, delta=delta, max_images_per_patient=images)
    spent = accountant.spent(wanted, calibrated(epsilon, delta, {1 / per_epoch: per_epoch * epochs}))
    assert spent.epsilon <= epsilon
    assert spent.epsilon <= spent.patient_epsilon < np.inf
