"""Asking a cluster, as the user, where an experiment's results are."""

import base64
import re

from fedwright.api.resources.experiment import KIND, PLURAL
from fedwright.api.resources.status import ExperimentStatus
from fedwright.common.errors import FedwrightError, InputError
from fedwright.outputs.download import Location
from fedwright.outputs.kubectl import Kubectl


def locate(name: str, namespace: str | None, context: str | None, secret: str | None = None) -> Location:
    """`name` may be the results' URL, which outlives the experiment. `secret` replaces the experiment's own."""
    if name.startswith("s3://"):
        url = re.sub(r"/(result\.json|model\.safetensors|report\.html)$", "", name).rstrip("/")
        if secret:
            return with_secret(Kubectl(namespace, context), url, secret)
        return Location(url, None, "--secret names no storage Secret")
    cluster = Kubectl(namespace, context)
    status = ExperimentStatus.model_validate(cluster.get(KIND, name).get("status") or {})
    return with_secret(cluster, results_url(name, status), secret or status.storage_secret)


def locate_registry(schedule: str, namespace: str | None, context: str | None) -> Location:
    cluster = Kubectl(namespace, context)
    status = cluster.get("FederatedSchedule", schedule).get("status") or {}
    if not (url := status.get("registry") or "").startswith("s3://"):
        raise FedwrightError(
            f"schedule {schedule}'s status names no registry; `kubectl describe federatedschedule {schedule}` says why"
        )
    return with_secret(cluster, url, status.get("storageSecret"))


def with_secret(cluster: Kubectl, url: str, name: str | None) -> Location:
    if not name:
        return Location(url, None, "there is no storage Secret")
    try:
        data = cluster.get("Secret", name).get("data") or {}
    except InputError as error:
        return Location(url, None, str(error).partition(";")[0])
    return Location(url, {key: base64.b64decode(value or "") for key, value in data.items()})


def results_url(name: str, status: ExperimentStatus) -> str:
    if status.phase == "Failed":
        raise FedwrightError(f"experiment {name} failed, so it has no results: {status.message}", reason="NotFinished")
    if status.promotion and status.promotion.outcome == "Skipped":
        raise FedwrightError(
            f"experiment {name} was skipped, so it has no results. {status.promotion.message} `fedwright pull` "
            "downloads a registry's current model",
            reason="Skipped",
        )
    if status.phase != "Succeeded" or not status.results:
        where = f", round {status.round} of {status.rounds}" if status.rounds else ""
        raise FedwrightError(
            f"experiment {name} has not finished ({status.phase}{where}); wait for it with "
            f"`kubectl wait --for=condition=Succeeded --timeout=24h {PLURAL}/{name}`",
            reason="NotFinished",
        )
    if not status.results.startswith("s3://"):
        raise FedwrightError(f"experiment {name}'s status names {status.results!r}, not a bucket; check the operator")
    return status.results
