"""Asking a cluster, as the user, where an experiment's results are."""

import base64

from fedwright.api.experiment import KIND, PLURAL
from fedwright.api.status import ExperimentStatus
from fedwright.errors import FedwrightError, InputError
from fedwright.kubectl import Kubectl
from fedwright.outputs.download import Location


def locate(name: str, namespace: str | None, context: str | None) -> Location:
    cluster = Kubectl(namespace, context)
    status = ExperimentStatus.model_validate(cluster.get(KIND, name).get("status") or {})
    return with_secret(cluster, results_url(name, status), status.storage_secret)


def with_secret(cluster: Kubectl, url: str, name: str | None) -> Location:
    if not name:
        return Location(url, None, "the experiment has no storage Secret")
    try:
        data = cluster.get("Secret", name).get("data") or {}
    except InputError as error:
        return Location(url, None, str(error).partition(";")[0])
    return Location(url, {key: base64.b64decode(value or "") for key, value in data.items()})


def results_url(name: str, status: ExperimentStatus) -> str:
    if status.phase == "Failed":
        raise FedwrightError(f"experiment {name} failed, so it has no results: {status.message}", reason="NotFinished")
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
