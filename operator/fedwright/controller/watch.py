"""kopf's part: it watches resources and their children, and every change queues a reconcile.

Only indexes and event handlers are used. kopf's timers and change handlers would add a finalizer and annotations.
"""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import kopf

from fedwright.api.base import API_VERSION
from fedwright.api.kinds import KINDS
from fedwright.controller.config import Config
from fedwright.controller.controllers import Context, Reconcile
from fedwright.controller.duties import duties
from fedwright.controller.kube import ApiError, Kube
from fedwright.controller.objects import MANAGED_BY, MANAGER, UID, Object, dig, endpoint
from fedwright.controller.workqueue import WorkQueue

Key = tuple[str, str]
"""A resource's namespace and UID."""

_WORKERS = 8
_HEALTH_PORT = 8080
_SWEEP_SECONDS = 120
_APIS = {"Deployment": "apps/v1", "Job": "batch/v1"} | dict.fromkeys(KINDS, API_VERSION)
_OURS = f"{MANAGED_BY}={MANAGER}"

_log = logging.getLogger(__name__)


def _resource(kind: str) -> tuple[str, str, str]:
    group, _, version = _APIS.get(kind, "v1").rpartition("/")
    return group, version, f"{kind.lower()}s"


def _keys(body: kopf.Body) -> set[Key]:
    """The resources that an object concerns. A child names its own twice, in case either is edited."""
    owners = dig(body, "metadata", "ownerReferences") or []
    own = body["metadata"]["uid"] if body["kind"] in KINDS else dig(body, "metadata", "labels", UID)
    uids = [own, *(owner["uid"] for owner in owners if owner["kind"] in KINDS)]
    return {(body["metadata"].get("namespace", ""), uid) for uid in uids if uid}


def _slim(body: kopf.Body) -> Object:
    """What reconciling reads, so that thousands of objects stay small and no private key stays in memory."""
    obj = {key: value for key, value in body.items() if key != "data"}
    obj["metadata"] = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if obj["kind"] in ("Pod", "Job"):
        obj["spec"] = {key: value for key, value in obj["spec"].items() if not isinstance(value, dict | list)}
    return obj


def _settings(kinds: set[str]) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need to list namespaces and CRDs
    # Without these, a dead connection stalls a watch silently.
    settings.watching.server_timeout = 240
    settings.watching.client_timeout = 270
    settings.watching.connect_timeout = 20
    for kind in kinds - KINDS.keys():
        settings.watching.label_selectors[_resource(kind)] = _OURS
    return settings


class Operator:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._kube = Kube(_WORKERS)
        self._threads = ThreadPoolExecutor(_WORKERS)
        self._queue = WorkQueue(self._reconcile)
        self._reconcilers: dict[Key, Reconcile] = {}
        self._known: kopf.Index[Key, Object] | None = None
        self._resources: dict[str, dict[str, Object]] = defaultdict(dict)
        self._vanished: set[str] = set()
        self._duties = duties(Context(self._kube, config, self))
        self._controllers = {controller.kind: controller for controller in self._duties.controllers}
        self._kinds = {kind for each in self._duties.controllers for kind in (each.kind, *each.children)}
        # kopf would idle without a word if a CRD were missing; this fails instead, and the pod is restarted.
        self._unseen = self._existing()

    @property
    def is_ready(self) -> bool:
        return not self._unseen

    def resources(self, kind: str) -> list[Object]:
        return [obj for uid, obj in self._resources[kind].copy().items() if uid not in self._vanished]

    def wake(self, uid: str) -> None:
        for kind in self._controllers:
            if obj := self._resources[kind].get(uid):
                self._loop.call_soon_threadsafe(self._queue.add, (obj["metadata"].get("namespace", ""), uid))

    async def run(self, pod_ip: str) -> None:
        self._loop = asyncio.get_running_loop()
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for resource in map(_resource, self._kinds):
            kopf.index(*resource, id="known", registry=registry)(self._index)
            kopf.on.event(*resource, id=resource[-1], registry=registry)(self._changed)
        namespace = self._config.watch_namespace
        watching = kopf.operator(
            registry=registry,
            settings=_settings(self._kinds),
            standalone=True,
            clusterwide=not namespace,
            namespaces=[namespace] if namespace else [],
            liveness_endpoint=f"http://{endpoint(pod_ip, _HEALTH_PORT)}/healthz",
        )
        work = [self._sweep(), *(service() for service in self._duties.services)]
        work += [*(self._queue.serve() for _ in range(_WORKERS)), watching]
        done, _ = await asyncio.wait(map(asyncio.ensure_future, work), return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _login(self, **arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_with_service_account(**arguments)

    async def _index(self, body: kopf.Body, **_: Any) -> dict[Key, Object]:
        obj = _slim(body)
        if obj["kind"] in KINDS:
            self._resources[obj["kind"]][obj["metadata"]["uid"]] = obj
        return dict.fromkeys(_keys(body), obj)

    async def _changed(self, body: kopf.Body, **arguments: Any) -> None:
        """kopf calls this only once every kind has been listed, so no child is mistaken for a missing one."""
        self._known, self._unseen = arguments["known"], set()
        self._vanished.discard(body["metadata"]["uid"])
        if arguments["type"] == "DELETED":
            self._resources[body["kind"]].pop(body["metadata"]["uid"], None)
        for key in _keys(body):
            self._queue.add(key)

    def _existing(self) -> set[str]:
        found: set[str] = set()
        for kind in self._kinds:
            namespace = "" if kind in KINDS and not KINDS[kind].namespaced else self._config.watch_namespace
            found |= self._kube.uids(_APIS.get(kind, "v1"), kind, namespace, "" if kind in KINDS else _OURS)
        return found

    async def _sweep(self) -> None:
        """kopf never learns of a deletion that happened while its watch was broken, and would index it for ever."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            known = {obj["metadata"]["uid"]: key for key, objects in (self._known or {}).items() for obj in objects}
            try:
                vanished = known.keys() - await asyncio.to_thread(self._existing)
            except Exception as error:
                _log.warning("cannot list what exists: %s", error)
                continue
            for uid in vanished - self._vanished:
                self._queue.add(known[uid])
            self._vanished = vanished

    async def _reconcile(self, key: Key) -> float | None:
        assert self._known is not None
        objects = [obj for obj in self._known.get(key, ()) if obj["metadata"]["uid"] not in self._vanished]
        resource = next((obj for obj in objects if obj["metadata"]["uid"] == key[1]), None)
        if resource is None or resource["kind"] not in self._controllers:
            self._reconcilers.pop(key, None)
            return None
        if key not in self._reconcilers:
            self._reconcilers[key] = self._controllers[resource["kind"]].reconciler(resource)
        children = [obj for obj in objects if obj is not resource]
        try:
            return await self._loop.run_in_executor(self._threads, self._reconcilers[key], resource, children)
        except ApiError as error:
            if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):  # the watch is about to say why
                return 1.0
            raise
