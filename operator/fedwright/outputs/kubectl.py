"""A cluster as the user sees it: the same kubeconfig, context and rights as kubectl."""

import os
from http import HTTPStatus
from pathlib import Path
from typing import Any

import kubernetes
import urllib3
import yaml
from pydantic import TypeAdapter, ValidationError

from fedwright.api.base import API_VERSION, ObjectName
from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.common.errors import FedwrightError, InputError
from fedwright.transport.kube_api import JSON, MERGE_PATCH, ApiError, KubeApi

Object = dict[str, Any]

_TIMEOUT_SECONDS = 15
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Kubectl:
    """A kind is one of fedwright's or of the core API. A refusal raises with the HTTP phrase as its `reason`."""

    def __init__(self, namespace: str | None, context: str | None) -> None:
        if namespace is not None:
            _require_name(namespace, "Namespace")
        configuration, own_namespace = _configuration(context)
        self.namespace = namespace or own_namespace
        self._host, self._api = configuration.host, KubeApi(configuration, _TIMEOUT_SECONDS)

    def get(self, kind: str, name: str) -> Object:
        return self._call("get", "GET", kind, name)

    def find(self, kind: str) -> list[Object]:
        return list(self._call("list", "GET", kind, None)["items"])

    def create(self, obj: Object) -> Object:
        return self._call("create", "POST", obj["kind"], None, obj)

    def merge(self, kind: str, name: str, changes: Object) -> Object:
        return self._call("patch", "PATCH", kind, name, changes, MERGE_PATCH)

    def _call(
        self, verb: str, method: str, kind: str, name: str | None, body: Object | None = None, media: str = JSON
    ) -> Object:
        if name is not None:
            _require_name(name, kind)
        what, plural = f"{kind} {name}" if name else f"{kind}s", f"{kind.lower()}s"
        root = f"/apis/{API_VERSION}" if kind in RESOURCE_KINDS else "/api/v1"
        if kind not in RESOURCE_KINDS or RESOURCE_KINDS[kind].namespaced:
            what, root = f"{what} in the namespace {self.namespace}", f"{root}/namespaces/{self.namespace}"
        try:
            return self._api.request(method, "/".join(filter(None, [root, plural, name])), body, media)[1]
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException) as error:
            cause = getattr(error, "reason", error)
            raise FedwrightError(
                f"cannot reach the cluster at {self._host} ({cause}); check --context and your network"
            ) from None
        except ApiError as error:
            status, said = error.status, str(error)
        advice: dict[int, str] = {
            HTTPStatus.NOT_FOUND: f"there is no {what}; `kubectl get {plural} -A` lists them, for -n and --context"
            if name
            else f"cannot {verb} {what}: {said}; check -n and --context, and that the chart is installed there",
            HTTPStatus.FORBIDDEN: f"you may not read the {what}; ask for the verb {verb} on it, or check -n"
            if method == "GET"
            else f"you may not {verb} {what}: {said}",
            HTTPStatus.UNAUTHORIZED: f"{self._host} refuses your credentials; log in to the cluster again",
            HTTPStatus.CONFLICT: said,
            HTTPStatus.UNPROCESSABLE_ENTITY: said,
        }
        if status in advice:
            raise InputError(advice[status], reason=HTTPStatus(status).phrase.replace(" ", ""))
        raise FedwrightError(
            f"cannot {'read' if method == 'GET' else verb} the {what} at {self._host}: {said}; check it with kubectl"
        )


def _require_name(name: str, kind: str) -> None:
    try:
        TypeAdapter(ObjectName).validate_python(name)
    except ValidationError:
        raise InputError(f"{name!r} is not a Kubernetes name; `kubectl get {kind.lower()}s -A` lists them") from None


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
