"""What every format's reader gives, and the limits that all of them keep."""

from dataclasses import dataclass

from PIL import Image

from fedwright.api.resources.sites import Slices

MAX_FILE_BYTES = 2**30
MAX_PIXELS = 80_000_000
MAX_FRAMES = 4096
MAX_VOLUME_PIXELS = 2**31
_SQUARE, _MAX_ASPECT = 0.002, 100


class Unreadable(Exception):
    """A file gives no image. The message says why."""


class NotAScan(Unreadable):
    """A sound file that holds something else, such as a report."""


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    """Upright, in mode L or RGB."""
    orientation: int = 1
    """The EXIF orientation that made it upright."""
    number: int | None = None
    """Its number, from 1, in a file of several frames."""
    patient: str | None = None
    aspect: float = 1.0
    """The height of an upright pixel over its width."""
    decoding: int = 1
    """The first version of decoding that gave these pixels."""
    unwindowed: Image.Image | None = None
    """Where the spec's window applies, the image without it, by which every experiment knows the picture."""
    ct_window: tuple[float, float] = (0, 0)
    """The centre and width of the file's own window, if a CT slice is shown through it."""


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


def pixel_aspect(height: float, width: float) -> float | None:
    """From a header's pixel size. None for a size that no pixel has, as when a program writes zero for unknown."""
    if not (width > 0 and 1 / _MAX_ASPECT <= height / width <= _MAX_ASPECT):
        return None
    return 1.0 if abs(height / width - 1) < _SQUARE else height / width
