"""From a file of any supported format to upright 8-bit images. Its content decides the format, never its name."""

import logging
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from fedwright.api.sites import Slices
from fedwright.data.frame import (
    MAX_FILE_BYTES,
    MAX_FRAMES,
    MAX_PIXELS,
    Frame,
    Unreadable,
    as_image,
    brightness,
    chosen_frames,
)

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# These libraries quote tags and file names when they warn, and either may name a patient.
_LIBRARIES = ("PIL", "pydicom", "pylibjpeg", "libjpeg", "openjpeg", "jpeg_ls")
warnings.filterwarnings("ignore", module=rf"({'|'.join(_LIBRARIES)}|fedwright\.data)(\.|$)")
for _library in _LIBRARIES:
    logging.getLogger(_library).propagate = False
    logging.getLogger(_library).addHandler(logging.NullHandler())


@contextmanager
def opened(path: str | Path) -> Iterator[BinaryIO]:
    """Open an image file. Whatever goes wrong in the block, short of running out of memory, becomes `Unreadable`."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path per file costs as much as the call
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a file")
        if not status.st_size:
            raise Unreadable("it is empty")
        if status.st_size > MAX_FILE_BYTES:
            raise Unreadable(f"it is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        with open(path, "rb") as file:  # noqa: PTH123
            yield file
    except (Unreadable, MemoryError):
        raise
    except FileNotFoundError:
        raise Unreadable("it does not exist") from None
    except UnidentifiedImageError:
        raise Unreadable("it is not a PNG, JPEG, TIFF, BMP or DICOM image, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"it has more pixels than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # decoders fail on damaged files with every kind of exception
        reason = getattr(error, "strerror", None) or f"it cannot be decoded: {error or type(error).__name__}"
        raise Unreadable(" ".join(reason.split())[:300]) from None


def is_dicom(file: BinaryIO) -> bool:
    start = file.read(132)
    file.seek(0)
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")  # old files begin with their first tag


def frames_in(file: BinaryIO, slices: Slices | None = None) -> Iterator[Frame]:
    """The frames of a file from `opened`, one at a time."""
    if is_dicom(file):
        from fedwright.data.dicom import dicom_frames

        yield from dicom_frames(file, slices)
        return
    image = Image.open(file, formats=_FORMATS)
    pages = _pages(image) if image.format == "TIFF" else [0]
    for index in chosen_frames(image.width, image.height, len(pages), slices):
        image.seek(pages[index])
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        orientation = int(orientation) if orientation in _TURNS else 1
        image.load()
        page = _eight_bits(image.copy() if len(pages) > 1 and image.mode in ("L", "RGB") else image)
        if orientation != 1 and image.format != "TIFF":  # pillow turns a TIFF as it loads it
            page = page.transpose(_TURNS[orientation])
        yield Frame(page, orientation, index + 1 if len(pages) > 1 else None)


def _pages(image: Image.Image) -> list[int]:
    """A TIFF's pages of the first one's size. Others are thumbnails."""
    size, pages = image.size, [0]
    for page in range(1, 2 * MAX_FRAMES):
        try:
            image.seek(page)
        except EOFError:
            break
        if image.size == size:
            pages.append(page)
    image.seek(0)
    return pages


def _eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        shares = brightness(np.asarray(image))
        white_is_zero = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2.get(262) == 0
        return as_image(1 - shares if white_is_zero else shares)
    if image.mode in ("L", "RGB"):
        return image
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")
