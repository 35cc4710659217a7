"""The operator's settings, which the chart passes as JSON in one environment variable."""

import os
from typing import Any, Literal

from pydantic import Field

from fedwright.api.base import Document

VARIABLE = "FEDWRIGHT_OPERATOR_CONFIG"


class Runtime(Document):
    """What the cluster's administrator, and no experiment, decides about server and site pods."""

    image: str
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[str] = []
    pod_security_context: dict[str, Any] = {}
    gpu_runtime_class: str = ""
    server_env: dict[str, str] = {}
    heartbeat_seconds: int | None = None
    state_size: str = "10Gi"


class DefaultStorage(Document):
    url: str = ""
    secret_name: str = ""


class Hospital(Document):
    """The site role. The invitation and the proxy come from a Secret, in variables of their own."""

    hub_address: str = ""
    invitation: str = Field(default_factory=lambda: os.environ.get("FEDWRIGHT_INVITATION", ""), repr=False)
    proxy: str = Field(default_factory=lambda: os.environ.get("FEDWRIGHT_PROXY", ""), repr=False)


class Config(Document):
    namespace: str
    """The operator's own, which holds the certificate authority."""
    watch_namespace: str = ""
    """The one namespace to serve. Empty for the whole cluster."""
    authority_secret: str
    runtime: Runtime
    storage: DefaultStorage = DefaultStorage()
    ttl_seconds_after_finished: int | None = None
    """For experiments that give none, and belong to no schedule."""
    hub_address: str = ""
    """Set in the hub role: where hospitals reach this cluster."""
    hospital: Hospital | None = None
