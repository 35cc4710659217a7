"""DICOM's greyscale pipeline, against the standard's formulas and against dcmtk."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid

from fedwright.data.readers.formats import frames_in, opened
from fedwright.data.readers.frame import NotAScan, Unreadable
from tests.support.images import load, save_dicom, scan

SCAN = scan().astype(int)
TWELVE = np.uint16(np.rint(SCAN * 4095 / 255))
FULL = {"WindowCenter": 2048, "WindowWidth": 4096}
BUNDLED = Path(pydicom.__file__).parent / "data" / "test_files"
needs_dcmtk = pytest.mark.skipif(not shutil.which("dcmj2pnm"), reason="needs dcmtk")


def item(**tags):
    made = Dataset()
    made.update(tags)
    return made


def table(entries, bits, first=0, kind="<u2"):
    made = Dataset()
    made.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    made.add_new("LUTData", "OW", np.asarray(entries).astype(kind).tobytes())
    return [made]


def frames(path):
    with opened(path) as file:
        return [*frames_in(file)]


def greys(path):
    return np.array([np.asarray(frame.image) for frame in frames(path)], int)


def dcmtk(path, tmp_path, *options):
    done = subprocess.run(["dcmj2pnm", "-O", *options, "+on", path, tmp_path / "dcmtk.png"], capture_output=True)
    return None if done.returncode else np.asarray(Image.open(tmp_path / "dcmtk.png"), int)


RAMP, FALLING = np.arange(4096), np.arange(4096)[::-1]
SAME = {
    "inverse": (4095 - TWELVE, {**FULL, "PresentationLUTShape": "INVERSE"}),
    "inverted once": (4095 - TWELVE, {**FULL, "PresentationLUTShape": "INVERSE", "photometric": "MONOCHROME1"}),
    "identity": (TWELVE, {**FULL, "PresentationLUTShape": "IDENTITY", "photometric": "MONOCHROME1"}),
    "modality table": (4095 - TWELVE, {**FULL, "ModalityLUTSequence": table(FALLING, 16)}),
    "modality table of 12 bits": (4095 - TWELVE, {"ModalityLUTSequence": table(FALLING, 12)}),
    "table": (4095 - TWELVE, {"VOILUTSequence": table(FALLING * 16, 16)}),
    "table of 8 bits": (TWELVE, {"VOILUTSequence": table(RAMP // 16, 8)}),
    "table of bytes": (TWELVE, {"VOILUTSequence": table(RAMP // 16, 8, kind="u1")}),
    "table below zero": (np.int16(TWELVE) - 2048, {"VOILUTSequence": table(RAMP, 12, -2048)}),
    "table after rescale": (
        TWELVE,
        {"VOILUTSequence": table(RAMP, 12, 100), "RescaleSlope": 1, "RescaleIntercept": 100},
    ),
    "presentation table": (4095 - TWELVE, {**FULL, "PresentationLUTSequence": table(FALLING, 12)}),
    "presentation table alone": (4095 - TWELVE, {"PresentationLUTSequence": table(FALLING, 12)}),
}


@pytest.mark.parametrize("name", SAME)
def test_every_step_shows_the_same_scan(tmp_path, name):
    stored, tags = SAME[name]
    assert np.abs(greys(save_dicom(tmp_path / "a", stored, bits=12, **tags)) - SCAN).max() <= 1


@needs_dcmtk
@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        *(SAME[name] for name in SAME if "presentation" not in name),
        (TWELVE, {"WindowCenter": 900, "WindowWidth": 700, "VOILUTFunction": "SIGMOID"}),
    ],
)
def test_dcmtk_agrees(tmp_path, stored, tags):
    """It takes a presentation table only from a presentation state, not from the image."""
    path = save_dicom(tmp_path / "a", stored, bits=12, **tags)
    options = ("+Wi", "1") if "WindowWidth" in tags else ("+Wl", "1") if "VOILUTSequence" in tags else ()
    assert np.abs(greys(path) - dcmtk(path, tmp_path, *options)).max() <= 1


def test_a_table_that_declares_more_bits_than_it_holds(tmp_path):
    assert np.abs(greys(save_dicom(tmp_path / "a", TWELVE, VOILUTSequence=table(RAMP, 16))) - SCAN).max() <= 1


def test_each_frame_of_an_enhanced_file_has_its_own_steps(tmp_path):
    def group(intercept, **voi):
        rescale = item(RescaleSlope=1, RescaleIntercept=intercept)
        return item(
            PixelValueTransformationSequence=[rescale], **({"FrameVOILUTSequence": [item(**voi)]} if voi else {})
        )

    shared = item(FrameVOILUTSequence=[item(**FULL)], PixelMeasuresSequence=[item(PixelSpacing=[3, 2])])
    own = [group(0), group(-500), group(0, VOILUTSequence=table(FALLING, 12))]
    volume = np.stack([TWELVE, TWELVE + 500, 4095 - TWELVE])
    path = save_dicom(
        tmp_path / "a", volume, SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own
    )
    assert np.abs(greys(path) - SCAN).max() <= 1
    assert [frame.aspect for frame in frames(path)] == [1.5] * 3


@pytest.mark.parametrize("window", [{}, FULL])
@pytest.mark.parametrize(("kind", "value", "limit"), [("i2", -2000, None), ("u2", 65535, None), ("u2", 60000, 60010)])
def test_padding_is_black_and_moves_nothing(tmp_path, window, kind, value, limit):
    stored = TWELVE.astype(kind)
    stored[:, -30:] = value + (5 if limit else 0)
    dataset = pydicom.dcmread(save_dicom(tmp_path / "a", stored, **window))
    dataset.add_new("PixelPaddingValue", "US", value % 2**16)
    dataset.add_new("PixelPaddingRangeLimit", "US", limit)
    dataset.save_as(tmp_path / "a")
    assert np.abs(greys(tmp_path / "a") - SCAN * (np.arange(128) < 98)).max() <= 1


@needs_dcmtk
@pytest.mark.parametrize("option", ["+e1", "+el"])
@pytest.mark.parametrize(
    ("stored", "tags"),
    [
        (TWELVE, {"bits": 12}),
        (np.int16(TWELVE) - 1024, {"Modality": "CT"}),
        (np.int16(TWELVE) - 2048, {"bits": 12}),
        (np.uint8(np.dstack([scan(0), scan(1), scan(2)])), {"photometric": "RGB"}),
    ],
)
def test_lossless_jpeg_loses_nothing_and_is_refused_if_cut(tmp_path, option, stored, tags):
    subprocess.run(["dcmcjpeg", option, save_dicom(tmp_path / "a", stored, **tags), tmp_path / "b"], check=True)
    assert (greys(tmp_path / "a") == greys(tmp_path / "b")).all()
    dataset = pydicom.dcmread(tmp_path / "b")
    dataset.PixelData = pydicom.encaps.encapsulate([next(pydicom.encaps.generate_frames(dataset.PixelData))[:3000]])
    dataset.save_as(tmp_path / "b")
    with pytest.raises(Unreadable, match="cut short"):
        greys(tmp_path / "b")


REFUSED = {
    "ExplVR_BigEndNoMeta": "header is damaged",
    "JPEG2000-embedded-sequence-delimiter": "cannot be decoded",
    "MR_truncated": "less than expected",
    "meta_missing_tsyntax": "BitsAllocated",
    "nested_priv_SQ": "BitsAllocated",
    "no_meta": "header is damaged",
    **dict.fromkeys(("UN_sequence", "empty_charset_LEI", "no_meta_group_length", "priv_SQ"), "without an image"),
}
NOT_SCANS = ("rt", "liver", "report", "test-SR", "waveform", "badVR", "ExplVR_LitEndNoMeta")


@needs_dcmtk
@pytest.mark.filterwarnings("ignore")
def test_pydicoms_files_decode_as_a_reference_does_or_are_refused_by_name(tmp_path):
    """dcmtk is the reference. It has no JPEG 2000, and no default window, so there pydicom's steps stand in."""
    compared = 0
    for path in sorted(BUNDLED.glob("*.dcm")):
        if path.stem in REFUSED or path.stem.startswith(NOT_SCANS):
            with pytest.raises(Unreadable if path.stem in REFUSED else NotAScan, match=REFUSED.get(path.stem)):
                frames(path)
            continue
        ours, dataset = greys(path)[0], pydicom.dcmread(path)
        windowed = "WindowWidth" in dataset
        if ours.ndim == 2 and dataset.BitsStored > 8 and not windowed:
            if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit:
                subprocess.run(["dcmdjpeg", path, tmp_path / "plain"], check=True, capture_output=True)
                dataset = pydicom.dcmread(tmp_path / "plain")
            by_value = ours.ravel()[np.argsort(dataset.pixel_array, axis=None, kind="stable")]
            assert np.diff(by_value).min() >= 0 and np.ptp(ours) > 200, path.name
        elif (theirs := dcmtk(path, tmp_path, *(("+Wi", "1") if windowed else ()))) is not None:
            assert np.abs(ours - theirs).max() <= 1, path.name
        elif windowed:
            values = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
            centre, width = (np.ravel(each)[0] for each in (dataset.WindowCenter, dataset.WindowWidth))
            assert np.abs(ours - np.clip((values - centre + 0.5) / (width - 1) + 0.5, 0, 1) * 255).max() <= 1, path.name
        else:
            assert np.abs(ours - dataset.pixel_array).max() <= 1, path.name
        compared += 1
    assert compared >= 50


