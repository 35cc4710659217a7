"""The grey scale of values that come with no window.

A 16-bit container often holds 8, 10, 12 or 14 bits, so white is the top of the smallest such depth that holds the
values. They are judged without their darkest and brightest few, and the scale follows them without a jump, so that no
single pixel moves it by much.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLED = 2**16
_OUTLYING_PIXELS, _OUTLYING_SHARE = 16, 0.001
_NEXT_DEPTH = 1.5
"""Values this far past one depth's top have the next depth's scale. Between the two, the scale grows smoothly."""
_WIDENED = (257, 256, 128, 16383 / 255, 64, 32, 4095 / 255, 16, 8, 1023 / 255, 4, 2, 1 / 255)
"""What 8-bit values are multiplied by to fill a deeper container."""
_FEWEST_LEVELS = 16

Values = NDArray[Any]


@dataclass(frozen=True)
class Scale:
    black: float
    step: float
    """The values to a grey level. It is negative where greater values are darker."""

    def greys(self, values: Values) -> NDArray[np.uint8]:
        levels = (values.astype(np.float64) - self.black) / self.step + 1e-6
        return np.asarray(np.nan_to_num(levels).clip(0, 255), np.uint8)

    def is_plain(self, values: Values) -> bool:
        """Whether it merely drops the low bits of whole numbers that make use of their depth."""
        levels = 256 * abs(self.step)
        if values.dtype.kind == "f" or abs(self.step) not in (1, 4, 16, 64, 256):
            return False
        low, high = int(values.min()), int(values.max())
        if self.black != (0 if self.step > 0 else levels - 1) or low < 0 or high >= levels:
            return False
        if high and values.dtype.str[1:] == "u2" and not (values % 257).any():  # 8 bits widened to 16
            return levels == 2**16
        return levels == 256 or high - low >= levels / 4


def sample(frame: Values, frames: int = 1) -> Values:
    """Evenly spread values of one of a file's `frames`."""
    stride = max(1, frame.size // max(_SAMPLED // frames, 1024))
    while math.gcd(stride, frame.size) > 1:  # or it would meet only some columns or channels
        stride += 1
    return frame.ravel()[::stride].copy()


def extremes(values: Values, channels: int = 1) -> tuple[float, float]:
    """The low and the high end of sorted values: each a mean of several, past those that may be outliers."""
    skipped = min(max(_OUTLYING_PIXELS * channels, int(len(values) * _OUTLYING_SHARE)), len(values) // 16)
    ends = slice(skipped, max(3 * skipped, 1))
    return float(values[ends].mean()), float(values[::-1][ends].mean())


def scale_of(
    samples: Iterable[Values], *, channels: int = 1, inverted: bool = False, capacity: float = math.inf
) -> Scale:
    """One scale for all frames of a file. `capacity` is the range of values that its container could hold."""
    values = np.concatenate([*samples], dtype=np.float64)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return Scale(0, 1)
    whole = np.mean(values == np.rint(values)) > 0.99
    least = 256 if whole else 0
    low, high = extremes(values, channels)
    if not inverted:
        return _upright(values, low, high, least, capacity)
    depth = 256 * (_widening(values, high - min(low, 0), capacity) or 0)
    top = max(high, (depth or _depth(high, least)) - (1 if whole else 0) + min(low, 0))
    turned = _upright(top - values, top - high, top - low, least, capacity)
    return Scale(top - turned.black, -min(turned.step, (depth or _depth(high - min(low, 0), least)) / 256))


def mapped(stored: Values, function: Callable[[Values], NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """`function` of every pixel, worked out once for each value where that is less work."""
    if stored.dtype.kind == "f" or (high := int(stored.max())) - (low := int(stored.min())) > stored.size:
        return function(stored)
    return function(np.arange(low, high + 1))[
        np.subtract(stored, low, dtype=np.int32 if stored.itemsize < 4 else np.int64)
    ]


def _upright(values: Values, low: float, high: float, least: int, capacity: float) -> Scale:
    if step := _widening(values, high - min(low, 0), capacity):
        return Scale(_signed_black(low, 256 * step) if low < 0 else 0, step)
    # Black is zero, unless that would leave most of the scale empty below the values.
    empty = min(low, max(0, 3 * max(high - low, least * 2 / 3) - low))
    black = _signed_black(low, _depth(high - low, least)) if low < 0 else low - empty
    return Scale(black, _depth(high - black, least) / 256)


def _signed_black(low: float, depth: float) -> float:
    """Signed values often start a quarter, a half or all of their range below zero. Else black is their low end."""
    gaps = (low + share * depth for share in (1 / 4, 1 / 2, 255 / 256))
    return low - max(0, *(min(gap, depth / 8 - gap) for gap in gaps))


def _depth(high: float, least: int) -> float:
    """The range that holds 0 to `high`: a power of four, or on the way to the next."""
    if high <= 0:
        return least or 1
    below = 4.0 ** math.floor(math.log(high, 4))
    return float(max(least, below * min(4, (high / below) ** math.log(4, _NEXT_DEPTH))))


def _widening(values: Values, high: float, capacity: float) -> float | None:
    """The step of an 8-bit picture that was widened. Such a picture keeps its greys, however dark it is."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < _FEWEST_LEVELS:
        return None
    offsets = levels - levels[counts.argmax()]
    for factor in _WIDENED:
        step = 2.0 ** round(math.log2(factor))
        if high < 256 * step <= capacity and (high > 255 or factor < 1):
            misses = np.abs(offsets - np.rint(offsets / factor) * factor) >= (0.99 if factor > 1 else 1e-5)
            if misses.mean() < 0.1 and (factor < 1 or np.mean(levels == np.rint(levels)) > 0.9):
                return step
    return None
