"""DICOM's greyscale pipeline (PS3.4, N.2): stored values to physical ones, to a window, to brightness."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_windowing

from fedwright.api.resources.task import Window
from fedwright.data.readers.scale import Scale, Values, extremes, mapped, sample

CT_GREYS = {-1000: 0, -160: 48, 240: 208, 1500: 255}
"""By Hounsfield units: the soft tissue window, 40 ± 200, with lung below it and bone above it at less contrast."""
PET_GREYS = {0: 0, 1: 80, 5: 192, 20: 255}
"""By standardised uptake value (SUV)."""
_PER_SUV = {"GML": 1, "BQML": 4000}
"""For activity, that of a usual dose in an adult of usual weight."""
_DEPTHS = (8, 10, 12, 14, 16)


def numbers(dataset: Dataset, name: str) -> list[float]:
    value = dataset.get(name)
    return [
        float(each) for each in (value if isinstance(value, MultiValue | list) else [value]) if each not in (None, "")
    ]


def settings(dataset: Dataset, index: int, sequence: str) -> Dataset:
    """Where a frame's settings are: enhanced multi-frame files keep them per frame, or shared by all frames."""
    for name, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        groups = dataset.get(name) or []
        if item < len(groups) and groups[item].get(sequence):
            found: Dataset = groups[item].get(sequence)[0]
            return found
    return dataset


def windowed(values: Values, window: Window, function: str = "LINEAR") -> Values:
    """From 0 to 1 (PS3.3, C.11.2.1.2). LINEAR is made for whole numbers, and is undefined for narrower windows."""
    if function not in ("SIGMOID", "LINEAR_EXACT"):
        function = "LINEAR" if window.width > 1 else "LINEAR_EXACT"
    voi = Dataset()
    voi.PhotometricInterpretation, voi.BitsStored, voi.PixelRepresentation = "MONOCHROME2", 1, 0
    voi.WindowCenter, voi.WindowWidth, voi.VOILUTFunction = window.center, window.width, function
    return apply_windowing(values, voi)


def as_greys(shares: Values) -> NDArray[np.uint8]:
    return np.asarray(np.rint(np.nan_to_num(shares).clip(0, 1) * 255), np.uint8)


class LookUpTable:
    """A look-up table. pydicom's fails on entries of 12 bits or of one byte, and wraps around long 8-bit tables."""

    def __init__(self, item: Dataset, dataset: Dataset, signed: bool) -> None:
        length, first, self.declared_bits = map(int, item.LUTDescriptor)
        length, data = length % 2**16 or 2**16, item.LUTData
        if isinstance(data, bytes):
            order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
            data = np.frombuffer(data, f"{order}u2")
        entries = np.atleast_1d(data).astype("<u2")
        if self.declared_bits == 8 and len(entries) == (length + 1) // 2:
            entries = entries.view(np.uint8)
        if len(entries) < length:
            raise ValueError("a look-up table has fewer entries than it declares")
        self._entries = entries[:length]
        self._first = first - 2**16 if signed and first >= 2**15 else first
        # Many tables declare 16 bits and hold fewer.
        self.bits = min(bits for bits in (self.declared_bits, *_DEPTHS) if int(self._entries.max()) < 2**bits)

    def __len__(self) -> int:
        return len(self._entries)

    def values(self, inputs: Values) -> Values:
        places = np.rint(np.nan_to_num(inputs.astype(np.float64) - self._first)).clip(0, len(self) - 1)
        return np.asarray(self._entries[places.astype(np.intp)], np.float64)

    def shares(self, inputs: Values) -> Values:
        return np.asarray(self.values(inputs) / (2**self.bits - 1))


