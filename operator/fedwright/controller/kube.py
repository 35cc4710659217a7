"""The few calls that the operator makes to the Kubernetes API, on plain dictionaries."""

import json
from http import HTTPStatus

import kubernetes

from fedwright.controller.objects import MANAGER, Object

_TIMEOUT_SECONDS = 20
_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _collection(obj: Object) -> str:
    root = "apis" if "/" in obj["apiVersion"] else "api"
    namespace = obj["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{root}/{obj['apiVersion']}{scope}/{obj['kind'].lower()}s"


def _path(obj: Object) -> str:
    return f"{_collection(obj)}/{obj['metadata']['name']}"


class Kube:
    """Each call takes an object, or as much of one as says where it is."""

    def __init__(self, connections: int) -> None:
        configuration = kubernetes.client.Configuration()
        kubernetes.config.load_incluster_config(configuration)
        configuration.connection_pool_maxsize = connections
        self._client = kubernetes.client.ApiClient(configuration)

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

    def uids(self, api_version: str, kind: str, namespace: str, labels: str = "") -> set[str]:
        """Which objects exist, without fetching their content. An empty namespace means all."""
        where = {"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace}}
        listed = self._call("GET", _collection(where), accept=_METADATA_ONLY, labelSelector=labels)
        return {item["metadata"]["uid"] for item in listed["items"] or []}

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
        return self._call("PATCH", _path(obj), obj, "application/merge-patch+json", fieldManager=MANAGER)

    def write_status(self, obj: Object, status: Object) -> Object:
        """Fails with a conflict if the object has changed since it was read."""
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": obj["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        return self._call("PATCH", f"{_path(obj)}/status", patch, "application/json-patch+json", fieldManager=MANAGER)

    def delete(self, obj: Object) -> None:
        """Delete this very object, and never a later one of the same name."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": obj["metadata"]["uid"]}}
        try:
            self._call("DELETE", _path(obj), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def _call(
        self, method: str, path: str, body: object = None, media: str = _JSON, accept: str = _JSON, **query: str
    ) -> Object:
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": accept, "Content-Type": media},
            body=body,
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(*request, _request_timeout=_TIMEOUT_SECONDS)
        reply: Object = json.loads(response.read())
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, reply.get("message", response.reason))
        return reply
