"""Results whose models rank well and still decide badly."""

import numpy as np

from tests.support.results import score
from tests.support.tallies import count


def decided(healthy, ill, *, flagged, found, seed=0):
    """Every ill patient outscores every healthy one, so the AUC is 1 whatever is `flagged` and `found`."""
    labels = np.repeat([0, 1], [healthy, ill])
    odds = 4 * labels - 2 + np.random.default_rng(seed).uniform(-1, 1, len(labels))
    calls = np.concatenate([np.arange(healthy) < flagged, np.arange(ill) < found]).astype(int)
    logits = np.stack([np.zeros(len(labels)), odds], axis=1)
    return count(logits, labels, range(len(labels)), loss=0.5, decide=lambda _: calls)


def with_tests(result, evaluations, which=lambda run: run.arm == "federated"):
    """The result, with these sites' evaluations in place of those of some runs."""
    runs = [run.model_copy(update={"test": score(evaluations)}) if which(run) else run for run in result.runs]
    return result.model_copy(update={"runs": runs})