def test_objects_that_are_not_scans_are_left_out_with_a_note(tmp_path, state):
    others = [
        (uid.BasicTextSRStorage, None, {"Modality": "SR"}),
        (uid.GrayscaleSoftcopyPresentationStateStorage, None, {}),
        (uid.EncapsulatedPDFStorage, None, {}),
        ("1.3.12.2.1107.5.9.1", None, {"Modality": "MR"}),
        (uid.SegmentationStorage, np.uint8(SCAN > 99), {}),
        (uid.RTDoseStorage, TWELVE, {}),
        (uid.SecondaryCaptureImageStorage, TWELVE, {"Modality": "CT", "SeriesDescription": "Dose Report"}),
    ]
    for number, (sop, pixels, tags) in enumerate([*others, (uid.CTImageStorage, None, {})]):
        folder = tmp_path / "pacs" / ("normal", "amd")[number % 2] / str(number)
        path = save_dicom(folder / "IM0", scan(number), PatientID=f"P{number}")
        other = pydicom.dcmread(
            save_dicom(folder / "IM1", scan() if pixels is None else pixels, SOPClassUID=sop, **tags)
        )
        if pixels is None:
            other = item(SOPClassUID=sop, SOPInstanceUID=uid.generate_uid(), **tags)
            other.file_meta = pydicom.dcmread(path).file_meta
        other.save_as(folder / "IM1", enforce_file_format=True)
    site = load(tmp_path / "pacs", state, patient_pattern=None)
    assert (site.summary.images, site.summary.unreadable) == (8, 1)
    assert site.notes[0].startswith("Left out, because they are not scans, 7 of 16 files: amd/1/IM1 (it is a DICOM")
    assert site.notes[1].startswith("Unreadable: amd/7/IM1")


@pytest.mark.parametrize("kind", ["u2", "i2"])
def test_values_in_the_high_bits_of_a_sample(tmp_path, kind):
    offset = 2048 * (kind == "i2")
    stored = ((TWELVE.astype(int) - offset) * 16 + 5).astype(kind)
    path = save_dicom(tmp_path / "a", stored, BitsStored=12, HighBit=15, WindowCenter=2048 - offset, WindowWidth=4096)
    assert np.abs(greys(path) - SCAN).max() <= 1
    assert frames(path)[0].decoding == 2
