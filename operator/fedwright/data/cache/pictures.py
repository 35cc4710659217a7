"""Decoding a site's images in parallel, into the cache."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL
import xxhash
from numpy.typing import NDArray

from fedwright import __version__
from fedwright.api.images import DECODING, Canvas
from fedwright.api.resources.sites import Slices
from fedwright.data.cache import old_digests
from fedwright.data.cache.store import Cache
from fedwright.data.duplicates import SIGNATURE_BYTES, signature
from fedwright.data.readers.decode import fit
from fedwright.data.readers.formats import frames_in, opened
from fedwright.data.readers.frame import Frame, NotAScan, Unreadable
from fedwright.data.readers.geometry import Geometry
from fedwright.data.readers.resize import Pyramid
from fedwright.data.splits.assignments import locked
from fedwright.data.synthetic import Scan

FACTS = np.dtype(
    [
        ("digest", "S32"),
        ("shape", "<i4", 3),
        ("signature", "u1", SIGNATURE_BYTES),
        ("histogram", "<f4", 256),
        ("aspect", "<f4"),
        ("decoding", "<i4"),
        ("ct_window", "<f4", 2),
    ]
)
"""Of the upright image at its full size. `shape` is its width, height and EXIF orientation. The digest and the
signature are taken without the spec's window, so that all experiments know a picture by the same ones."""
_BATCH_FILES, _BATCH_BYTES = 8, 2**22
_SETTLED_NS = 2 * 10**9

Item = str | Scan
"""A file's path, or a scan to generate."""


class Source(NamedTuple):
    """What one item gave."""

    rows: range
    patient: str = ""
    problem: str | None = None
    is_scan: bool = True
    """False if the problem is that the file holds something else, such as a report."""


@dataclass(frozen=True)
class Pictures:
    pixels: NDArray[Any]
    facts: NDArray[Any]
    sources: list[Source]
    former: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By a picture's digest, the other digests that an earlier decoding gave it."""

    def geometries(self, rows: Sequence[int], canvas: Canvas) -> list[Geometry]:
        shapes, aspects = (self.facts[name][rows].tolist() for name in ("shape", "aspect"))
        layouts = [(*shape, aspect) for shape, aspect in zip(shapes, aspects, strict=True)]
        distinct = {layout: Geometry(canvas, *layout) for layout in set(layouts)}
        return [distinct[layout] for layout in layouts]


class _Read(NamedTuple):
    key: str = ""
    patient: str = ""
    parts: list[bytes] | None = None
    problem: str | None = None
    is_scan: bool = True


def decode_all(
    items: Sequence[Item], canvas: Canvas, slices: Slices | None, state: Path, threads: int, *, only: bool = False
) -> Pictures:
    """Decode the items whose content is not yet in the cache, and map all of it. With `only`, nothing else stays."""
    settings = f"{__version__} {DECODING} {PIL.__version__} {FACTS} {canvas!r} {slices!r}"
    folder = state / "cache" / xxhash.xxh3_64_hexdigest(settings.encode())
    row_bytes = math.prod(canvas.shape) * np.dtype(canvas.dtype).itemsize
    old_digests.replace_old_caches(state)
    with locked(folder.parent), closing(Cache(folder, (row_bytes, FACTS.itemsize))) as cache:
        stamps = [_stamp(item) for item in items]
        keys = [cache.stamps.get(stamp, "") for stamp in stamps]
        cache.forget_damaged(keys)
        sound = {key for key in keys if key in cache.records}
        missing = [index for index, key in enumerate(keys) if key not in sound]
        if cache.make_room(sum(cache.records[key].frames for key in sound) + len(missing), len(missing)):
            missing, sound = list(range(len(items))), set()
        cache.forget_damaged(cache.records.keys() - sound if missing else ())

        def read(index: int) -> _Read:
            return _read(items[index], canvas, slices, cache.records)

        problems = {}
        for index, result in zip(missing, _in_order(read, missing, threads), strict=True):
            keys[index] = result.key
            if result.problem:
                problems[index] = result
            elif result.parts and result.key not in cache.records:
                cache.add(result.key, result.patient, result.parts)
        if only:
            cache.keep_only(set(keys))
        pixels, facts = cache.commit({stamp: key for stamp, key in zip(stamps, keys, strict=True) if stamp and key})
    sources = [
        Source(range(record.start, record.start + record.frames), record.patient)
        if (record := cache.records.get(key))
        else Source(range(0), "", problems[index].problem, problems[index].is_scan)
        for index, key in enumerate(keys)
    ]
    images, known = pixels.view(canvas.dtype).reshape(-1, *canvas.shape), facts.reshape(-1).view(FACTS)
    files = {key: source.rows for key, source in zip(keys, sources, strict=True) if source.rows}
    return Pictures(images, known, sources, old_digests.digests(state, files, known))


