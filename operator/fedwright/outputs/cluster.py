"""Asking a cluster, as the user, where an experiment's results are."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import kubernetes
import urllib3
import yaml
from pydantic import TypeAdapter, ValidationError

from fedwright.api.base import GROUP, VERSION, ObjectName
from fedwright.api.experiment import KIND, PLURAL
from fedwright.api.status import ExperimentStatus
from fedwright.errors import FedwrightError, InputError
from fedwright.outputs.download import Location

_TIMEOUT_SECONDS = 15
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def locate(name: str, namespace: str | None, context: str | None) -> Location:
    for given in filter(lambda text: text is not None, (name, namespace)):
        try:
            TypeAdapter(ObjectName).validate_python(given)
        except ValidationError:
            raise InputError(f"{given!r} is not a Kubernetes name; `kubectl get {PLURAL} -A` lists them") from None
    configuration, own_namespace = _configuration(context)
    namespace = namespace or own_namespace
    what = f"{KIND} {name} in the namespace {namespace}"
    with kubernetes.client.ApiClient(configuration) as client:
        objects, core = kubernetes.client.CustomObjectsApi(client), kubernetes.client.CoreV1Api(client)
        with _explained(what, configuration.host):
            found: Any = objects.get_namespaced_custom_object(
                GROUP, VERSION, namespace, PLURAL, name, _request_timeout=_TIMEOUT_SECONDS
            )
        status = ExperimentStatus.model_validate(found.get("status") or {})
        url = results_url(name, status)
        if not status.storage_secret:
            return Location(url, None, "the experiment has no storage Secret")
        try:
            with _explained(f"Secret {status.storage_secret}", configuration.host):
                secret = core.read_namespaced_secret(
                    status.storage_secret, namespace, _request_timeout=_TIMEOUT_SECONDS
                )
        except InputError as error:
            return Location(url, None, str(error).partition(";")[0])
    return Location(url, {key: base64.b64decode(value or "") for key, value in (secret.data or {}).items()})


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


def _configuration(context: str | None) -> tuple[Any, str]:
    """What kubectl would use: the kubeconfig, or in a pod without one its service account."""
    configuration = kubernetes.client.Configuration(retries=0)
    files = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not any(Path(f).exists() for f in files.split(os.pathsep)):
            kubernetes.config.load_incluster_config(configuration)
            return configuration, _POD_NAMESPACE.read_text().strip()
        merged = kubernetes.config.kube_config.KubeConfigMerger(files).config
        if merged is None:
            raise kubernetes.config.ConfigException("there is no such file")
        loader = kubernetes.config.kube_config.KubeConfigLoader(merged, context, config_base_path=None)
        loader.load_and_set(configuration)
        return configuration, loader.current_context["context"].get("namespace") or "default"
    except (kubernetes.config.ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot use the kubeconfig {files} ({error}); set KUBECONFIG, or name a context that "
            "`kubectl config get-contexts` lists with --context"
        ) from None


@contextmanager
def _explained(what: str, host: str) -> Iterator[None]:
    try:
        yield
    except kubernetes.client.ApiException as error:
        advice = {
            HTTPStatus.NOT_FOUND: f"there is no {what}; `kubectl get {PLURAL} -A` lists them, for -n and --context",
            HTTPStatus.FORBIDDEN: f"you may not read the {what}; ask for the verb get on it, or check -n",
            HTTPStatus.UNAUTHORIZED: f"{host} refuses your credentials; log in to the cluster again",
        }
        if error.status in advice:
            raise InputError(advice[error.status], reason=HTTPStatus(error.status).phrase.replace(" ", "")) from None
        raise FedwrightError(f"cannot read the {what} from {host}: {error.reason}; check it with kubectl") from None
    except urllib3.exceptions.HTTPError as error:
        raise FedwrightError(
            f"cannot reach the cluster at {host} ({getattr(error, 'reason', error)}); check --context and your network"
        ) from None
