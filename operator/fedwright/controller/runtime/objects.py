"""Names, labels and ownership of the Kubernetes objects that the operator makes."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from fedwright.api.base import GROUP

Object = dict[str, Any]

MANAGER = "fedwright"
MANAGED_BY = "app.kubernetes.io/managed-by"
COMPONENT = "app.kubernetes.io/component"
EXPERIMENT = f"{GROUP}/experiment"
UID = f"{GROUP}/uid"
SITE = f"{GROUP}/site"
SCHEDULE = f"{GROUP}/schedule"
INPUTS = f"{GROUP}/inputs"
"""An annotation: the digest of what users chose for a child. When it changes, the child is replaced."""

_NAME_PART = 20


def digest(*values: object, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:length]


def dig(value: Any, *keys: str) -> Any:
    """The value below these keys, or None."""
    for key in keys:
        value = (value or {}).get(key)
    return value


def condition(obj: Object, kind: str, status: str = "True") -> Object | None:
    conditions = dig(obj, "status", "conditions") or []
    return next((each for each in conditions if each["type"] == kind and each["status"] == status), None)


def is_owned_by(obj: Object, uid: str) -> bool:
    return any(reference["uid"] == uid for reference in dig(obj, "metadata", "ownerReferences") or [])


def is_leaving(obj: Object) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def training_uid(experiment: Object) -> str:
    """The UID by which the server, the sites and the hospitals know an experiment. Correcting its spec changes it."""
    return str(dig(experiment, "status", "correctedUid") or experiment["metadata"]["uid"])


def version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def timestamp(now: datetime) -> str:
    return now.strftime("%Y-%m-%dT%H:%M:%SZ")


def endpoint(ip: str, port: int) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def _shorten(name: str, length: int) -> str:
    return name[:length].rstrip("-.")


@dataclass(frozen=True)
class Owner:
    """The resource whose deletion takes its children with it, through Kubernetes' own garbage collector."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    own_labels: dict[str, str] = field(default_factory=dict, compare=False)
    own_annotations: dict[str, str] = field(default_factory=dict, compare=False)
    training_uid: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "training_uid", self.training_uid or self.uid)

    @classmethod
    def of(cls, obj: Object) -> Self:
        metadata = obj["metadata"]
        identity = obj["apiVersion"], obj["kind"], metadata.get("namespace", ""), metadata["name"], metadata["uid"]
        return cls(*identity, metadata.get("labels") or {}, metadata.get("annotations") or {}, training_uid(obj))

    @property
    def reference(self) -> Object:
        return {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid}

    def child_name(self, site: str | None, salt: str = "") -> str:
        """A name for the server's (None) or a site's objects, short enough to leave room for a pod's suffix.

        The digest keeps shortened names apart, and a re-created experiment's children from the old one's.
        """
        stem = re.sub(r"^(?=\d)", "x", self.name.replace(".", "-"))
        parts = _shorten(stem, _NAME_PART), _shorten(site or "server", _NAME_PART)
        return "-".join([*parts, digest(self.uid, site, salt, length=8)])

    def selector(self, site: str | None) -> dict[str, str]:
        return {UID: self.uid, COMPONENT: "site", SITE: site} if site else {UID: self.uid, COMPONENT: "server"}

    def labels(self, site: str | None) -> dict[str, str]:
        return {MANAGED_BY: MANAGER, EXPERIMENT: _shorten(self.name, 63), **self.selector(site)}

    def metadata(self, site: str | None, *, name: str | None = None, inputs: str | None = None) -> Object:
        return {
            "name": name or self.child_name(site),
            "namespace": self.namespace,
            "labels": self.labels(site),
            "annotations": {INPUTS: inputs} if inputs else {},
            "ownerReferences": [self.reference | {"controller": True}],
        }
