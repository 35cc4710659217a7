"""The files to predict on, decoded in the background. It imports no torch, so decoding can start before that."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, Queue
from typing import TypeVar

from fedwright.api.images import Canvas
from fedwright.common.errors import InputError
from fedwright.common.machine import usable_cpus
from fedwright.data.discovery.folders import image_files
from fedwright.data.readers.decode import Decoded, Unreadable, read_frames

_AHEAD_BYTES = 128 << 20
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Picture = tuple[Path, Decoded | str]
"""A file, and one of its frames or the reason why it has none."""


def expand(images: list[Path]) -> list[Path]:
    """Each file as it is, and in place of a folder the images below it."""
    if images and not any(map(os.path.exists, images)):
        raise InputError(f"there is no file or folder {images[0]}; check the path")
    files = []
    for image in images:
        found = image_files(image) if os.path.isdir(image) else [image]  # noqa: PTH112 - Path's raises without access
        if not found:
            raise InputError(f"the folder {image} holds no image; check the path")
        files += found
    return files


@contextmanager
def decoding(files: list[Path], canvas: Canvas) -> Iterator[Iterator[Picture]]:
    """The files' pictures in order. Decoding starts at once, on all cores, and stays a bounded way ahead."""
    ready: Queue[Picture | BaseException | None] = Queue(_AHEAD_BYTES // (canvas.channels * canvas.size**2))
    unwanted = threading.Event()

    def produce() -> None:
        try:
            for picture in in_order(lambda path: _read(path, canvas), files, usable_cpus()):
                if unwanted.is_set():
                    return
                ready.put(picture)
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def consume() -> Iterator[Picture]:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item

    threading.Thread(target=produce, daemon=True).start()
    try:
        yield consume()
    finally:
        unwanted.set()
        with suppress(Empty):
            while True:  # the producer may be waiting for room
                ready.get_nowait()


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


def _read(path: Path, canvas: Canvas) -> list[Picture]:
    try:
        return [(path, frame) for frame in read_frames(path, canvas)]
    except Unreadable as error:
        return [(path, str(error))]
