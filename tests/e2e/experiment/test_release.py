"""Upgrading, uninstalling and narrowing the Helm release."""

import shutil

import pytest

from tests.support.cluster import CHART, CommandError
from tests.support.cluster_lab import NOWHERE, manifest, namespace, synthetic

pytestmark = pytest.mark.e2e


def test_an_upgrade_and_an_uninstall_leave_a_running_experiment_alone(lab, release, start, tmp_path):
    # The second site keeps it waiting, with its server and first site running, until the test lets it go.
    running = start("running", synthetic("north", {"name": "south"} | NOWHERE))
    running.until(lambda: running.site("north").get("state") == "Connected", 120)
    before, image = running.identities(), running.status()["image"]

    newer = shutil.copytree(CHART, tmp_path / "chart")
    [crd] = (newer / "files").glob("*experiments.yaml")
    crd.write_text(crd.read_text().replace("    - fexp\n", "    - fexp\n    - newer\n"))
    absent = f"{lab.cluster.registry}/fedwright-runtime:absent"
    release.install(f"--set=runtime.image={absent}", "--set=runtime.serverEnv.HF_HUB_OFFLINE=yes", chart=newer)
    assert "newer" in lab.cluster.get("crd", "federatedexperiments.fedwright.io")["spec"]["names"]["shortNames"]

    later = start("later", synthetic("north", server=NOWHERE))
    assert absent in later.problem("ImagePullFailed", "north")
    assert (running.identities(), running.status()["image"]) == (before, image)

    release.uninstall()
    assert running.identities() == before and later.get()
    assert lab.cluster.get("validatingadmissionpolicybinding", "access.fedwright")

    release.install()
    later.until(lambda: later.status()["image"] == image)  # it never started, so it follows the corrected chart
    later.delete()
    assert running.identities() == before
    lab.cluster.patch("fexp", "running", [{"op": "remove", "path": "/spec/sites/1/nodeSelector"}])
    assert running.succeeds()["columns"]["sites"] == "2/2"


def test_a_release_for_one_namespace_has_no_rights_elsewhere(cluster, lab, release, start):
    account = f"system:serviceaccount:{release.cluster.namespace}:fedwright"
    storage = {"url": "s3://models/narrow", "secretName": "s3"}
    spec = synthetic({"name": "north"} | NOWHERE, server=NOWHERE)
    try:
        release.install(f"--set=watchNamespace={lab.cluster.namespace}", "--set=storage.url=")
        start("inside", spec | {"storage": storage}).problem("Unschedulable", "north")
        with pytest.raises(CommandError, match="no default bucket"):
            lab.cluster.apply(manifest("bucketless", spec))
        with namespace(cluster, "other") as other, pytest.raises(CommandError, match="Forbidden"):
            other.acting_as(account).list("secrets")
    finally:
        cluster.kubectl("delete", "validatingadmissionpolicybinding", f"access.fedwright.{lab.cluster.namespace}")
        release.install()
