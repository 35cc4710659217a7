"""One personalised experiment takes every blow in turn, and ends exactly as its undisturbed twin does."""

import json
import time
from contextlib import suppress

import pytest
from safetensors.numpy import load

from tests.support.cluster import CommandError
from tests.support.cluster_lab import light
from tests.support.cluster_local import cut_off

pytestmark = pytest.mark.e2e

ROUNDS = 100
ONE_THREAD = {"resources": {"requests": {"cpu": 0.01}, "limits": {"cpu": 1}}}


def spec(**states):
    sites = ({"name": name, "state": state} | ONE_THREAD for name, state in states.items())
    return light(*sites, rounds=ROUNDS, strategy={"name": "apfl"})


def goes_on(experiment):
    """Waits for both sites to be connected, and for a round beyond the one that status shows now."""
    before = experiment.status().get("round", 0)

    def further():
        status = experiment.status()
        assert status.get("phase") != "Failed", status["message"]
        return status.get("round", 0) > before and status["columns"]["sites"] == "2/2" and status

    status = experiment.until(further, 240)
    assert status["round"] < ROUNDS, "it ended before it had taken every blow"
    return status


def is_away(experiment, site):
    return experiment.until(lambda: experiment.site(site)["state"] != "Connected")


def outcome(lab, experiment):
    results = experiment.succeeds()["results"]
    [run] = json.loads(lab.fetch(f"{results}/result.json"))["runs"]
    tensors = load(lab.fetch(f"{results}/model.safetensors"))
    validations = [each["validation"] for each in run["rounds"]]
    return {name: tensor.tobytes() for name, tensor in tensors.items()}, validations, run["test"]


def test_it_survives_every_blow_and_ends_bit_for_bit_the_same(lab, release, s3, start):
    if lab.cluster.registry != "localhost":
        pytest.skip("cluster: only the tests' own nodes have their network cut")
    victim = start("victim", spec(north=lab.claim("north"), south=lab.claim("south")))
    twin = start("twin", spec(north={}, south={}))
    goes_on(victim)

    lab.cluster.kubectl("delete", "pod", victim.pod("server")["metadata"]["name"])
    is_away(victim, "north")
    goes_on(victim)

    victim.evict(victim.pod("north")["metadata"]["name"])
    with suppress(CommandError):  # the container may end before the command has answered
        lab.cluster.kubectl("exec", victim.pod("south")["metadata"]["name"], "--", "sh", "-c", "kill 1")
    victim.problem("SiteCrashed", "south")
    goes_on(victim)
    assert [victim.children("jobs", site)[0]["status"].get("failed") for site in ("north", "south")] == [None, 1]

    before = victim.identities()
    with cut_off(victim.pod("south")):
        is_away(victim, "south")
        with cut_off(*release.cluster.list("pods")):  # to the operator, the Kubernetes API is away
            time.sleep(5)
    assert goes_on(victim)["columns"]["left"]
    assert victim.identities() == before

    victim.change(suspend=True)
    lab.cluster.kubectl("wait", "--for=condition=Suspended", "fexp/victim", "--timeout=60s")
    suspended = victim.status()
    assert suspended["phase"] == "Suspended" and suspended["round"] and not victim.children("pods")
    expected = outcome(lab, twin)
    victim.change(suspend=False)
    goes_on(victim)

    before = victim.identities()
    s3.stop()
    try:
        with release.stopped():
            pass
    finally:
        s3.start()
    victim.change(suspend=None)  # a new generation, which only a working operator observes
    assert victim.identities() == before

    assert outcome(lab, victim) == expected
    warnings = {reason for kind, reason in victim.events() if kind == "Warning"}
    assert warnings <= {"ServerWarning", "SiteCrashed", f"Model{twin.status()['model']['outcome']}"}
