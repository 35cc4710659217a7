"""Telling scans from the other objects that a DICOM study holds."""

import re

from pydicom import Dataset
from pydicom.uid import UID

from fedwright.data.readers.frame import NotAScan, Unreadable

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_OTHER_MODALITIES = {
    "DOC": "a document",
    "KO": "a selection of key images",
    "PR": "a presentation state",
    "RTDOSE": "a radiotherapy dose",
    "RTPLAN": "a radiotherapy plan",
    "RTSTRUCT": "a set of contours",
    "SEG": "a segmentation",
    "SR": "a report",
}
_HAS_PIXELS = re.compile(r"Image Storage|Volume Storage|Map Storage")
_DERIVED = re.compile(r"Segmentation|RT Dose")
_DOSE_PAGE = re.compile(r"dose[ _]?(report|record|info|summary)|patient protocol|CT_SOM5 PROT", re.IGNORECASE)


def require_scan(dataset: Dataset) -> None:
    """Raises `NotAScan` for another kind of object, and `Unreadable` for a scan that lacks its pixels."""
    sop = UID(str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""))
    kind = _OTHER_MODALITIES.get(str(dataset.get("Modality")))
    named = f"a DICOM object of the class {sop.name.removesuffix(' Storage')}"
    if not any(name in dataset for name in _PIXELS):
        # A maker's private class says nothing, so such an object is a scan only if it describes pixels.
        is_other = not _HAS_PIXELS.search(sop.name) if sop.keyword else sop.is_private and "Rows" not in dataset
        if kind or (sop and is_other and "SOPInstanceUID" in dataset) or "DirectoryRecordSequence" in dataset:
            raise NotAScan(f"it is {kind or named}, without an image")
        raise Unreadable("it is a DICOM file without an image, or it is cut short")
    if kind or _DERIVED.search(sop.name):
        raise NotAScan(f"it is {kind or named}, not a scan")
    if _DOSE_PAGE.search(f"{dataset.get('ImageType')} {dataset.get('SeriesDescription')}"):
        raise NotAScan("it is a picture of a dose report, not a scan")
