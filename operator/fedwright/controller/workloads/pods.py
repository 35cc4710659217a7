"""What the server's and the sites' pods share. Pure functions from settings to manifests."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedwright.api.messages.launch import Launch
from fedwright.api.resources.placement import Placement, SitePlacement
from fedwright.common.logs import FORMAT_VARIABLE
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.objects import Object, Owner, digest
from fedwright.transport.certificates import Credentials
from fedwright.transport.channel import HEARTBEAT_VARIABLE

CONTAINER = "fedwright"
LAUNCH_FOLDER = Path("/fedwright/launch")
SCRATCH = Path("/tmp")

_LAUNCH_FILE = "launch.json"
_ENV = {"HOME": str(SCRATCH), "TMPDIR": str(SCRATCH), "HF_HOME": str(SCRATCH / "huggingface")}
_ENV |= {FORMAT_VARIABLE: "json"}
_AS_GIVEN = {"affinity", "topology_spread_constraints", "priority_class_name", "scheduler_name", "node_selector"}


@dataclass(frozen=True)
class PodVolume:
    name: str
    path: Path
    source: Object = field(default_factory=lambda: {"emptyDir": {}})
    read_only: bool = False


def secret_volume(name: str, path: Path, secret: str) -> PodVolume:
    return PodVolume(name, path, {"secret": {"secretName": secret}}, read_only=True)


def launch_data(launch: Launch, credentials: Credentials) -> dict[str, str]:
    """The files of a pod's Secret. Unset fields stay out, since the pinned image may predate some of them."""
    versioned = launch.model_copy(update={"format": launch.format})
    operators_own: dict[str, Any] = {"suspend": True, "sites": {"__all__": {"gpu_resource"}}}
    text = versioned.model_dump_json(exclude_unset=True, exclude={"spec": operators_own})
    files = {_LAUNCH_FILE: text.encode(), **credentials.files()}
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def launch_secret(owner: Owner, site: str | None, name: str) -> Object:
    """A pod's Secret, still without its `launch_data`. It is immutable, so nobody can edit a running spec."""
    return {"apiVersion": "v1", "kind": "Secret", "metadata": owner.metadata(site, name=name), "immutable": True}


def inputs(runtime: Runtime, placement: Placement, *others: object) -> str:
    """A digest of all that should replace a pod when it changes. A new release of the operator is not among it."""
    chosen = placement.model_dump(include={*SitePlacement.model_fields}, exclude_defaults=True)
    return digest(runtime.image, chosen, *others)


def pod_spec(
    program: str,
    runtime: Runtime,
    placement: Placement,
    *,
    secret: str,
    volumes: list[PodVolume],
    env: dict[str, str],
    gpu: str | None = None,
) -> Object:
    """A pod that passes Pod Security `restricted` and holds no Kubernetes credential. `gpu` is a resource name."""
    volumes = [secret_volume("launch", LAUNCH_FOLDER, secret), PodVolume("scratch", SCRATCH), *volumes]
    amounts = placement.resources.model_dump(exclude_none=True) if placement.resources else {}
    resources = {side: {name: str(amount) for name, amount in each.items()} for side, each in amounts.items()}
    if gpu:
        resources.setdefault("limits", {})[gpu] = "1"
    if runtime.heartbeat_seconds:
        env = env | {HEARTBEAT_VARIABLE: str(runtime.heartbeat_seconds)}
    container = {
        "name": CONTAINER,
        "image": runtime.image,
        "imagePullPolicy": runtime.pull_policy,
        "command": ["python", "-m", f"fedwright.{program}", str(LAUNCH_FOLDER / _LAUNCH_FILE)],
        "env": [{"name": name, "value": value} for name, value in sorted((_ENV | env).items())],
        "resources": resources,
        "volumeMounts": [
            {"name": volume.name, "mountPath": str(volume.path)} | ({"readOnly": True} if volume.read_only else {})
            for volume in volumes
        ],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    security = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}} | runtime.pod_security_context
    pull_secrets = dict.fromkeys([*runtime.pull_secrets, *(each.name for each in placement.image_pull_secrets)])
    optional = placement.model_dump(include=_AS_GIVEN, exclude_defaults=True) | {
        "tolerations": [toleration.model_dump(exclude_none=True) for toleration in placement.tolerations],
        "imagePullSecrets": [{"name": name} for name in pull_secrets],
        "runtimeClassName": placement.runtime_class_name or (runtime.gpu_runtime_class if gpu else ""),
    }
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 10,
        "securityContext": {key: value for key, value in security.items() if value is not None},
        "containers": [container],
        "volumes": [{"name": volume.name, **volume.source} for volume in volumes],
        **{key: value for key, value in optional.items() if value},
    }