def inspect_all(items: Sequence[Item], slices: Slices | None, threads: int) -> Pictures:
    """The items' facts, without their pixels. Nothing is stored."""
    canvas, facts, sources = Canvas(size=32, channels=1, fit="stretch"), bytearray(), []
    for each in _in_order(lambda index: _read(items[index], canvas, slices, ()), [*range(len(items))], threads):
        start = len(facts) // FACTS.itemsize
        facts += each.parts[1] if each.parts else b""
        sources.append(Source(range(start, len(facts) // FACTS.itemsize), each.patient, each.problem, each.is_scan))
    return Pictures(np.empty(0, np.uint8), np.frombuffer(facts, FACTS), sources)


def _stamp(item: Item) -> str:
    """Changes whenever the item's content does. Empty for a file so new that its clock could hide a change."""
    if isinstance(item, Scan):
        return repr(item)
    try:
        status = os.stat(item)  # noqa: PTH116 - a Path per file costs as much as the call
    except OSError:
        return ""
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
        return ""
    identity = f"{item!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return xxhash.xxh3_128_hexdigest(identity.encode())


def _read(item: Item, canvas: Canvas, slices: Slices | None, cached: Container[str]) -> _Read:
    if isinstance(item, Scan):
        return _rows(repr(item), [Frame(item.draw())], canvas)
    try:
        with opened(item) as file:
            content = xxhash.xxh3_128()
            while block := file.read(2**20):
                content.update(block)
            if (key := content.hexdigest()) in cached:
                return _Read(key)
            file.seek(0)
            return _rows(key, frames_in(file, slices, canvas.window), canvas)
    except Unreadable as error:
        return _Read(problem=str(error), is_scan=not isinstance(error, NotAScan))


def _rows(key: str, frames: Iterable[Frame], canvas: Canvas) -> _Read:
    pixels, facts, patient = [], [], ""
    for frame in frames:
        image, patient = frame.unwindowed or frame.image, frame.patient or ""
        grey = image if image.mode == "L" else image.convert("L")
        content = grey.tobytes()
        if grey is not image and (colour := image.tobytes()) != grey.convert("RGB").tobytes():
            content = colour  # a grey picture is the same picture when it is saved as RGB
        digest = xxhash.xxh3_128_hexdigest(content, image.width << 32 | image.height)
        shown = frame.image if frame.unwindowed else grey
        histogram = np.array(shown.histogram(), np.float32) / (image.width * image.height)
        pyramid = Pyramid(grey)
        decoded, shape = fit(frame, canvas, pyramid), (*image.size, frame.orientation)
        row = (digest, shape, signature(pyramid), histogram, frame.aspect, decoded.decoding, frame.ct_window)
        facts.append(np.array(row, FACTS).tobytes())
        pixels.append(decoded.pixels.tobytes())
    return _Read(key, patient, [b"".join(pixels), b"".join(facts)])


def _in_order(read: Callable[[int], _Read], indices: list[int], threads: int) -> Iterator[_Read]:
    """Like a pool's `map`, but only a few batches ahead of its consumer, so that memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[_Read]]] = deque()
        start, size, largest = 0, 1, 1
        while start < len(indices):
            pending.append(pool.submit(list, map(read, indices[start : start + size])))
            start += size
            if len(pending) > 2 * threads:
                batch = pending.popleft().result()
                largest = max([largest, *(len(result.parts[0]) for result in batch if result.parts)])
                size = min(_BATCH_FILES, max(1, _BATCH_BYTES // largest))  # volumes go one at a time
                yield from batch
        while pending:
            yield from pending.popleft().result()
