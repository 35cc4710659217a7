"""Experiments that need no attention. A module that mostly waits starts one, and a later module looks at it."""

import threading
from contextlib import contextmanager

import pytest

from tests.support.cluster import ROOT
from tests.support.cluster_lab import Experiment, Lab, light, namespace

STUDY = {"baselines": ["local"], "strategies": [{"name": "fedavg"}, {"name": "fedprox"}], "folds": 2}


@contextmanager
def _own_lab(cluster, s3):
    with namespace(cluster, "lab") as inside:
        yield Lab(inside, s3)


@pytest.fixture(scope="session")
def quickstart_started(cluster, release, s3):
    """Its lab, and the experiment."""
    with _own_lab(cluster, s3) as lab:
        lab.cluster.kubectl("apply", "-f", ROOT / "examples/quickstart.yaml")
        yield lab, Experiment(lab.cluster, "quickstart")


@pytest.fixture(scope="session")
def study_started(cluster, release, s3):
    """Its lab, the experiment, and each status that it has been seen in."""
    sites = ({"name": name, "data": {"synthetic": {"images": 240}}} for name in ("north", "south"))
    with _own_lab(cluster, s3) as lab:
        experiment, seen, stop = lab.start("study", light(*sites, rounds=2, study=STUDY)), [{}], threading.Event()

        def record():
            while not (seen[-1].get("completionTime") or stop.wait(0.5)):
                seen.append(experiment.status())

        threading.Thread(target=record, daemon=True).start()
        yield lab, experiment, seen
        stop.set()
