"""Failures that end an experiment, side by side: each shows its own reason, and one that is fixed can be retried."""

import socket

import pytest

from tests.support.cluster import CommandError
from tests.support.cluster_lab import NOWHERE, light

pytestmark = pytest.mark.e2e

ABSENT = {"name": "north"} | NOWHERE


@pytest.fixture(scope="module")
def doomed(lab):
    """Experiments by the reason that each must fail with."""
    with socket.socket() as closed:
        closed.bind((lab.cluster.host, 0))
        lab.storage_secret("closed", AWS_ENDPOINT_URL="http://{}:{}".format(*closed.getsockname()))
        lab.storage_secret("wrong", AWS_SECRET_ACCESS_KEY="wrong")
        closed_store, wrong_keys = ({"url": "s3://models/doomed", "secretName": name} for name in ("closed", "wrong"))
        specs = {
            "SiteAbsent": light(ABSENT, deadlines={"joinSeconds": 1}),
            "DeadlineExceeded": light(ABSENT, deadlines={"experimentSeconds": 1}),
            "StorageUnreachable": light(ABSENT, storage=closed_store, deadlines={"joinSeconds": 1}),
            "StorageCredentialsRefused": light(ABSENT, storage=wrong_keys),
            "RoundTimedOut": light({"name": "north", "training": {"localEpochs": 1000}}, deadlines={"roundSeconds": 1}),
            "Diverged": light("north", rounds=20, strategy={"name": "fedavgm", "settings": {"serverRate": 1e6}}),
            "StateLost": light("north", rounds=10_000, strategy={"name": "apfl"}),
        }
        experiments = {reason: lab.start(reason.lower(), spec) for reason, spec in specs.items()}
        forgetful = experiments["StateLost"]  # without a claim, its site's state goes with the pod
        forgetful.until(lambda: forgetful.status().get("round"), 240)
        for suspend in (True, False):
            forgetful.change(suspend=suspend)
        yield experiments


@pytest.mark.parametrize(
    ("reason", "says"),
    [
        ("SiteAbsent", "site north"),
        ("DeadlineExceeded", "experimentSeconds (1)"),
        ("StorageUnreachable", "AWS_ENDPOINT_URL"),
        ("StorageCredentialsRefused", "AWS_SECRET_ACCESS_KEY"),
        ("RoundTimedOut", "roundSeconds (1)"),
        ("Diverged", "learningRate"),
        ("StateLost", "restore the state volume"),
    ],
)
def test_it_shows_its_own_reason_and_leaves_nothing(doomed, reason, says):
    experiment = doomed[reason]
    status = experiment.outcome(240)
    assert (status["phase"], status["reason"]) == ("Failed", reason) and says in status["message"], status
    experiment.until(lambda: not experiment.children())


def test_a_site_that_cannot_write_is_retried_from_the_last_round_once_it_can(lab, start):
    site = {"name": "north", "state": lab.claim("blocked")}
    experiment = start("retried", light(site, rounds=10_000, strategy={"name": "apfl"}))
    experiment.until(lambda: experiment.status().get("round", 0) >= 3, 240)
    private, pod = f"experiments/{experiment.uid}/private", experiment.pod("north")
    lab.cluster.kubectl("exec", pod["metadata"]["name"], "--", "chmod", "a-w", f"/fedwright/state/{private}")
    failed = experiment.outcome()
    assert (failed["reason"], failed["sites"][0]["state"]) == ("StateUnwritable", "Failed"), failed
    assert "spec.suspend" in failed["message"]

    with lab.shell("blocked", pod["spec"]["nodeName"], writable=True, user=54321) as shell:
        shell(f"chmod u+w {private}")
    for suspend in (True, False):
        lab.cluster.patch("fexp", "retried", {"spec": {"suspend": suspend}})
    rounds = []

    def further():
        rounds.append(experiment.status()["round"])
        return rounds[-1] > failed["round"]

    experiment.until(further, 240)
    status = experiment.status()
    assert min(rounds) == failed["round"]
    assert (status["phase"], status.get("reason"), status.get("completionTime")) == ("Training", None, None)


def test_a_wrong_bucket_and_then_a_wrong_path_are_corrected_in_place(lab, start):
    lost = {"name": "north", "data": lab.claim("empty") | {"path": "typo", "oneImagePerPatient": True}}
    experiment = start("corrected", light(lost, storage={"url": "s3://modles/x", "secretName": "s3"}))
    assert "A corrected spec starts it again" in experiment.problem("BucketMissing", seconds=240)
    experiment.change(storage={"url": "s3://models/x"})
    assert experiment.outcome(240)["reason"] == "DataMissing"
    experiment.change(sites=light("north")["sites"])
    status = experiment.succeeds(240)
    assert status["results"] == f"s3://models/x/corrected-{status['correctedUid']}" and "specDigest" not in status
    with pytest.raises(CommandError, match="cannot change"):
        experiment.change(training={"rounds": 2})
