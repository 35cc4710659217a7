"""kopf's part: it watches resources and their children, and every change queues a reconcile.

Only event handlers are used. kopf's timers and change handlers would add a finalizer and annotations, and its indexes
hold every object whole until the last kind has been listed.
"""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import kopf
from prometheus_client import REGISTRY

from fedwright.api.base import API_VERSION
from fedwright.api.resources.definitions import RESOURCE_KINDS
from fedwright.controller.roles import role_of
from fedwright.controller.runtime import health, metrics
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.controllers import Context, Reconcile
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import MANAGED_BY, MANAGER, Object
from fedwright.controller.runtime.resource_metrics import ResourceMetrics
from fedwright.controller.runtime.store import Store, Versions
from fedwright.controller.runtime.workqueue import WorkQueue
from fedwright.transport.kube_api import ApiError

_WORKERS = 8
_SWEEP_SECONDS = 90
_START_SECONDS = 3
"""Between sweeps until the operator is ready, which may wait for an object that was deleted as it started."""
_APIS = {"Deployment": "apps/v1", "Job": "batch/v1"} | dict.fromkeys(RESOURCE_KINDS, API_VERSION)
_OURS = f"{MANAGED_BY}={MANAGER}"

_log = logging.getLogger(__name__)


def _resource(kind: str) -> tuple[str, str, str]:
    group, _, version = _APIS.get(kind, "v1").rpartition("/")
    return group, version, f"{kind.lower()}s"


def _settings(kinds: set[str]) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True  # it would need to list namespaces and CRDs
    # Without these, a dead connection stalls a watch silently.
    settings.watching.server_timeout = 240
    settings.watching.client_timeout = 270
    settings.watching.connect_timeout = 20
    # kopf keeps an object whole while it is on a page of a list, and while its worker waits for another event.
    settings.watching.chunk_size = 50
    settings.queueing.idle_timeout = 0.01
    for kind in kinds - RESOURCE_KINDS.keys():
        settings.watching.label_selectors[_resource(kind)] = _OURS
    return settings


class Operator:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._loop = asyncio.get_running_loop()
        self._store = Store()
        self._kube = Kube(2 * _WORKERS, self._store.refresh)
        self._threads = ThreadPoolExecutor(_WORKERS)
        self._queue = WorkQueue(self._reconcile)
        self._ready = asyncio.Event()
        self._reconcilers: dict[str, Reconcile] = {}
        self._role = role_of(Context(self._kube, config, self))
        self._controllers = {controller.kind: controller for controller in self._role.controllers}
        self._kinds = {kind for each in self._role.controllers for kind in (each.kind, *each.children)}

    @property
    def is_ready(self) -> bool:
        return self._ready.is_set()

    def resources(self, kind: str) -> list[Object]:
        return self._store.resources(kind)

    def wake(self, uid: str) -> None:
        self._loop.call_soon_threadsafe(self._queue.add, uid)

    async def run(self) -> None:
        """Returns when told to stop, and raises when any part ends by itself."""
        # kopf would idle without a word if a CRD were missing; this fails instead, and the pod is restarted.
        self._store.expect(self._existing())
        self._enqueue(set())
        REGISTRY.register(ResourceMetrics(self))
        metrics.QUEUE_LENGTH.set_function(lambda: self._queue.waiting)
        metrics.WATCH_STALLED.set_function(lambda: self._store.is_stalled)
        await health.listen(lambda: self._store.is_stalled)
        watches = await self._watch()
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):  # instead of kopf's, which waits for tasks that are not its own
            self._loop.add_signal_handler(number, stop.set)
        work = [stop.wait(), self._sweep(), *(service() for service in self._role.services)]
        work += [self._queue.serve() for _ in range(_WORKERS)]
        done, _ = await asyncio.wait([*watches, *map(asyncio.ensure_future, work)], return_when=asyncio.FIRST_COMPLETED)
        if not stop.is_set():
            ended = done.pop()
            raise ended.exception() or RuntimeError(f"{ended.get_coro()} has ended")

    async def _watch(self) -> list[asyncio.Task[Any]]:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for resource in map(_resource, self._kinds):
            kopf.on.event(*resource, id=resource[-1], registry=registry)(self._changed)
        namespace = self._config.watch_namespace
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=_settings(self._kinds),
            standalone=True,
            clusterwide=not namespace,
            namespaces=[namespace] if namespace else [],
        )
        return [*tasks]

    async def _login(self, **arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_with_service_account(**arguments)

    async def _changed(self, event: kopf.RawEvent, **_: Any) -> None:
        obj: Object = dict(event["object"])
        is_gone = event["type"] == "DELETED"
        self._enqueue(self._store.remove(obj["metadata"]["uid"]) if is_gone else self._store.put(obj))

    def _enqueue(self, uids: set[str]) -> None:
        for uid in uids:
            self._queue.add(uid)
        if self._store.is_ready:
            self._ready.set()

    def _existing(self) -> Versions:
        found: Versions = {}
        for kind in self._kinds:
            namespace = (
                "" if kind in RESOURCE_KINDS and not RESOURCE_KINDS[kind].namespaced else self._config.watch_namespace
            )
            found |= self._kube.versions(
                _APIS.get(kind, "v1"), kind, namespace, "" if kind in RESOURCE_KINDS else _OURS
            )
        metrics.WATCH_CHECKED.set_to_current_time()
        return found

    async def _sweep(self) -> None:
        """kopf notices neither a watch that runs and brings nothing, nor a deletion while one was broken.

        While the API is away nothing counts as stalled, since a restart would not help.
        """
        while True:
            await asyncio.sleep(_START_SECONDS)
            if self.is_ready:
                await asyncio.sleep(_SWEEP_SECONDS - _START_SECONDS)
            before = self._store.uids()
            try:
                listed = await asyncio.to_thread(self._existing)
            except Exception as error:
                _log.warning("cannot list what exists: %s", error)
                continue
            self._enqueue(self._store.compare(before, listed, self._loop.time()))
            if self._store.is_stalled:
                _log.error("a watch has stalled, so the liveness probe fails until it recovers")

    async def _reconcile(self, uid: str) -> float | None:
        await self._ready.wait()
        found = self._store.with_children(uid)
        if found is None or (kind := found[0]["kind"]) not in self._controllers:
            self._reconcilers.pop(uid, None)
            return None
        if uid not in self._reconcilers:
            self._reconcilers[uid] = self._controllers[kind].reconciler(found[0])
        outcome = "error"
        try:
            with metrics.RECONCILE_SECONDS.labels(kind).time():
                delay = await self._loop.run_in_executor(self._threads, self._reconcilers[uid], *found)
            outcome = "done"
            return delay
        except ApiError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            outcome = "outdated"
            return 1.0  # the watch is about to say why
        finally:
            metrics.RECONCILES.labels(kind, outcome).inc()
