"""The operator keeps its children as they should be, and touches nothing else."""

import time

import pytest

from fedwright.controller.runtime.objects import Owner
from tests.support.cluster_lab import NOWHERE, parked

pytestmark = pytest.mark.e2e

OWNED = "deployments,jobs,services,secrets"


def made(experiment, sites=1):
    def complete():
        children = experiment.children(OWNED)
        return len(children) == 3 + 2 * sites and children

    return experiment.until(complete)


def uids(objects):
    return {obj["metadata"]["uid"] for obj in objects}


def test_long_names_give_valid_and_distinct_children(start):
    sites = ["s" * 62 + last for last in "12"]
    for name in ("9." + "e" * 60 + last for last in "12"):
        experiment = start(name, parked(*sites))
        made(experiment, sites=2)
        for site in sites:
            experiment.problem("Unschedulable", site)
        assert len(experiment.children("pods")) == 3


def test_deleted_children_come_back(lab, start):
    experiment = start("deleted", parked("north"))
    before = made(experiment)
    lab.cluster.kubectl("delete", OWNED, f"--selector=fedwright.io/uid={experiment.uid}", "--wait=false")
    assert not uids(made(experiment)) & uids(before)


def test_edited_children_are_put_back(lab, start):
    experiment = start("edited", parked("north"))
    children = {child["kind"]: child for child in made(experiment)}
    container = {"name": "fedwright", "image": "other"}
    for kind, edit in [
        ("Deployment", {"spec": {"replicas": 0}}),
        ("Deployment", {"spec": {"template": {"spec": {"containers": [container]}}}}),
        ("Service", {"spec": {"selector": {"fedwright.io/uid": "other"}}}),
        ("Job", {"spec": {"parallelism": 0}}),
        ("Secret", {"metadata": {"labels": {"app.kubernetes.io/managed-by": None}}}),
    ]:
        name, before = children[kind]["metadata"]["name"], children[kind]
        lab.cluster.patch(kind, name, edit)

        def restored(kind=kind, name=name, before=before):
            now = lab.cluster.get(kind, name)
            return all(now["metadata"][key] == before["metadata"][key] for key in ("uid", "labels")) and (
                now.get("spec") == before.get("spec")
            )

        experiment.until(restored, 20)


def test_nothing_is_written_while_nothing_changes(lab, release, start):
    def writes():
        """Also those that change nothing, which leave no trace on an object."""
        return release.metric("fedwright_api_requests_total", lambda labels: labels["method"] != "GET")

    def versions():
        return {obj["metadata"]["resourceVersion"] for obj in [experiment.get(), *experiment.children()]}

    def is_quiet():
        before = writes(), versions()
        time.sleep(1)
        return (writes(), versions()) == before and before

    spec = parked("north", "south")
    spec["sites"][1]["data"] = {"claimName": "absent"}  # its state claim is looked for on every pass
    spec["server"] = NOWHERE | {"resources": {"requests": {"cpu": 0.1}}}  # the API server respells it as 100m
    experiment = start("quiet", spec)
    experiment.problem("Unschedulable", "north")
    [deployment] = experiment.children("deployments")
    sidecar = {"op": "add", "path": "/spec/template/spec/containers/-"}
    added = deployment["spec"]["template"]["spec"]["containers"][0] | {"name": "sidecar", "ports": []}
    lab.cluster.patch("deployment", deployment["metadata"]["name"], [sidecar | {"value": added}])
    experiment.until(lambda: [len(pod["spec"]["containers"]) for pod in experiment.children("pods", "server")] == [2])
    experiment.problem("ClaimMissing", "south")
    before, _ = experiment.until(is_quiet)
    children, passes = experiment.children(), release.metric("fedwright_reconciles_total")
    for count in range(1, 4):  # each of these brings a pass, and changes nothing that it should act on
        lab.cluster.patch("fexp", "quiet", {"metadata": {"annotations": {"touched": str(count)}}})
        experiment.until(lambda count=count: release.metric("fedwright_reconciles_total") >= passes + count)
    assert before and writes() == before and experiment.children() == children


def test_deletion_needs_no_operator_and_an_object_with_a_childs_name_is_not_adopted(lab, release, start):
    orphan = start("orphan", parked("north"))
    made(orphan)
    assert "finalizers" not in orphan.get()["metadata"]
    with release.stopped():
        orphan.delete()
        experiment = start("taken", parked("north"))
        name = Owner.of(experiment.get()).child_name(None)
        lab.cluster.kubectl("create", "service", "clusterip", name, "--tcp=80")
        theirs = lab.cluster.get("service", name)
        orphan.until(lambda: not orphan.children(), 90)
    assert f"the Service {name} belongs to something else" in experiment.problem("NameTaken")
    assert lab.cluster.get("service", name) == theirs
    lab.cluster.kubectl("delete", "service", name)
    made(experiment)