class Pipeline:
    """The steps for one frame."""

    def __init__(self, dataset: Dataset, index: int) -> None:
        self._dataset, self._bits = dataset, int(dataset.get("BitsStored") or dataset.BitsAllocated)
        self._signed = bool(dataset.get("PixelRepresentation"))
        self._modality = settings(dataset, index, "PixelValueTransformationSequence")
        self._voi = settings(dataset, index, "FrameVOILUTSequence")
        self._slope = next(iter(numbers(self._modality, "RescaleSlope")), 0) or 1
        self._intercept = next(iter(numbers(self._modality, "RescaleIntercept")), 0)
        self._modality_table = self._table(self._modality, "ModalityLUTSequence", self._signed)
        self._rescaled = bool(self._modality_table) or (self._slope, self._intercept) != (1, 0)
        centres, widths = numbers(self._voi, "WindowCenter"), numbers(self._voi, "WindowWidth")
        pairs = zip(centres, widths, strict=False)
        self.window = next(
            (Window.model_construct(center=centre, width=width) for centre, width in pairs if width > 0), None
        )
        signed = not self._modality_table and (self._signed or self._intercept < 0 or self._slope < 0)
        self._voi_table = None if self.window else self._table(self._voi, "VOILUTSequence", signed)
        self._presentation_table = self._table(dataset, "PresentationLUTSequence", False)
        self._white_is_zero = dataset.PhotometricInterpretation == "MONOCHROME1"
        shape = dataset.get("PresentationLUTShape")
        self.inverted = shape == "INVERSE" if shape in ("INVERSE", "IDENTITY") else self._white_is_zero

    def _table(self, holder: Dataset, name: str, signed: bool) -> LookUpTable | None:
        return LookUpTable(holder.get(name)[0], self._dataset, signed) if holder.get(name) else None

    @property
    def is_display(self) -> bool:
        """Whether the stored values are greys already, as in a screen capture, and so measure nothing."""
        return self._bits <= 8 and not self._rescaled and not self._signed

    @cached_property
    def is_ct(self) -> bool:
        """Whether the physical values are Hounsfield units."""
        unit = self._modality.get("RescaleType")
        if self._modality_table:
            unit = self._modality.ModalityLUTSequence[0].get("ModalityLUTType")
        sop = getattr(self._dataset.get("SOPClassUID"), "name", "")
        ct = self._dataset.get("Modality") == "CT" or "CT Image" in sop
        declared = self._signed or self._rescaled or ("RescaleIntercept" in self._modality and self._bits > 8)
        return unit == "HU" or (ct and unit in (None, "", "US") and declared)

    @cached_property
    def _fixed_greys(self) -> dict[int, int] | None:
        """Where values have a physical unit, equal ones look the same in every file."""
        if unit := _PER_SUV.get(str(self._dataset.get("Units"))):
            return {suv * unit: grey for suv, grey in PET_GREYS.items()}
        return CT_GREYS if self.is_ct else None

    @property
    def needs_scale(self) -> bool:
        return not (self._has_steps or self.is_display)

    @property
    def _has_steps(self) -> bool:
        return bool(self.window or self._voi_table or self._fixed_greys or self._presentation_table)

    @property
    def capacity(self) -> float:
        return 2.0**16 if self._modality_table else 2.0**self._bits * abs(self._slope)

    def physical(self, stored: Values) -> Values:
        if self._modality_table:
            return self._modality_table.values(stored)
        return np.asarray(stored.astype(np.float64) * self._slope + self._intercept)

    def padding(self, stored: Values) -> NDArray[np.bool_] | None:
        """The pixels that only fill the frame. A padding value amid the real ones is a mistake, and marks none."""
        names = ("PixelPaddingValue", "PixelPaddingRangeLimit")
        prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
        ends = [self._padding_end(value) for name in names if (value := self._dataset.get(prefix + name)) is not None]
        if not ends or not (marked := (stored >= min(ends)) & (stored <= max(ends))).any():
            return None
        low, high = extremes(np.sort(sample(stored[~marked]))) if not marked.all() else (0, 0)
        return None if low < min(ends) and max(ends) < high else marked

    def _padding_end(self, value: Any) -> float:
        value = int.from_bytes(value, "little") if isinstance(value, bytes) else value
        return float(value - 2**16 if self._signed and value >= 2**15 else value)

    def greys(self, stored: Values, scale: Scale | None, window: Window | None = None) -> NDArray[np.uint8]:
        """`scale` is the file's, if it `needs_scale`. `window` replaces the file's own."""
        if self._bits == 8 and self.is_display and not (self._has_steps or self.inverted or window):
            return stored.astype(np.uint8)
        if scale and not window:
            return mapped(stored, lambda values: scale.greys(self.physical(values)))
        return mapped(stored, lambda values: self._presented(self._of_interest(self.physical(values), window)))

    def _of_interest(self, values: Values, window: Window | None) -> Values:
        if window:
            return windowed(values, window, "LINEAR_EXACT")
        if self.window:
            return windowed(values, self.window, str(self._voi.get("VOILUTFunction")))
        if self._voi_table:
            return self._voi_table.shares(values)
        if greys := self._fixed_greys:
            return np.asarray(np.interp(values, [*greys], [*greys.values()]) / 255)
        if self._modality_table:
            return np.asarray(values / (2**self._modality_table.bits - 1))
        ends = self.physical(np.array([0, 2**self._bits - 1]) - (2 ** (self._bits - 1) if self._signed else 0))
        return np.asarray((values - ends.min()) / np.ptp(ends))

    def _presented(self, shares: Values) -> NDArray[np.uint8]:
        shares = 1 - shares if self.inverted else shares
        if table := self._presentation_table:
            shares = table.shares(shares * (len(table) - 1))
        return as_greys(shares)

    def is_first_decoding(self, stored: Values, scale: Scale | None) -> bool:
        """Whether the first version of decoding, which knew only the commonest steps, gave the same greys."""
        if self._presentation_table or self.inverted != self._white_is_zero:
            return False
        if self.window:
            return True
        if table := self._voi_table:
            return (
                self._voi is self._dataset
                and table.bits == table.declared_bits
                and (table.bits > 8 or len(table) <= 256)
            )
        if self._fixed_greys or self._rescaled:
            return False
        return scale.is_plain(stored) if scale else self._bits == 8
