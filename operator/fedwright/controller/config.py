"""The operator's settings, which the chart passes as JSON in one environment variable."""

from typing import Any, Literal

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
