"""Pictures of more than 8 bits in formats other than DICOM."""

from functools import cached_property
from typing import BinaryIO

import numpy as np
from PIL import Image, TiffImagePlugin

from fedwright.api.resources.task import Window
from fedwright.data.readers.frame import Frame, Unreadable
from fedwright.data.readers.scale import Scale, Values, mapped, sample, scale_of

_BITS, _PHOTOMETRIC, _PLANAR, _SAMPLE_FORMAT = 258, 262, 284, 339
_JPEG_2000_SIZE_MARKER, _JPEG_2000_DEPTH = b"\xff\x4f\xff\x51", 42


def is_deep(image: Image.Image, file: BinaryIO) -> bool:
    """Of a picture that is not yet loaded. pillow gives colour in 8 bits, whatever the file holds."""
    if image.mode.startswith(("I", "F")):
        return True
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(max(image.tag_v2.get(_BITS, [1])) > 8)
    if image.format == "JPEG2000":
        file.seek(0)
        head = file.read(2**16)
        start = head.find(_JPEG_2000_SIZE_MARKER)
        return start >= 0 and head[start + _JPEG_2000_DEPTH] % 128 + 1 > 8
    tile = getattr(image, "tile", None) if image.format in ("PNG", "PPM") else None
    if tile and image.format == "PPM":
        return bool(tile[0].codec_name == "ppm" and tile[0].args[-1] > 255)
    return bool(tile and ";16" in tile[0].args)


class DeepPages:
    """The pages of one file, on one scale."""

    def __init__(self, image: Image.Image, file: BinaryIO, pages: list[int]) -> None:
        self._image, self._file, self._pages = image, file, pages
        self._tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
        self._inverted = self._tags.get(_PHOTOMETRIC) == 0
        self.by_pillow = image.mode.startswith(("I", "F"))
        self._last: tuple[int, Values] | None = None

    def frame(self, page: int, window: Window | None) -> Frame:
        values, opacity = _without_alpha(self._values(page))
        greys = mapped(values, self._scale.greys)
        high_byte = self._image.format in ("PNG", "TIFF") and self._scale == Scale(0, 256)  # as pillow reads colour
        as_before = self._scale.is_plain(values) if self.by_pillow else high_byte
        if opacity is not None:
            greys, as_before = np.rint(greys * opacity).astype(np.uint8), as_before and opacity.min() == 1
        image = Image.fromarray(greys)
        if window is None or values.ndim == 3:
            return Frame(image, decoding=1 if as_before else 2)
        from fedwright.data.readers.greyscale import as_greys, windowed

        shown = mapped(values, lambda each: as_greys(windowed(each, window, "LINEAR_EXACT")))
        return Frame(Image.fromarray(255 - shown if self._inverted else shown), decoding=2, unwindowed=image)

    @cached_property
    def _scale(self) -> Scale:
        samples = [sample(_without_alpha(self._values(page))[0], len(self._pages)) for page in self._pages]
        is_colour = _without_alpha(self._values(self._pages[-1]))[0].ndim == 3
        return scale_of(samples, channels=3 if is_colour else 1, inverted=self._inverted)

    def _values(self, page: int) -> Values:
        if self._last is None or self._last[0] != page:
            self._image.seek(page)
            self._last = page, self._grey() if self.by_pillow else self._colour(page)
        return self._last[1]

    def _grey(self) -> Values:
        values = np.asarray(self._image)
        unsigned = values.dtype == np.int32 and self._tags and self._tags.get(_SAMPLE_FORMAT, (1,))[0] == 1
        return values.view(np.uint32) if unsigned else values

    def _colour(self, page: int) -> Values:
        import imagecodecs

        if self._image.mode == "CMYK":
            raise Unreadable("it is CMYK of more than 8 bits, which is not supported")
        self._file.seek(0)
        data = self._file.read()
        if self._image.format == "TIFF":
            values = np.asarray(imagecodecs.tiff_decode(data, index=page))
            values = np.moveaxis(values, 0, -1) if self._tags.get(_PLANAR) == 2 else values
            return values if self._image.mode == "RGBA" else values[..., :3]
        if self._image.format == "PPM":
            shape = (self._image.height, self._image.width, 3)
            return np.frombuffer(data, ">u2", np.prod(shape), self._image.tile[0].offset).reshape(shape)  # type: ignore[attr-defined]
        return np.asarray((imagecodecs.png_decode if self._image.format == "PNG" else imagecodecs.jpeg2k_decode)(data))


def _without_alpha(values: Values) -> tuple[Values, Values | None]:
    """The grey or the colours, and the opacity from 0 to 1 if there is one."""
    if values.ndim == 2 or values.shape[2] == 3:
        return values, None
    opacity = values[..., -1:] / max(1, values[..., -1].max())
    return (values[..., 0], opacity[..., 0]) if values.shape[2] == 2 else (values[..., :3], opacity)
