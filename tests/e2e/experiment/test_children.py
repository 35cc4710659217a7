"""The operator keeps its children as they should be, and touches nothing else."""

import time

import pytest

from fedwright.controller.objects import Owner
from tests.support.cluster_lab import NOWHERE, synthetic

pytestmark = pytest.mark.e2e

OWNED = "deployments,jobs,services,secrets"


def parked(*sites):
    """A spec whose pods never start, and so cost nothing."""
    return synthetic(*({"name": name} | NOWHERE for name in sites), server=NOWHERE)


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
        """The API server's own count of requests that could change the kinds that the operator writes."""
        lines = lab.cluster.kubectl("get", "--raw", "/metrics").splitlines()
        kinds = ("federatedexperiments", "deployments", "jobs", "services", "secrets", "persistentvolumeclaims")
        return [
            line
            for line in lines
            if line.startswith("apiserver_request_total")
            and any(f'resource="{kind}"' in line for kind in kinds)
            and any(f'verb="{verb}"' in line for verb in ("APPLY", "PATCH", "POST", "DELETE"))
        ]

    spec = parked("north")
    spec["server"] = NOWHERE | {"resources": {"requests": {"cpu": 0.1}}}  # the API server respells it as 100m
    experiment = start("quiet", spec)
    experiment.problem("Unschedulable", "north")
    [deployment] = experiment.children("deployments")
    sidecar = {"op": "add", "path": "/spec/template/spec/containers/-"}
    added = deployment["spec"]["template"]["spec"]["containers"][0] | {"name": "sidecar", "ports": []}
    lab.cluster.patch("deployment", deployment["metadata"]["name"], [sidecar | {"value": added}])
    experiment.until(lambda: [len(pod["spec"]["containers"]) for pod in experiment.children("pods", "server")] == [2])
    # The count is the whole cluster's, so Kubernetes must have finished clearing up after earlier tests.
    mine = uids(made(experiment))
    experiment.until(lambda: uids(lab.cluster.list(OWNED, "fedwright.io/uid")) == mine, 120)
    experiment.until(lambda: "Terminating" not in lab.cluster.kubectl("get", "namespaces"), 120)
    time.sleep(3)
    before = writes()
    time.sleep(9)  # the pods are new, so the operator looks at least twice
    assert before and writes() == before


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
