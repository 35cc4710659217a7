"""The few calls that the operator makes to the Kubernetes API, on plain dictionaries."""

from collections.abc import Callable
from http import HTTPStatus

import kubernetes

from fedwright.controller.runtime.metrics import API_REQUESTS
from fedwright.controller.runtime.objects import MANAGER, Object, dig, version
from fedwright.transport.kube_api import JSON, MERGE_PATCH, ApiError, KubeApi

_TIMEOUT_SECONDS = 20
_PAGE = "250"
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def _collection(obj: Object) -> str:
    root = "apis" if "/" in obj["apiVersion"] else "api"
    namespace = obj["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{root}/{obj['apiVersion']}{scope}/{obj['kind'].lower()}s"


def _path(obj: Object) -> str:
    return f"{_collection(obj)}/{obj['metadata']['name']}"


class Kube:
    """Each call takes an object, or as much of one as says where it is."""

    def __init__(self, connections: int, on_change: Callable[[Object], None] = lambda _: None) -> None:
        """`on_change` is given each object that a call has changed, as it now is."""
        self._on_change = on_change
        configuration = kubernetes.client.Configuration()
        kubernetes.config.load_incluster_config(configuration)
        configuration.connection_pool_maxsize = connections
        self._api = KubeApi(configuration, _TIMEOUT_SECONDS)

    def get(self, obj: Object) -> Object | None:
        try:
            return self._call("GET", _path(obj))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def find(self, api_version: str, kind: str, namespace: str, **query: str) -> list[Object]:
        where = {"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace}}
        return list(self._call("GET", _collection(where), **query)["items"])

    def versions(self, api_version: str, kind: str, namespace: str, labels: str = "") -> dict[str, int]:
        """Each object's resource version by its UID, without fetching its content. An empty namespace means all."""
        where = {"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace}}
        found: dict[str, int] = {}
        query = {"labelSelector": labels, "limit": _PAGE}
        while True:
            page = self._call("GET", _collection(where), None, JSON, _METADATA_ONLY, **query)
            found |= {item["metadata"]["uid"]: version(item) for item in page["items"] or []}
            if not (token := dig(page, "metadata", "continue")):
                return found
            query["continue"] = token

    def create(self, obj: Object) -> Object:
        return self._call("POST", _collection(obj), obj, fieldManager=MANAGER)

    def get_or_create(self, obj: Object) -> Object:
        try:
            return self.get(obj) or self.create(obj)
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT and (existing := self.get(obj)):
                return existing
            raise

    def apply(self, obj: Object) -> Object:
        return self._call("PATCH", _path(obj), obj, "application/apply-patch+yaml", fieldManager=MANAGER, force="true")

    def merge(self, obj: Object) -> Object:
        return self._call("PATCH", _path(obj), obj, MERGE_PATCH, fieldManager=MANAGER)

    def write_status(self, obj: Object, status: Object) -> Object:
        """Fails with a conflict if the object has changed since it was read."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": obj["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        return self._call("PATCH", f"{_path(obj)}/status", patch, "application/json-patch+json", fieldManager=MANAGER)

    def delete(self, obj: Object, *, if_unchanged: bool = False) -> None:
        """Delete this very object, and never a later one of the same name."""
        same = ("uid", "resourceVersion") if if_unchanged else ("uid",)
        options = {"propagationPolicy": "Background", "preconditions": {key: obj["metadata"][key] for key in same}}
        try:
            self._call("DELETE", _path(obj), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def _call(
        self, method: str, path: str, body: object = None, media: str = JSON, accept: str = JSON, **query: str
    ) -> Object:
        code: int | str = "none"
        try:
            code, reply = self._api.request(method, path, body, media, accept, **query)
        except ApiError as error:
            code = error.status
            raise
        finally:
            API_REQUESTS.labels(method, code).inc()
        if method == "PATCH":
            self._on_change(reply)
        return reply
