"""What stops a pod shows in status within 30 s, with the site and the fix, and clears when it is fixed."""

import pytest

from tests.support.cluster_lab import NOWHERE, on_node, synthetic

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("quickstart_started")]


def test_blocked_sites_are_named(lab, start):
    unbound = {"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Pi"}}}
    lab.cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "big"}, "spec": unbound}
    )
    sites = [
        {"name": "claimless", "data": {"claimName": "typo"}},
        {"name": "unbound", "data": {"claimName": "big"}},
        {"name": "misplaced"} | NOWHERE,
        {"name": "refused", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}},
    ]
    experiment = start("blocked", synthetic(*sites, server=NOWHERE))
    assert "Site claimless: the volume claim typo does not exist" in experiment.problem("ClaimMissing", "claimless")
    assert "nodeSelector" in experiment.problem("Unschedulable", "misplaced")
    assert "less than or equal to cpu limit" in experiment.problem("CreationRefused", "refused")
    assert "PersistentVolume" in experiment.problem("ClaimUnbound", "unbound")
    assert experiment.problem("Unschedulable").startswith("The server")
    assert experiment.status()["phase"] == "Pending"
    assert experiment.events().count(("Warning", "ClaimMissing")) == 1


def test_a_missing_secret_and_too_little_memory_can_be_fixed_in_place(lab, start):
    site = {"name": "north", "resources": {"limits": {"memory": "48Mi"}}}
    experiment = start("fixable", synthetic(site, storage={"url": "s3://models/fixable", "secretName": "typo"}))
    assert "the Secret typo does not exist" in experiment.problem("SecretMissing")
    assert "raise resources.limits.memory" in experiment.problem("OOMKilled", "north")
    fixes = [
        {"op": "replace", "path": "/spec/storage/secretName", "value": "s3"},
        {"op": "replace", "path": "/spec/sites/0/resources/limits/memory", "value": "4Gi"},
    ]
    lab.cluster.patch("fexp", "fixable", fixes)
    status = experiment.succeeds()
    assert status["observedGeneration"] == 2 and "reason" not in status


def test_a_site_that_asks_for_a_gpu_waits_for_one_and_never_uses_the_cpu(cluster, nodes, start):
    if cluster.registry != "localhost":
        pytest.skip("cluster: only the tests' own nodes are made to advertise a GPU that they lack")
    experiment = start("gpu", synthetic({"name": "north", "gpus": 1} | on_node(nodes[0])))
    assert "free GPU" in experiment.problem("GpuUnavailable", "north")

    def advertise(gpus):
        cluster.patch("node", nodes[0], {"status": {"capacity": {"nvidia.com/gpu": gpus}}}, "--subresource=status")

    advertise("1")
    try:
        status = experiment.outcome(180)
    finally:
        advertise("0")
    assert (status["phase"], status["reason"]) == ("Failed", "GpuMissing") and "Site north" in status["message"]
    experiment.until(lambda: not experiment.children("pods"))
