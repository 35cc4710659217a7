"""A queue that works on each key at most once at a time, and merges requests that arrive meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.5
_LAST_RETRY_SECONDS = 15.0

_log = logging.getLogger(__name__)


class WorkQueue(Generic[Key]):
    """`work` returns the seconds after which it wants the key again, or None. If it raises, it is retried."""

    def __init__(self, work: Callable[[Key], Awaitable[float | None]]) -> None:
        self._work = work
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._busy: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._retry_seconds: dict[Key, float] = {}

    @property
    def waiting(self) -> int:
        return len(self._wanted)

    def add(self, key: Key) -> None:
        if key not in self._wanted and key not in self._busy:
            self._queue.put_nowait(key)
        self._wanted.add(key)

    async def serve(self) -> None:
        """One worker. Run as many as may work at once."""
        while True:
            key = await self._queue.get()
            self._wanted.remove(key)
            self._busy.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay = await self._attempt(key)
            self._busy.remove(key)
            if key in self._wanted:
                self._queue.put_nowait(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def _attempt(self, key: Key) -> float | None:
        retry = self._retry_seconds.pop(key, _FIRST_RETRY_SECONDS)
        try:
            return await self._work(key)
        except Exception:
            _log.exception("%s: trying again in %g s", key, retry, extra={"uid": key})
            self._retry_seconds[key] = min(2 * retry, _LAST_RETRY_SECONDS)
            return retry
