"""Spreading a stream of work over threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_order(work: Callable[[_Item], list[_Result]], items: Iterable[_Item], threads: int) -> Iterator[_Result]:
    """Every item's results, in order. Unlike an executor's `map`, it takes items only as fast as results are taken."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[list[_Result]]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
