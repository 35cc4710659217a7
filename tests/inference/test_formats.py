"""However a scan is saved, the model sees the same picture."""

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

import fedwright
from tests.support.commands import command, finished_run, rows
from tests.support.images import save, save_dicom, scan

COMPRESSIONS = (uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless)


def lossless_forms(folder, pixels):
    wide, signed = pixels.astype(np.uint16), pixels.astype(np.int16)
    return [
        save(folder / "8.png", pixels),
        save(folder / "rgb.bmp", np.dstack([pixels] * 3)),
        save(folder / "16.tiff", wide * 257),
        save(folder / "16.png", wide * 257),
        save_dicom(folder / "monochrome2", pixels),
        save_dicom(folder / "monochrome1.dcm", 255 - pixels, photometric="MONOCHROME1"),
        save_dicom(folder / "16.dcm", wide * 257),
        save_dicom(
            folder / "rescaled.dcm",
            wide * 4 + 100,
            RescaleSlope=0.25,
            RescaleIntercept=-25,
            WindowCenter=128,
            WindowWidth=256,
        ),
        save_dicom(folder / "signed.dcm", signed * 8 - 1024, WindowCenter=-3.5, WindowWidth=2041),
        save_dicom(folder / "signed-without-window.dcm", (wide.astype(int) * 257 - 32768).astype(np.int16)),
        save_dicom(folder / "deflated.dcm", pixels, syntax=uid.DeflatedExplicitVRLittleEndian),
        *(save_dicom(folder / f"{syntax.keyword}.dcm", pixels, syntax=syntax) for syntax in COMPRESSIONS),
    ]


def rotated_jpeg(folder, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(folder / f"{orientation}.jpg", np.rot90(pixels), quality=100, exif=exif)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_every_form_of_a_scan_gives_the_same_prediction(tmp_path_factory, tmp_path, seed):
    model, pixels = fedwright.load(finished_run(tmp_path_factory).out), scan(seed)
    lossless = lossless_forms(tmp_path, pixels)
    upright, sideways = rotated_jpeg(tmp_path, pixels, 6), rotated_jpeg(tmp_path, pixels, 1)
    found = {each.path: each for each in fedwright.predict(model, tmp_path)}
    assert [each.error for each in found.values()] == [None] * (len(lossless) + 2)

    def gap(file):
        """In log-odds, so that a confident model cannot hide a difference."""
        one, other = (found[each].probabilities for each in (file, lossless[0]))
        return abs(np.log(one["amd"] / one["normal"]) - np.log(other["amd"] / other["normal"]))

    assert {file.name: gap(file) for file in lossless if gap(file) > 1e-4} == {}
    assert gap(upright) < min(0.05, gap(sideways) / 2)  # JPEG rounds


def test_a_volume_gives_a_row_for_each_frame(model, tmp_path):
    frames = [scan(seed) for seed in range(3)]
    volume = save_dicom(tmp_path / "volume.dcm", np.stack(frames))
    singles = [save(tmp_path / f"{index}.png", frame) for index, frame in enumerate(frames)]
    table = rows(command("predict", model, volume, *singles).stdout)
    assert [row["image"] for row in table[:3]] == [f"{volume}#{number}" for number in (1, 2, 3)]
    chances = [float(row["p_amd"]) for row in table]
    assert chances[:3] == pytest.approx(chances[3:], abs=2e-6)
    assert len(set(chances[:3])) == 3
