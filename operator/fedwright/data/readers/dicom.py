"""DICOM images, as a viewer shows them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from fedwright.api.resources.sites import Slices
from fedwright.api.resources.task import Window
from fedwright.data.readers import jpeg
from fedwright.data.readers.dicom_objects import require_scan
from fedwright.data.readers.frame import Frame, Unreadable, chosen_frames, pixel_aspect
from fedwright.data.readers.greyscale import Pipeline, numbers, settings
from fedwright.data.readers.scale import Scale, Values, mapped, sample, scale_of

_PIXEL_SIZES = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "ImagePlanePixelSpacing")
_KEPT_PIXELS = 2**26
"""A file of more is decoded twice, if its scale needs all frames."""


def dicom_frames(file: BinaryIO, slices: Slices | None, window: Window | None) -> Iterator[Frame]:
    dataset = dcmread(file, force=True)
    require_scan(dataset)
    return _Scan(dataset).frames(slices, window)


def dicom_aspect(file: BinaryIO) -> float:
    return _aspect(dcmread(file, force=True, stop_before_pixels=True), 0)


def _aspect(dataset: Dataset, index: int) -> float:
    holders = [settings(dataset, index, name) for name in ("PixelMeasuresSequence", "FramePixelDataPropertiesSequence")]
    for name in (*_PIXEL_SIZES, "PixelAspectRatio"):
        for holder in (*holders, dataset):
            try:
                height, width = numbers(holder, name)
            except ValueError:
                continue
            if aspect := pixel_aspect(height, width):
                return aspect
    return 1.0


class _Scan:
    def __init__(self, dataset: Dataset) -> None:
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little = dataset.original_encoding
            explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
        self._dataset, self._count = dataset, int(dataset.get("NumberOfFrames") or 1)
        self._bits = int(dataset.get("BitsStored") or dataset.BitsAllocated)
        self._syntax = dataset.file_meta.TransferSyntaxUID
        # Old files may keep their values in the high bits of each sample.
        top = int(dataset.get("HighBit") or 0) + 1
        self._shift = (
            top - self._bits if self._bits < top <= dataset.BitsAllocated and not self._syntax.is_compressed else 0
        )
        self._kept: dict[int, Values] = {}

    def frames(self, slices: Slices | None, window: Window | None) -> Iterator[Frame]:
        dataset = self._dataset
        kind, patient = dataset.PhotometricInterpretation, str(dataset.get("PatientID") or "")
        for index, stored in self._stored(chosen_frames(dataset.Columns, dataset.Rows, self._count, slices)):
            if kind == "PALETTE COLOR":
                frame = self._palette(stored)
            elif stored.ndim == 2 and kind in ("MONOCHROME1", "MONOCHROME2"):
                frame = self._grey(stored, self._pipeline(index), window)
            elif stored.ndim == 3 and kind in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"):
                frame = self._colour(stored)
            else:
                raise Unreadable(f"its colours are coded as {kind}, which is not supported")
            yield replace(
                frame,
                number=index + 1 if self._count > 1 else None,
                patient=patient,
                aspect=_aspect(dataset, index),
                decoding=2 if self._shift or self._syntax in jpeg.LOSSY else frame.decoding,  # decoders round apart
            )

    def _stored(self, indices: Iterable[int]) -> Iterator[tuple[int, Values]]:
        plugin, bits = jpeg.plugin_for(self._syntax, self._bits), self._bits + self._shift
        for index in indices:
            if (stored := self._kept.get(index)) is None:
                stored = next(iter_pixels(self._dataset, indices=[index], decoding_plugin=plugin, bits_stored=bits))
                stored = stored >> self._shift if self._shift else stored
                if self._count * stored.size <= _KEPT_PIXELS:
                    self._kept[index] = stored
            yield index, stored

    def _pipeline(self, index: int) -> Pipeline:
        return Pipeline(self._dataset, index) if "PerFrameFunctionalGroupsSequence" in self._dataset else self._shared

    @cached_property
    def _shared(self) -> Pipeline:
        return Pipeline(self._dataset, 0)

    @cached_property
    def _grey_scale(self) -> Scale:
        """From all frames, so that it does not depend on which are chosen."""
        samples = []
        for index, stored in self._stored(range(self._count)):
            pipeline = self._pipeline(index)
            padding = pipeline.padding(stored)
            samples.append(pipeline.physical(sample(stored if padding is None else stored[~padding], self._count)))
        return scale_of(samples, inverted=self._shared.inverted, capacity=self._shared.capacity)

    @cached_property
    def _colour_scale(self) -> Scale:
        if self._bits <= 8:
            return Scale(0, (2**self._bits - 1) / 255)
        samples = (sample(stored, self._count) for _, stored in self._stored(range(self._count)))
        return scale_of(samples, channels=3, capacity=2**self._bits)

    def _grey(self, stored: Values, pipeline: Pipeline, window: Window | None) -> Frame:
        scale = self._grey_scale if pipeline.needs_scale else None
        versions = [pipeline.greys(stored, scale)]
        if window and not pipeline.is_display:
            versions.append(pipeline.greys(stored, scale, window))
        as_before = pipeline.is_first_decoding(stored, scale)
        if (padding := pipeline.padding(stored)) is not None:
            as_before = as_before and not versions[0][padding].any()
            for greys in versions:
                greys[padding] = 0
        images = [*map(Image.fromarray, versions)]
        frame = Frame(images[-1], decoding=1 if as_before else 2, unwindowed=images[0] if images[1:] else None)
        if pipeline.is_ct and pipeline.window and not window:
            return replace(frame, ct_window=(pipeline.window.center, pipeline.window.width))
        return frame

    def _colour(self, stored: Values) -> Frame:
        if self._bits == 8 and stored.dtype == np.uint8:
            return Frame(Image.fromarray(stored))
        return Frame(Image.fromarray(mapped(stored, self._colour_scale.greys)), decoding=1 if self._bits == 8 else 2)

    def _palette(self, stored: Values) -> Frame:
        """The whole palette decides its depth, not the colours that a picture happens to use."""
        length, first, _ = map(int, self._dataset.RedPaletteColorLookupTableDescriptor)
        length = length or 2**16
        palette = apply_color_lut(np.arange(first, first + length), self._dataset)[:, :3]
        if palette.itemsize == 1 and length > 256:
            raise Unreadable("its palette has more than 256 colours of 8 bits, which is not supported")
        scale = Scale(0, next(step for step in (1, 4, 16, 64, 256) if int(palette.max()) < 256 * step))
        places = (stored.astype(np.int64) - first).clip(0, length - 1)
        as_before = scale.is_plain(palette[np.unique(places)])
        return Frame(Image.fromarray(scale.greys(palette)[places]), decoding=1 if as_before else 2)
