"""One request to the Kubernetes API, for the operator and for the command line."""

import json
from http import HTTPStatus
from typing import Any

import kubernetes

JSON, MERGE_PATCH = "application/json", "application/merge-patch+json"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        """Whether the object itself was refused, as by a quota or a policy."""
        return self.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class KubeApi:
    def __init__(self, configuration: Any, timeout: int) -> None:
        self._client, self._timeout = kubernetes.client.ApiClient(configuration), timeout

    def request(
        self, method: str, path: str, body: object = None, media: str = JSON, accept: str = JSON, **query: str
    ) -> tuple[int, dict[str, Any]]:
        """Returns the status and the reply. Raises an ApiError for any answer that is not a success in JSON."""
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": accept, "Content-Type": media},
            body=body,
            auth_settings=["BearerToken"],
        )
        response = self._client.call_api(*request, _request_timeout=self._timeout)
        try:
            reply = json.loads(response.read())
        except ValueError:  # a proxy's page, or the plain text of an overloaded API server
            raise ApiError(response.status, response.reason) from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, reply.get("message") or response.reason)
        return response.status, reply
