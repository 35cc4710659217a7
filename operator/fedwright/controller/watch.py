"""kopf's part: it watches experiments and their children, and every change queues a reconcile.

Only indexes and event handlers are used. kopf's timers and change handlers would add a finalizer and annotations.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import kopf

from fedwright.api.base import API_VERSION, GROUP, VERSION
from fedwright.api.experiment import KIND, PLURAL
from fedwright.controller.authority import load_authority
from fedwright.controller.config import Config
from fedwright.controller.kube import ApiError, Kube
from fedwright.controller.objects import MANAGED_BY, MANAGER, UID, Object, dig
from fedwright.controller.reconcile import Reconciler
from fedwright.controller.workqueue import WorkQueue

Key = tuple[str, str]
"""An experiment's namespace and UID."""

_WORKERS = 8
_HEALTH = "http://:8080/healthz"
_CHILDREN = (
    ("apps", "v1", "deployments"),
    ("batch", "v1", "jobs"),
    ("", "v1", "pods"),
    ("", "v1", "secrets"),
    ("", "v1", "services"),
)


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
    for resource in _CHILDREN:
        settings.watching.label_selectors[resource] = f"{MANAGED_BY}={MANAGER}"
    return settings


class Operator:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._kube = Kube(_WORKERS)
        # kopf would idle without a word if the CRD were missing; this fails instead, and the pod is restarted.
        self._kube.find(API_VERSION, KIND, config.watch_namespace, limit="1")
        self._authority = load_authority(self._kube, config)
        self._threads = ThreadPoolExecutor(_WORKERS)
        self._queue = WorkQueue(self._reconcile)
        self._reconcilers: dict[Key, Reconciler] = {}
        self._known: kopf.Index[Key, Object] | None = None

    async def run(self) -> None:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for resource in ((GROUP, VERSION, PLURAL), *_CHILDREN):
            kopf.index(*resource, id="known", registry=registry)(self._index)
            kopf.on.event(*resource, id=resource[-1], registry=registry)(self._changed)
        workers = [asyncio.create_task(self._queue.serve()) for _ in range(_WORKERS)]
        namespace = self._config.watch_namespace
        try:
            await kopf.operator(
                registry=registry,
                settings=_settings(),
                standalone=True,
                clusterwide=not namespace,
                namespaces=[namespace] if namespace else [],
                liveness_endpoint=_HEALTH,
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
        for key in _keys(body):
            self._queue.add(key)

    async def _reconcile(self, key: Key) -> float | None:
        assert self._known is not None
        objects = list(self._known.get(key, ()))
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
