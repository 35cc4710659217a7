"""From a file of any supported format to upright 8-bit images. Its content decides the format, never its name."""

import logging
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from fedwright.api.resources.sites import Slices
from fedwright.api.resources.task import Window
from fedwright.data.readers.deep import DeepPages, is_deep
from fedwright.data.readers.frame import (
    MAX_FILE_BYTES,
    MAX_FRAMES,
    MAX_PIXELS,
    Frame,
    Unreadable,
    chosen_frames,
    pixel_aspect,
)

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_DENSITIES = ("dpi", "aspect", "jfif_density", "resolution")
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
_LIBRARIES = ("PIL", "pydicom", "pylibjpeg", "imagecodecs", "openjpeg", "jpeg_ls")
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


def frames_in(file: BinaryIO, slices: Slices | None = None, window: Window | None = None) -> Iterator[Frame]:
    """The frames of a file from `opened`, one at a time. `window` is the spec's."""
    if is_dicom(file):
        from fedwright.data.readers.dicom import dicom_frames

        yield from dicom_frames(file, slices, window)
        return
    image = Image.open(file, formats=_FORMATS)
    pages = _pages(image) if image.format == "TIFF" else [0]
    deep = DeepPages(image, file, pages) if is_deep(image, file) else None
    for index in chosen_frames(image.width, image.height, len(pages), slices):
        image.seek(pages[index])
        orientation = _orientation(image.getexif())
        aspect, unwindowed, decoding = _aspect(image, orientation), None, 1
        if deep:
            frame = deep.frame(pages[index], window)
            page, unwindowed, decoding = frame.image, frame.unwindowed, frame.decoding
        else:
            image.load()
            page = _eight_bits(image.copy() if len(pages) > 1 and image.mode in ("L", "RGB") else image)
        # pillow turns a TIFF as it loads it.
        if orientation != 1 and (image.format != "TIFF" or (deep and not deep.by_pillow)):
            page = page.transpose(_TURNS[orientation])
            unwindowed = unwindowed and unwindowed.transpose(_TURNS[orientation])
        yield Frame(page, orientation, index + 1 if len(pages) > 1 else None, None, aspect, decoding, unwindowed)


def pixel_layout(path: Path) -> tuple[int, float]:
    """A file's EXIF orientation and its upright pixels' aspect, from its header alone. Raises `Unreadable`."""
    with opened(path) as file:
        if is_dicom(file):
            from fedwright.data.readers.dicom import dicom_aspect

            return 1, dicom_aspect(file)
        image = Image.open(file, formats=_FORMATS)
        orientation = _orientation(Image.Image.getexif(image))  # a PNG's own method decodes it
        return orientation, _aspect(image, orientation)


def _orientation(exif: Image.Exif) -> int:
    orientation = exif.get(ExifTags.Base.Orientation)
    return int(orientation) if orientation in _TURNS else 1


def _aspect(image: Image.Image, orientation: int) -> float:
    across, down = next(filter(None, map(image.info.get, _DENSITIES)), (1, 1))
    aspect = pixel_aspect(float(across), float(down)) or 1.0
    return 1 / aspect if orientation >= 5 else aspect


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
    if image.mode in ("L", "RGB"):
        return image
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")
