"""Kubernetes events about a resource."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import MANAGER, Object, Owner, timestamp
from fedwright.transport.kube_api import ApiError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    is_warning: bool = False


def emit(kube: Kube, owner: Owner, events: Iterable[Event]) -> None:
    for event in events:
        about = {"kind": owner.kind, "namespace": owner.namespace, "resource": owner.name, "uid": owner.uid}
        level = logging.WARNING if event.is_warning else logging.INFO
        _log.log(level, "%s: %s", owner.name, event.message, extra=about | {"reason": event.reason})
        try:
            kube.create(_manifest(owner, event))
        except ApiError as error:
            _log.warning("%s: an event was refused: %s", owner.name, error, extra=about)


def _manifest(owner: Owner, event: Event) -> Object:
    now = timestamp(datetime.now(UTC))
    return {
        "apiVersion": "v1",
        "kind": "Event",
        # Kubernetes keeps a cluster-wide resource's events in the namespace `default`.
        "metadata": {"generateName": f"{owner.child_name(None)}-", "namespace": owner.namespace or "default"},
        "involvedObject": owner.reference | {"namespace": owner.namespace},
        "type": "Warning" if event.is_warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
