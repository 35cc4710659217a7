"""What every format's reader gives, and the limits that all of them keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedwright.api.sites import Slices

MAX_FILE_BYTES = 2**30
MAX_PIXELS = 80_000_000
MAX_FRAMES = 4096
MAX_VOLUME_PIXELS = 2**31
_DEPTHS = (8, 10, 12, 14, 16)


class Unreadable(Exception):
    """A file gives no image. The message says why."""


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    """Upright, in mode L or RGB."""
    orientation: int = 1
    """The EXIF orientation that made it upright."""
    number: int | None = None
    """Its number, from 1, in a file of several frames."""
    patient: str | None = None


def chosen_frames(width: int, height: int, count: int, slices: Slices | None) -> range:
    """The indices of the frames to decode, given what a file's header says of its size."""
    if width * height > MAX_PIXELS:
        raise Unreadable(f"it has {width}×{height} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels")
    if count > MAX_FRAMES or count * width * height > MAX_VOLUME_PIXELS:
        raise Unreadable(f"it has more than the limit of {MAX_FRAMES} frames or {MAX_VOLUME_PIXELS:,} pixels in all")
    frames = range(count)[slices.first - 1 : slices.last] if slices and count > 1 else range(count)
    if not frames:
        raise Unreadable(f"none of its {count} frames is in the range of data.slices")
    return frames


def brightness(values: NDArray[Any]) -> NDArray[np.float32]:
    """Grey values that come with no window, from 0 to 1.

    A 16-bit container often holds 10, 12 or 14 bits, so the scale is that of the smallest depth that holds the values.
    Values that fit no depth, or crowd into a corner of it, are stretched from their least to their greatest.
    """
    whole = values.dtype.kind != "f"
    shares = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0, copy=False)
    low, high = float(shares.min()), float(shares.max())
    if not whole and low >= 0 and high <= 1:
        return shares
    if values.dtype.kind == "u" and values.itemsize == 2 and not (values % 257).any():
        return shares / np.float32(65535)  # 8 bits widened to 16, however dark
    for levels in (2**depth for depth in _DEPTHS):
        start = -levels // 2 if low < 0 else 0
        if start <= low and high < start + levels:
            if 0 < high - low < levels / 4 and (levels > 256 or not whole):
                break
            return np.asarray(np.floor((shares - start) * (256 / levels)) / 255, np.float32)
    return (shares - np.float32(low)) / np.float32(high - low or 1)


def as_image(shares: NDArray[Any]) -> Image.Image:
    """The 8-bit image of values from 0 to 1."""
    return Image.fromarray(np.rint(np.clip(shares, 0, 1) * 255).astype(np.uint8))
