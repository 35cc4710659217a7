"""The server's Deployment, Service and launch file."""

from pathlib import Path

from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.placement import ServerPlacement
from fedwright.controller.runtime.config import Runtime
from fedwright.controller.runtime.objects import Object, Owner
from fedwright.controller.workloads import pod_metadata
from fedwright.controller.workloads.pods import LAUNCH_FOLDER, SCRATCH, inputs, pod_spec, secret_volume

PORT = 8443
METRICS_PORT = 9090

_CREDENTIALS = Path("/fedwright/storage")
# The node's own cloud identity is not the experiment's to use.
_ENV = {"AWS_EC2_METADATA_DISABLED": "true"}


def server_address(owner: Owner) -> str:
    return f"{owner.child_name(None)}.{owner.namespace}.svc:{PORT}"


def server_launch(owner: Owner, spec: ExperimentSpec, results: str, storage_secret: str | None) -> ServerLaunch:
    return ServerLaunch(
        name=owner.name,
        uid=owner.training_uid,
        spec=spec,
        address=f"[::]:{PORT}",
        certificates=LAUNCH_FOLDER,
        results=results,
        credentials=_CREDENTIALS if storage_secret else None,
        scratch=SCRATCH,
        metrics_port=METRICS_PORT,
    )


def server_service(owner: Owner) -> Object:
    port = {"name": "tls", "port": PORT, "targetPort": PORT, "protocol": "TCP"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": owner.metadata(None),
        "spec": {"type": "ClusterIP", "selector": owner.selector(None), "ports": [port]},
    }


def server_deployment(
    owner: Owner, placement: ServerPlacement, runtime: Runtime, secret: str, storage_secret: str | None
) -> Object:
    volumes = [secret_volume("storage", _CREDENTIALS, storage_secret)] if storage_secret else []
    pod = pod_spec("server", runtime, placement, secret=secret, volumes=volumes, env=runtime.server_env | _ENV)
    # Named even when it is the default: left out, Kubernetes would keep the last one through the field's older alias.
    account = pod["serviceAccountName"] = placement.service_account_name or "default"
    pod["containers"][0] |= {
        "ports": [
            {"name": "tls", "containerPort": PORT, "protocol": "TCP"},
            {"name": "metrics", "containerPort": METRICS_PORT, "protocol": "TCP"},
        ],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2, "failureThreshold": 5},
    }
    chosen = inputs(runtime, placement, secret, storage_secret, account)
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": pod_metadata.for_workload(owner, None, placement, chosen),
        "spec": {
            "replicas": 1,
            "revisionHistoryLimit": 0,
            "strategy": {"type": "Recreate"},  # two servers must not write one experiment's checkpoints
            "selector": {"matchLabels": owner.selector(None)},
            "template": {"metadata": pod_metadata.for_pod(owner, None, placement), "spec": pod},
        },
    }
