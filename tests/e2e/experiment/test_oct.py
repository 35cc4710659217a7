"""The main job: two hospitals' real scans, on two nodes, from `kubectl apply` to a model that predicts."""

import csv
import json
import sys
from pathlib import Path

import pytest

from tests.support.cluster import run
from tests.support.cluster_lab import on_node

pytestmark = pytest.mark.e2e

LISTING = "find . -printf '%p %u %g %m %T@\\n' | sort | sha256sum"


def spec(nodes, **north):
    kermany = {"claimName": "kermany", "path": "kermany", "labelMap": {"DRUSEN": "amd"}, "patientPattern": r"-(\d+)-"}
    noor = {"claimName": "noor", "path": "noor", "table": "labels.csv"}
    one_core = {"resources": {"requests": {"cpu": 0.1}, "limits": {"cpu": 1}}}
    return {
        "task": {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 96},
        "model": {"name": "resnet18", "weights": "s3://models/weights/resnet18.safetensors"},
        "training": {"rounds": 4},
        "sites": [
            {"name": "north", "data": kermany | north} | on_node(nodes[0]) | one_core,
            {"name": "south", "data": noor} | on_node(nodes[1]) | one_core,
        ],
        "storage": {"url": "s3://models/amd", "secretName": "s3"},
    }


@pytest.fixture(scope="module")
def untouched(lab, nodes, real_data):
    """Fills the claims and the bucket, and returns a digest of the first claim's owners, modes and times."""
    from huggingface_hub import hf_hub_download

    weights = hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")
    lab.s3.client().upload_file(weights, "models", "weights/resnet18.safetensors")
    for name, node in zip(("kermany", "noor"), nodes, strict=True):
        lab.upload(name, node, real_data / "oct" / name)
    with lab.shell("kermany", nodes[0]) as shell:
        return shell(LISTING)


@pytest.fixture(scope="module")
def running(lab, nodes, untouched):
    experiment = lab.start("amd", spec(nodes))
    experiment.until(lambda: experiment.site("north").get("state") in ("Starting", "Connected", "Failed"))
    return experiment


def test_a_site_is_confined(lab, running):
    [pod] = running.children("pods", "north")
    look = "id -u; ls /var/run/secrets/kubernetes.io 2>&1; grep -E ' /(fedwright/data)? ' /proc/mounts; env"
    user, token, *rest = lab.cluster.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", look).splitlines()
    assert user == "54321" and "No such file" in token
    assert [(line.split()[1], line.split()[3][:3]) for line in rest[:2]] == [("/", "ro,"), ("/fedwright/data", "ro,")]
    assert {"HF_HUB_OFFLINE=1", "FLWR_TELEMETRY_ENABLED=0"} <= set(rest)
    cpus = "from fedwright.common import machine; print(machine.usable_cpus())"
    assert lab.cluster.kubectl("exec", pod["metadata"]["name"], "--", "python", "-c", cpus) == "1\n"


def test_it_succeeds_on_two_nodes(lab, nodes, running):
    status = running.succeeds()
    assert len({site["node"] for site in status["sites"]}) == 2
    assert (status["round"], status["rounds"]) == (4, 4)
    result = json.loads(lab.fetch(f"{status['results']}/result.json"))
    assert result["data"].keys() == {"north", "south"}
    assert result["runs"][0]["test"]["pooled"]["auc"] > 0.8


def test_the_fetched_model_predicts(lab, running, real_data, tmp_path):
    model = tmp_path / "model.safetensors"
    model.write_bytes(lab.fetch(f"{running.succeeds()['results']}/model.safetensors"))
    folders = {"normal": real_data / "oct/kermany/NORMAL", "amd": real_data / "oct/kermany/DRUSEN"}
    truth = {str(image): label for label, folder in folders.items() for image in sorted(folder.iterdir())[::10]}
    rows = [*csv.DictReader(run(Path(sys.executable).with_name("fedwright"), "predict", model, *truth).splitlines())]
    assert [*rows[0]] == ["image", "prediction", "p_normal", "p_amd"]
    assert sum(row["prediction"] == truth[row["image"]] for row in rows) >= 0.8 * len(truth)


def test_data_is_untouched_and_state_outlives_the_experiment(lab, nodes, running, untouched):
    running.succeeds()
    running.until(lambda: not running.children())
    running.delete()
    with lab.shell("kermany", nodes[0]) as shell:
        assert shell(LISTING) == untouched
    assert "ownerReferences" not in lab.cluster.get("pvc", "fedwright-state-north")["metadata"]
    with lab.shell("fedwright-state-north", nodes[0], user=54321) as shell:
        assert shell("ls datasets").startswith("kermany-")


def test_bad_data_fails_at_once_and_its_details_stay_at_the_site(lab, nodes, untouched, start):
    unmapped = spec(nodes, labelMap={})
    experiment = start("unmapped", unmapped | {"sites": unmapped["sites"][:1]})
    lab.cluster.kubectl("wait", "--for=condition=Failed", "fexp/unmapped", "--timeout=120s")
    status = experiment.status()
    assert (status["reason"], status["sites"][0]["state"]) == ("UnknownLabel", "Failed")
    assert "Site north" in status["message"] and "data.labelMap" in status["message"]
    assert "drusen" not in json.dumps([status, lab.cluster.list("events")]).lower()
    experiment.until(lambda: not experiment.children())
    scheduled = [e["involvedObject"]["name"] for e in lab.cluster.list("events") if e["reason"] == "Scheduled"]
    assert len({name for name in scheduled if name.startswith("unmapped-north-")}) == 1
    with lab.shell("fedwright-state-north", nodes[0], user=54321) as shell:
        assert "drusen" in shell(f"cat experiments/{experiment.uid}/error.txt").lower()
