"""kopf's part: it watches experiments and their children, and every change queues a reconcile.

Only indexes and event handlers are used. kopf's timers and change handlers would add a finalizer and annotations.
"""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import kopf

from fedwright.api.base import API_VERSION
from fedwright.api.experiment import KIND
from fedwright.controller.authority import load_authority
from fedwright.controller.config import Config
from fedwright.controller.kube import ApiError, Kube
from fedwright.controller.objects import MANAGED_BY, MANAGER, UID, Object, dig, endpoint
from fedwright.controller.reconcile import Reconciler
from fedwright.controller.workqueue import WorkQueue

Key = tuple[str, str]
"""An experiment's namespace and UID."""

_WORKERS = 8
_HEALTH_PORT = 8080
_SWEEP_SECONDS = 120
_CHILDREN = {"Deployment": "apps/v1", "Job": "batch/v1", "Pod": "v1", "Secret": "v1", "Service": "v1"}
_WATCHED = {KIND: API_VERSION, **_CHILDREN}
_OURS = f"{MANAGED_BY}={MANAGER}"

_log = logging.getLogger(__name__)


def _resource(kind: str) -> tuple[str, str, str]:
    group, _, version = _WATCHED[kind].rpartition("/")
    return group, version, f"{kind.lower()}s"


def _keys(body: kopf.Body) -> set[Key]:
    """The experiments that an object concerns. A child names its own twice, in case either is edited."""
    if body["kind"] == KIND:
        uids = [body["metadata"]["uid"]]
    else:
        owners = dig(body, "metadata", "ownerReferences") or []
        uids = [dig(body, "metadata", "labels", UID), *(owner["uid"] for owner in owners if owner["kind"] == KIND)]
    return {(body["metadata"]["namespace"], uid) for uid in uids if uid}


def _slim(body: kopf.Body) -> Object:
    """What reconciling reads, so that thousands of objects stay small and no private key stays in memory."""
    obj = {key: value for key, value in body.items() if key != "data"}
    obj["metadata"] = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if obj["kind"] in ("Pod", "Job"):
        obj["spec"] = {key: value for key, value in obj["spec"].items() if not isinstance(value, dict | list)}
    return obj


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need to list namespaces and CRDs
    # Without these, a dead connection stalls a watch silently.
    settings.watching.server_timeout = 240
    settings.watching.client_timeout = 270
    settings.watching.connect_timeout = 20
    for kind in _CHILDREN:
        settings.watching.label_selectors[_resource(kind)] = _OURS
    return settings


class Operator:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._kube = Kube(_WORKERS)
        # kopf would idle without a word if the CRD were missing; this fails instead, and the pod is restarted.
        self._existing()
        self._authority = load_authority(self._kube, config)
        self._threads = ThreadPoolExecutor(_WORKERS)
        self._queue = WorkQueue(self._reconcile)
        self._reconcilers: dict[Key, Reconciler] = {}
        self._known: kopf.Index[Key, Object] | None = None
        self._vanished: set[str] = set()

    async def run(self, pod_ip: str) -> None:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for resource in map(_resource, _WATCHED):
            kopf.index(*resource, id="known", registry=registry)(self._index)
            kopf.on.event(*resource, id=resource[-1], registry=registry)(self._changed)
        workers = [asyncio.create_task(self._queue.serve()) for _ in range(_WORKERS)]
        workers.append(asyncio.create_task(self._sweep()))
        namespace = self._config.watch_namespace
        try:
            await kopf.operator(
                registry=registry,
                settings=_settings(),
                standalone=True,
                clusterwide=not namespace,
                namespaces=[namespace] if namespace else [],
                liveness_endpoint=f"http://{endpoint(pod_ip, _HEALTH_PORT)}/healthz",
            )
        finally:
            for worker in workers:
                worker.cancel()

    async def _login(self, **arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_with_service_account(**arguments)

    async def _index(self, body: kopf.Body, **_: Any) -> dict[Key, Object]:
        return dict.fromkeys(_keys(body), _slim(body))

    async def _changed(self, body: kopf.Body, **arguments: Any) -> None:
        """kopf calls this only once every kind has been listed, so no child is mistaken for a missing one."""
        self._known = arguments["known"]
        self._vanished.discard(body["metadata"]["uid"])
        for key in _keys(body):
            self._queue.add(key)

    def _existing(self) -> set[str]:
        namespace = self._config.watch_namespace
        labels = {kind: _OURS if kind in _CHILDREN else "" for kind in _WATCHED}
        return {uid for kind, api in _WATCHED.items() for uid in self._kube.uids(api, kind, namespace, labels[kind])}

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
        experiment = next((obj for obj in objects if obj["kind"] == KIND), None)
        if experiment is None:
            self._reconcilers.pop(key, None)
            return None
        if key not in self._reconcilers:
            self._reconcilers[key] = Reconciler(self._kube, self._config, self._authority, experiment)
        children = [obj for obj in objects if obj is not experiment]
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, self._reconcilers[key], experiment, children)
        except ApiError as error:
            if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):  # the watch is about to say why
                return 1.0
            raise
