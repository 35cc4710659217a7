"""Asking for a slice of a GPU."""

import base64
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from fedwright.api.resources.experiment import MUTABLE, ExperimentSpec
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.objects import INPUTS, Owner
from fedwright.controller.workloads import diagnose
from fedwright.controller.workloads.pods import launch_data
from fedwright.controller.workloads.site_manifests import site_job, site_launch
from fedwright.promotion.recipe import spec_digest
from fedwright.transport.certificates import create_authority
from tests.support.cluster_specs import changed
from tests.support.membership import SPEC

SLICE = "nvidia.com/mig-1g.10gb"
OWNER = Owner("fedwright.io/v1alpha1", "FederatedExperiment", "lab", "amd", "0c1f")


def spec(resource=None):
    named = {"sites.0.gpuResource": resource} if resource else {}
    return ExperimentSpec.model_validate(changed({"sites.0.gpus": 1} | named))


def job(resource=None):
    return site_job(OWNER, spec(resource).sites[0], Runtime(image="runtime:1", gpu_runtime_class="nvidia"), "secret")


def limits(job):
    return job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]


@pytest.mark.parametrize("resource", [SLICE, "nvidia.com/mig-1g.10gb.me", "nvidia.com/gpu.shared", "nvidia.com/gpu"])
def test_a_site_asks_for_the_resource_that_it_names_and_hears_when_none_is_free(resource):
    assert limits(job(resource)) == {resource: "1"}
    assert job(resource)["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"
    said = f"0/2 nodes are available: 2 Insufficient {resource}. preemption: 0/2 nodes are available."
    unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}
    pod = {"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": {"conditions": [unscheduled]}}
    problem = diagnose.blocked(diagnose.site_subject("north"), pod, [], datetime.now(UTC))
    assert problem.reason == "GpuUnavailable" and f"of the kind {resource};" in problem.message


@pytest.mark.parametrize("resource", ["cpu", "devices.kubevirt.io/kvm", "nvidia.com/hostdev", "mig-1g.10gb"])
def test_nothing_but_a_gpu_can_be_asked_for(resource):
    with pytest.raises(ValidationError, match="gpuResource"):
        spec(resource)


def test_another_slice_replaces_the_job_and_changes_nothing_that_is_trained():
    assert "sites[].gpuResource" in MUTABLE
    assert job(SLICE)["metadata"]["annotations"][INPUTS] != job()["metadata"]["annotations"][INPUTS]
    assert spec_digest(spec(SLICE)) == spec_digest(spec())


def test_an_experiments_older_image_is_not_sent_the_field():
    launch = site_launch("amd", "uid", spec(SLICE), spec(SLICE).sites[0], "server:1")
    text = base64.b64decode(launch_data(launch, create_authority())["launch.json"])
    assert b'"gpus":1' in text and b"gpuResource" not in text


def test_a_hospital_chooses_its_own_slice(hub, east):
    east.offer(gpus=1, gpuResource=SLICE)
    east.decide(experiment := hub.ask("amd", SPEC))
    east.status(experiment)
    assert [limits(each) for each in east.jobs] == [{SLICE: "1"}] and east.launch().device == "cuda"
