"""Decoding a site's images, in parallel."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from fedwright.api.images import Canvas
from fedwright.data.decode import fit
from fedwright.data.formats import Frame, Unreadable, open_frames
from fedwright.data.synthetic import Scan

FACTS = np.dtype([("digest", "S32"), ("shape", "<i4", 3), ("histogram", "<f4", 256)])


@dataclass(frozen=True, slots=True)
class Source:
    rows: range
    patient: str | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Pictures:
    pixels: NDArray[np.uint8]
    facts: NDArray[Any]
    sources: list[Source]


def decode_all(items: list[Path] | list[Scan], canvas: Canvas, state: Path, threads: int) -> Pictures:
    pixels = np.zeros((len(items), canvas.channels, canvas.size, canvas.size), np.uint8)
    facts = np.zeros(len(items), FACTS)

    def one(row: int) -> Source:
        item = items[row]
        try:
            frames: Iterable[Frame] = [Frame(item.draw())] if isinstance(item, Scan) else open_frames(item)
            for frame in frames:
                image = frame.image
                pixels[row] = fit(frame, canvas).pixels
                digest = xxhash.xxh3_128(image.tobytes(), seed=image.width).hexdigest()
                histogram = np.array(image.convert("L").histogram()) / (image.width * image.height)
                facts[row] = digest, (*image.size, frame.orientation), histogram
        except Unreadable as error:
            return Source(range(0), problem=str(error))
        return Source(range(row, row + 1))

    with ThreadPoolExecutor(threads) as pool:
        return Pictures(pixels, facts, list(pool.map(one, range(len(items)))))
