"""From a file of any supported format to upright 8-bit images."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps


class Unreadable(Exception):
    """A file gives no image. The message says why."""


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    """Upright, in mode L or RGB."""
    orientation: int = 1
    number: int | None = None
    patient: str | None = None


def open_frames(path: Path) -> Iterator[Frame]:
    try:
        with Image.open(path) as image:
            orientation = image.getexif().get(0x0112, 1)
            upright = ImageOps.exif_transpose(image)
    except Exception as error:
        raise Unreadable(str(error)) from None
    yield Frame(upright if upright.mode == "L" else upright.convert("RGB"), orientation)
