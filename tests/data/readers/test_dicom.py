import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from fedwright.api.resources.sites import Slices
from fedwright.common.errors import SiteCode
from fedwright.data.readers.decode import Unreadable, read_frames
from tests.support.images import CANVAS, load, open_upright, read_image, refusal, save, save_dicom, scan

SCAN = scan()
VALUES = SCAN.astype(np.int32)
WINDOW = {"WindowCenter": 128, "WindowWidth": 256}
SYNTAXES = (uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.DeflatedExplicitVRLittleEndian)


def difference(path, expected=VALUES):
    return np.abs(np.asarray(open_upright(path)) - expected).max()


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (SCAN, {}),
        (SCAN, {"syntax": uid.JPEGLosslessSV1}),
        (SCAN, {"syntax": uid.ImplicitVRLittleEndian}),
        *[((VALUES * 16).astype("u2"), {"bits": 12, "syntax": syntax}) for syntax in SYNTAXES],
        (255 - SCAN, {"photometric": "MONOCHROME1"}),
        (255 - SCAN, {"photometric": "MONOCHROME1", **WINDOW}),
        ((4095 - VALUES * 16).astype("u2"), {"photometric": "MONOCHROME1", "bits": 12}),
        ((VALUES * 257).astype("u2"), {}),
        ((VALUES * 257 - 32768).astype("i2"), {}),
        ((VALUES - 128).astype("i2"), {}),
        ((VALUES - 1000).astype("i2"), {"RescaleSlope": 1, "RescaleIntercept": 1000, **WINDOW}),
        ((VALUES * 2 + 2048).astype("u2"), {"RescaleSlope": 0.5, "RescaleIntercept": -1024}),
        ((VALUES * 16).astype("u2"), {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        (255 - SCAN, {"RescaleSlope": -2, "RescaleIntercept": 0}),
        ((VALUES * 4 + 500).astype("u2"), {"WindowCenter": [1010.5, 5], "WindowWidth": [1021, 9]}),
        (np.dstack([SCAN] * 3), {"photometric": "RGB"}),
    ],
)
def test_every_encoding_shows_the_same_scan(tmp_path, stored, options):
    path = save_dicom(tmp_path / "IM0001", stored, **options)
    assert np.abs(np.asarray(open_upright(path).convert("L")) - VALUES).max() <= 1
    png = read_image(save(tmp_path / "a.png", SCAN), CANVAS)
    assert np.abs(read_image(path, CANVAS).pixels.astype(int) - png.pixels).max() <= 1


def test_a_window_clips_as_the_standard_says(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", SCAN, WindowCenter=100, WindowWidth=51)
    assert difference(path, np.clip((VALUES - 99.5) / 50 + 0.5, 0, 1) * 255) <= 0.51


def test_a_look_up_table_is_applied(tmp_path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [257 * (255 - level) for level in range(256)])
    assert difference(save_dicom(tmp_path / "a.dcm", SCAN, VOILUTSequence=[table]), 255 - VALUES) == 0


def test_an_enhanced_file_keeps_its_window_in_a_functional_group(tmp_path):
    window, group = Dataset(), Dataset()
    window.update({"WindowCenter": 256, "WindowWidth": 512})
    group.FrameVOILUTSequence = [window]
    assert difference(save_dicom(tmp_path / "a.dcm", SCAN, SharedFunctionalGroupsSequence=[group]), VALUES / 2) <= 1


def test_volumes_give_their_slices_and_their_patients(tmp_path, state):
    for number in range(12):
        volume = np.stack([scan(10 * number + frame) for frame in range(5)])
        folder = tmp_path / "pacs" / ("normal", "amd")[number // 6]
        save_dicom(folder / f"1.2.840.{number}", volume, PatientID=f"P{number // 2}", syntax=uid.JPEGLSLossless)
    site = load(tmp_path / "pacs", state, patient_pattern=None, slices=Slices(first=2, last=4))
    assert (site.summary.images, site.summary.patients) == (36, 6)
    assert (site.pixels[site.rows[-1]] == read_image(save(tmp_path / "a.png", scan(53)), CANVAS).pixels).all()
    with pytest.raises(Unreadable, match="none of its 5 frames"):
        read_frames(folder / "1.2.840.11", CANVAS, Slices(first=6))
    save_dicom(folder / "nameless", SCAN // 2)
    assert "amd/nameless" in refusal(SiteCode.PATIENTS_UNKNOWN, load, tmp_path / "pacs", state, patient_pattern=None)


@pytest.mark.slow
def test_pydicoms_samples_load_or_are_refused_and_nothing_is_printed():
    script = """
import logging, sys
from pathlib import Path
from fedwright.api.images import Canvas
from fedwright.data.readers.decode import Unreadable
from fedwright.data.readers.decode import read_frames
logging.basicConfig(level=logging.DEBUG)
for path in Path(sys.argv[1]).glob("*.dcm"):
    try:
        print(path.name, len(read_frames(path, Canvas(size=32, channels=3, fit="pad"))))
    except Unreadable as error:
        print(path.name, error)
"""
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True)
    outcomes = dict(line.split(" ", 1) for line in done.stdout.splitlines())
    assert done.stderr == ""
    assert len(outcomes) == len(list(folder.glob("*.dcm")))
    readable = "CT_small MR_small_bigendian MR_small_RLE JPEG2000 SC_rgb_jpeg_gdcm JPGExtended examples_palette"
    assert {outcomes[f"{name}.dcm"] for name in readable.split()} == {"1"}
    assert outcomes["examples_ybr_color.dcm"] == "30"
    assert "without an image" in outcomes["rtplan.dcm"]
    assert "less than expected" in outcomes["MR_truncated.dcm"]
