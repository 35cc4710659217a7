import base64
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.sites import Data
from fedwright.controller.experiments.server_manifests import server_deployment
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.converge import contains
from fedwright.controller.runtime.objects import INPUTS, Owner
from fedwright.controller.workloads.pods import launch_data
from fedwright.controller.workloads.site_manifests import dataset_name, site_job, site_launch, state_claim
from fedwright.transport.certificates import create_authority
from tests.support.cluster_specs import BASE, changed

OWNER = Owner("fedwright.io/v1alpha1", "FederatedExperiment", "lab", "amd", "0c1f")
RUNTIME = Runtime(image="runtime:1", server_env={"https_proxy": "http://proxy"}, gpu_runtime_class="nvidia")
LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"


def spec(changes=None):
    return ExperimentSpec.model_validate(changed(changes or {}))


def job(changes=None, runtime=RUNTIME):
    return site_job(OWNER, spec(changes).sites[0], runtime, "secret")


def pod(workload):
    return workload["spec"]["template"]["spec"]


@settings(derandomize=True, deadline=None)
@given(
    st.from_regex(rf"{LABEL}(\.{LABEL}){{0,2}}", fullmatch=True),
    st.sets(st.from_regex(LABEL, fullmatch=True), max_size=3),
)
def test_names_and_labels_are_valid_and_distinct(name, sites):
    owner = Owner("v1", "Kind", "lab", name, "uid")
    everyone = [None, *(sites | {"server", "a" * 62 + "1", "a" * 62 + "2"})]
    names = [owner.child_name(site) for site in everyone]
    assert len(set(names)) == len(everyone)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,48}[a-z0-9]", each) for each in names)
    assert re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", owner.labels(None)["fedwright.io/experiment"])


def test_a_site_gets_its_placement_and_one_gpu():
    placed = {
        "sites.0.gpus": 1,
        "sites.0.nodeSelector": {"zone": "north"},
        "sites.0.tolerations": [{"key": "gpu", "operator": "Exists", "tolerationSeconds": 0}],
        "sites.0.resources": {"requests": {"cpu": 0.5}, "limits": {"ephemeral-storage": "1Gi"}},
    }
    placement = pod(job(placed))
    assert placement["nodeSelector"] == {"zone": "north"} and placement["runtimeClassName"] == "nvidia"
    assert placement["tolerations"] == placed["sites.0.tolerations"]
    limits = {"ephemeral-storage": "1Gi", "nvidia.com/gpu": "1"}
    assert placement["containers"][0]["resources"] == {"requests": {"cpu": "0.5"}, "limits": limits}
    assert "runtimeClassName" not in pod(job())


def test_data_is_read_only_at_the_volume_and_whole():
    [volume] = [each for each in pod(job())["volumes"] if each["name"] == "data"]
    [mount] = [each for each in pod(job())["containers"][0]["volumeMounts"] if each["name"] == "data"]
    assert volume["persistentVolumeClaim"] == {"claimName": "scans", "readOnly": True}
    assert mount == {"name": "data", "mountPath": "/fedwright/data", "readOnly": True}


def test_only_the_server_gets_storage_and_the_proxy():
    server = json.dumps(server_deployment(OWNER, spec().server, RUNTIME, "secret", "bucket-keys"))
    assert "bucket-keys" in server and "https_proxy" in server and "AWS_EC2_METADATA_DISABLED" in server
    assert "proxy" not in json.dumps(job())
    assert [volume["secret"]["secretName"] for volume in pod(job())["volumes"] if "secret" in volume] == ["secret"]


@pytest.mark.parametrize(
    ("changes", "claim", "is_made"),
    [
        ({}, "fedwright-state-north", True),
        ({"sites.0.state.claimName": "mine"}, "mine", False),
        ({"sites.0.data": {"synthetic": {}}}, None, False),
    ],
)
def test_the_state_volume(changes, claim, is_made):
    [volume] = [each for each in pod(job(changes))["volumes"] if each["name"] == "state"]
    assert volume.get("persistentVolumeClaim", {}).get("claimName") == claim
    made = state_claim("lab", spec(changes).sites[0], RUNTIME)
    assert bool(made) == is_made and "ownerReferences" not in json.dumps(made)


def test_a_data_set_keeps_its_name():
    def name(claim, path):
        return dataset_name(Data(claim_name=claim, path=path))

    assert {name("scans", path) for path in ("oct/a", "./oct//a/", "oct/./a")} == {"scans-a7a3c258a59b5779"}
    assert name("scans", None) == name("scans", ".")
    assert len({name("a-b", "c"), name("a", "b-c"), name("a", "b/c"), name("a" * 50, "c"), name("a" * 51, "c")}) == 5


def test_users_replace_a_pod_and_chart_values_do_not():
    def inputs(workload):
        return workload["metadata"]["annotations"][INPUTS]

    assert inputs(job()) == inputs(job(runtime=Runtime(image="runtime:1", pull_secrets=["other"])))
    assert inputs(job()) == inputs(job({"sites.1.nodeSelector": {"zone": "south"}}))
    assert inputs(job()) != inputs(job({"sites.0.nodeSelector": {"zone": "south"}}))


def test_the_launch_file_holds_the_spec_as_it_was_written():
    launch = site_launch("amd", "0c1f", spec(), spec().sites[0], "server:1")
    text = base64.b64decode(launch_data(launch, create_authority())["launch.json"])
    assert (json.loads(text)["format"], json.loads(text)["spec"]) == (1, BASE)
    read = SiteLaunch.model_validate_json(text)
    assert (str(read.data), str(read.confine), read.device) == ("/fedwright/data/north", "/fedwright/data", "cpu")


def test_additions_are_not_edits():
    wanted = {"containers": [{"name": "a", "command": ["x", "y"], "resources": {}}], "replicas": 1}
    assert contains({"containers": [{"name": "b"}, {"name": "a", "command": ["x", "y"]}], "replicas": 1}, wanted)
    assert not contains({"containers": [{"name": "a", "command": ["y", "x"]}], "replicas": 1}, wanted)
    assert not contains({"containers": wanted["containers"], "replicas": 0}, wanted)


def test_the_operator_imports_nothing_that_its_image_lacks():
    code = "import sys, fedwright.controller.runtime.watch; print({'torch', 'flwr', 'numpy', 'boto3'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_suspend_never_reaches_a_launch_file():
    credentials = create_authority()
    specs = spec(), spec({"suspend": False})
    plain, resumed = (launch_data(site_launch("amd", "uid", s, s.sites[0], "server:1"), credentials) for s in specs)
    assert plain == resumed
