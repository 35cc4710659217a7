"""The median and the trimmed mean, and what a strategy must declare."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import trim_mean

from fedwright.strategies import server_half
from fedwright.strategies.fedavg import Upload


def combined(name, values, trim=0.2):
    uploads = [Upload(10**k, {"w": np.asarray(each, np.float32)}) for k, each in enumerate(values)]
    return server_half(name)({"trim": trim}, ["w"], 0).aggregate(["w"], {}, uploads)["w"]


def test_each_site_counts_once():
    assert combined("median", [[1, 9], [2, 8], [100, -100]]).tolist() == [2, 8]
    assert combined("trimmed-mean", [[1], [2], [4], [100]]).tolist() == [3]
    values = np.random.default_rng(0).normal(size=(10, 7))
    assert combined("trimmed-mean", values, 0.3) == pytest.approx(trim_mean(values, 0.3), abs=1e-6)


@pytest.mark.parametrize("name", ["median", "trimmed-mean"])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(sites=st.integers(2, 8), wild=st.floats(-1e30, 1e30), trim=st.floats(0, 0.5))
def test_one_site_cannot_move_a_weight_outside_the_others(name, sites, wild, trim):
    sound = np.random.default_rng(sites).normal(size=(sites, 5)).astype(np.float32)
    result = combined(name, [np.full(5, wild), *sound], trim)
    assert result.dtype == np.float32 and (sound.min(0) <= result).all() and (result <= sound.max(0)).all()


def test_a_new_strategy_is_refused_with_any_privacy_that_it_does_not_declare():
    code = """
from fedwright.api.catalog import STRATEGIES, StrategyEntry
STRATEGIES["mine"] = StrategyEntry("Mine.", aggregates=True)
from fedwright.api.rules.experiment import violations
from tests.support.specs import synthetic_sites, tiny_spec
for privacy in ({}, {"secureAggregation": True}, {"differential": {"epsilon": 1}}):
    spec = tiny_spec(strategy={"name": "mine"}, sites=synthetic_sites(*"abc"), privacy=privacy)
    print([each.partition(":")[0] for each in violations(spec, cluster=False)])
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["[]", "['spec.privacy.secureAggregation']", "['spec.strategy']"]
