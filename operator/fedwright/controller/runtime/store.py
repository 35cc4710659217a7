"""The watched objects, kept small, and compared with the API's own lists to notice what a watch has missed."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass

from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.controller.runtime.objects import UID, Object, dig, version

Versions = dict[str, int]
"""Objects' resource versions, by UID."""

STALL_SECONDS = 80
"""Longer than kopf's 70 s of patience with a silent watch, so that it may reconnect before a probe fails."""


@dataclass(frozen=True, slots=True)
class _Entry:
    version: int
    concerns: tuple[str, ...]
    text: str
    """As JSON, which takes a fifth of the memory of dictionaries."""


def _concerns(obj: Object) -> tuple[str, ...]:
    """The UIDs of the resources that an object matters to. A child names its own twice, in case either is edited."""
    owners = [
        owner["uid"] for owner in dig(obj, "metadata", "ownerReferences") or [] if owner["kind"] in RESOURCE_KINDS
    ]
    itself = obj["metadata"]["uid"] if obj["kind"] in RESOURCE_KINDS else None
    return tuple({uid for uid in (itself, dig(obj, "metadata", "labels", UID), *owners) if uid})


def _slim(obj: Object) -> Object:
    """What reconciling reads, so that no private key stays in memory."""
    slim = {key: value for key, value in obj.items() if key != "data"}
    slim["metadata"] = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if obj["kind"] in ("Pod", "Job"):
        slim["spec"] = {key: value for key, value in obj["spec"].items() if not isinstance(value, dict | list)}
    return slim


class Store:
    """Any thread may use it. What changes it returns the UIDs of the resources to reconcile."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._entries: dict[str, _Entry] = {}
        self._resources: dict[str, Object] = {}
        self._related: dict[str, set[str]] = defaultdict(set)
        self._unseen: set[str] = set()
        self._behind: dict[str, tuple[int, float]] = {}  # a version that no watch has brought, and when it was listed
        self.is_stalled = False
        """Whether the last comparison found a change that should long have come through a watch."""

    def expect(self, existing: Versions) -> None:
        self._unseen = set(existing)

    @property
    def is_ready(self) -> bool:
        """Whether all that existed at the start has been seen, so that no child is mistaken for a missing one."""
        return not self._unseen

    def resources(self, kind: str) -> list[Object]:
        with self._lock:
            return [obj for obj in self._resources.values() if obj["kind"] == kind]

    def with_children(self, uid: str) -> tuple[Object, list[Object]] | None:
        """A resource and its children. An object in another namespace cannot make itself a child."""
        with self._lock:
            if (resource := self._resources.get(uid)) is None:
                return None
            texts = [self._entries[each].text for each in self._related[uid] if each != uid]
        namespace = resource["metadata"].get("namespace")
        children = map(json.loads, texts)
        return resource, [obj for obj in children if not namespace or obj["metadata"].get("namespace") == namespace]

    def put(self, obj: Object) -> set[str]:
        """An object as a watch shows it, which may be older than what `refresh` was given."""
        uid, slim = obj["metadata"]["uid"], _slim(obj)
        entry = _Entry(version(obj), _concerns(obj), json.dumps(slim, separators=(",", ":")))
        with self._lock:
            if (known := self._entries.get(uid)) and known.version > entry.version:
                return set(known.concerns)
            concerned = self._forget(uid)
            self._entries[uid] = entry
            for each in entry.concerns:
                self._related[each].add(uid)
            if obj["kind"] in RESOURCE_KINDS:
                self._resources[uid] = slim
            self._unseen.discard(uid)
            return concerned | set(entry.concerns)

    def refresh(self, obj: Object) -> None:
        """The answer to a write, so that the next reconcile sees it. It never brings a deleted object back."""
        with self._lock:
            if obj["metadata"]["uid"] in self._entries:
                self.put(obj)

    def remove(self, uid: str) -> set[str]:
        with self._lock:
            self._unseen.discard(uid)
            return self._forget(uid)

    def uids(self) -> set[str]:
        """Of all that is known or awaited."""
        with self._lock:
            return self._entries.keys() | self._unseen

    def compare(self, before: set[str], listed: Versions, now: float) -> set[str]:
        """Drop what was deleted while a watch was broken. `before` is `uids()` from before the list was asked for."""
        with self._lock:
            still = {uid: each for uid, each in self._behind.items() if uid in listed and self._lacks(uid, each[0])}
            self._behind = {uid: (wanted, now) for uid, wanted in listed.items() if self._lacks(uid, wanted)} | still
            self.is_stalled = any(now - since > STALL_SECONDS for _, since in still.values())
            return {each for uid in before - listed.keys() for each in self.remove(uid)}

    def _lacks(self, uid: str, wanted: int) -> bool:
        return uid not in self._entries or self._entries[uid].version < wanted

    def _forget(self, uid: str) -> set[str]:
        self._resources.pop(uid, None)
        entry = self._entries.pop(uid, None)
        concerned = set(entry.concerns if entry else ())
        for each in concerned:
            self._related[each].discard(uid)
            if not self._related[each]:
                del self._related[each]
        return concerned
