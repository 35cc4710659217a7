"""DICOM images, as a viewer shows them: rescaled, windowed, and with white as bright."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from pydicom.pixels.utils import iter_pixels
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from fedwright.api.sites import Slices
from fedwright.data.frame import Frame, Unreadable, as_image, brightness, chosen_frames


def dicom_frames(file: BinaryIO, slices: Slices | None) -> Iterator[Frame]:
    dataset = dcmread(file, force=True)
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("it is a DICOM file without an image, or it is cut short")
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        explicit = ExplicitVRLittleEndian if little else ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else explicit
    count = int(dataset.get("NumberOfFrames") or 1)
    indices = chosen_frames(dataset.Columns, dataset.Rows, count, slices)
    patient = str(dataset.get("PatientID") or "")
    for index, stored in zip(indices, iter_pixels(dataset, indices=indices), strict=True):
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            shares = brightness(apply_color_lut(stored, dataset)[..., :3])
        elif stored.ndim == 3:
            shares = stored.astype(np.float32) / np.float32(2**dataset.BitsStored - 1)
        else:
            shares = _grey(stored, dataset, index)
        yield Frame(as_image(shares), number=index + 1 if count > 1 else None, patient=patient)


def _grey(stored: NDArray[Any], dataset: Dataset, index: int) -> NDArray[Any]:
    rescale = _settings(dataset, index, "PixelValueTransformationSequence")
    slope = _number(rescale, "RescaleSlope") or 1.0
    if has_table := bool(rescale.get("ModalityLUTSequence")):
        values = apply_modality_lut(stored, rescale)
    else:
        values = stored.astype(np.float32) * slope + (_number(rescale, "RescaleIntercept") or 0.0)
    shares = _windowed(values, _settings(dataset, index, "FrameVOILUTSequence"), dataset)
    if shares is None:
        if has_table:
            shares = brightness(values)
        elif values.min() >= 0 and 127 < values.max() <= 255:  # the rescale restores 8-bit values
            shares = values / 255
        else:  # without a window, a linear rescale changes nothing but the direction
            shares = brightness(stored) if slope > 0 else 1 - brightness(stored)
    return 1 - shares if dataset.PhotometricInterpretation == "MONOCHROME1" else shares


def _windowed(values: NDArray[Any], voi: Dataset, dataset: Dataset) -> NDArray[Any] | None:
    """Values from 0 to 1 by the first window or look-up table, if there is one (DICOM PS3.3, C.11.2)."""
    centre, width = _number(voi, "WindowCenter"), _number(voi, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        function = voi.get("VOILUTFunction")
        if function == "SIGMOID":
            return np.asarray(0.5 + 0.5 * np.tanh(2 * (values - centre) / width))
        if function != "LINEAR_EXACT" and width > 1:
            centre, width = centre - 0.5, width - 1
        return np.asarray((values - centre) / width + 0.5)
    if dataset.get("VOILUTSequence"):
        bits = int(dataset.VOILUTSequence[0].LUTDescriptor[2])
        return np.asarray(apply_voi(np.rint(values).astype(np.int32), dataset) / (2**bits - 1))
    return None


def _settings(dataset: Dataset, index: int, sequence: str) -> Dataset:
    """Where a frame's settings are: enhanced multi-frame files keep them per frame, or shared by all frames."""
    for name, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        groups = dataset.get(name) or []
        if item < len(groups) and groups[item].get(sequence):
            found: Dataset = groups[item].get(sequence)[0]
            return found
    return dataset


def _number(dataset: Dataset, name: str) -> float | None:
    value = dataset.get(name)
    value = value[0] if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)
