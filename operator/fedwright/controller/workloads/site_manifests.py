"""A site's Job, launch file and state claim. Nothing here assumes that the server is in the same cluster."""

import posixpath
from pathlib import Path

from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.placement import WHOLE_GPU
from fedwright.api.resources.sites import Data, Site
from fedwright.api.rules.data import STATE_CLAIM_PREFIX
from fedwright.common.errors import EXIT_BAD_INPUT
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.objects import MANAGED_BY, MANAGER, SITE, Object, Owner, digest
from fedwright.controller.workloads import pod_metadata
from fedwright.controller.workloads.pods import CONTAINER, LAUNCH_FOLDER, PodVolume, inputs, pod_spec

RETRIES = 4

_DATA = Path("/fedwright/data")
_STATE = Path("/fedwright/state")


def state_claim_name(site: Site) -> str | None:
    """None for a synthetic site without a claim, whose state lasts only as long as its pod."""
    if site.state.claim_name or site.data.synthetic:
        return site.state.claim_name
    return STATE_CLAIM_PREFIX + site.name


def state_claim(namespace: str, site: Site, runtime: Runtime) -> Object | None:
    """The claim to make for a site that names none. It has no owner, so it outlives every experiment."""
    if site.state.claim_name or site.data.synthetic:
        return None
    labels = {MANAGED_BY: MANAGER, SITE: site.name}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": state_claim_name(site), "namespace": namespace, "labels": labels},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": runtime.state_size}}},
    }


def dataset_name(data: Data) -> str:
    """The same for every spelling of one folder on one claim. A change here would deal every patient anew."""
    if not data.claim_name:
        return "synthetic"
    return f"{data.claim_name[:40]}-{digest(data.claim_name, posixpath.normpath(data.path or '.'))}"


def site_launch(name: str, uid: str, spec: ExperimentSpec, site: Site, address: str) -> SiteLaunch:
    is_real = site.data.synthetic is None
    return SiteLaunch(
        name=name,
        uid=uid,
        spec=spec,
        address=address,
        certificates=LAUNCH_FOLDER,
        site=site.name,
        data=_DATA / (site.data.path or "") if is_real else None,
        confine=_DATA if is_real else None,
        dataset=dataset_name(site.data),
        state=_STATE,
        device="cuda" if site.gpus else "cpu",
        termination_log=Path("/dev/termination-log"),
    )


def site_job(owner: Owner, site: Site, runtime: Runtime, secret: str) -> Object:
    claim = state_claim_name(site)
    volumes = [
        PodVolume("state", _STATE, {"persistentVolumeClaim": {"claimName": claim}} if claim else {"emptyDir": {}})
    ]
    if site.data.claim_name:
        # Read-only at the volume as well as at the mount, or the kubelet would apply fsGroup to the hospital's files.
        source = {"persistentVolumeClaim": {"claimName": site.data.claim_name, "readOnly": True}}
        volumes.append(PodVolume("data", _DATA, source, read_only=True))
    env = {"HF_HUB_OFFLINE": "1"}
    if not (site.resources and site.resources.limits and site.resources.limits.cpu):
        env["OMP_WAIT_POLICY"] = "PASSIVE"  # it has a thread on every core of a shared node, so idle ones must not spin
    gpu = (site.gpu_resource or WHOLE_GPU) if site.gpus else None
    pod = pod_spec("site", runtime, site, secret=secret, volumes=volumes, env=env, gpu=gpu)
    bad_input = {"containerName": CONTAINER, "operator": "In", "values": [EXIT_BAD_INPUT]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": pod_metadata.for_workload(owner, site.name, site, inputs(runtime, site, secret)),
        "spec": {
            "parallelism": 1,
            "completions": 1,
            "backoffLimit": RETRIES,
            "podFailurePolicy": {
                "rules": [
                    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
                    {"action": "FailJob", "onExitCodes": bad_input},
                ]
            },
            "template": {
                "metadata": pod_metadata.for_pod(owner, site.name, site),
                "spec": pod | {"restartPolicy": "Never"},
            },
        },
    }
