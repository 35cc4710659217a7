"""The harness measures what it says. No test here judges a speed."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import federation, link, page
from benchmarks.__main__ import BENCHMARKS
from benchmarks.experiment import auc_difference
from benchmarks.lab import can_isolate, isolated


@pytest.fixture
def namespaces():
    if not can_isolate():
        pytest.skip("benchmarks: `unshare` and `ip` cannot make a loopback-only network namespace here")


@pytest.mark.slow
@pytest.mark.parametrize("sites", ["nudging", "stand-in"])
def test_the_real_server_runs_every_round_with_the_benchmarks_sites(namespaces, sites):
    outcome = isolated(federation.run, spec=federation.resnet_spec(1, 2), sites=sites)
    assert len(federation.round_times(outcome)) == 1
    assert outcome["model_bytes"] == pytest.approx(44.8e6, rel=0.01)
    memory = outcome["memory"]
    assert memory["together"] >= max(memory["main"], memory["child"])
    assert min(memory.values()) > 44.8  # the server and the builder each held the model


def test_the_relay_counts_every_byte(namespaces):
    crossing = isolated(link.bare_socket, size=300_000)
    assert (crossing["down"], crossing["up"]) == (300_000, 300_000)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_rewrites_only_its_own_block(name):
    before = page.with_block(page.PAGE.read_text(), name, "OLD FIGURES")
    assert page.with_block(before, name, r"\1 new") == before.replace("OLD FIGURES", r"\1 new") != before


def test_a_benchmark_without_a_block_is_told_to_add_one():
    with pytest.raises(ValueError, match="<!-- bench:other -->"):
        page.with_block("# Benchmarks\n", "other", "figures")


def test_the_accuracy_check_tells_a_worse_model_from_an_equal_one():
    draws, labels = np.random.default_rng(0), np.arange(100) % 2
    good, patients = labels + draws.normal(0, 0.4, 100), [str(number) for number in range(100)]
    guesses = draws.random(100)
    low, high = auc_difference(labels, guesses, good, patients)
    assert low < roc_auc_score(labels, guesses) - roc_auc_score(labels, good) < high < 0
    low, high = auc_difference(labels, np.roll(good, 2), good, patients)  # the same AUC, with other patients wrong
    assert low < 0 < high
