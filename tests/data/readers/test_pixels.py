"""A picture depends neither on one pixel, nor on its neighbours in the file, nor on how it was coded."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Slices
from fedwright.api.resources.task import Window
from fedwright.data.readers.formats import frames_in, opened
from tests.support.images import load, save, save_dicom

CT = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": 0}


def scene(seed=0, side=64):
    """A bright textured disc on black, from 0 to 1."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    drawn = (x * x + y * y < 0.7) * (0.3 + 0.2 * (x + 1) + 0.3 * np.random.default_rng(seed).random((side, side)))
    return drawn / drawn.max()


def greys(path, slices=None, window=None):
    with opened(path) as file:
        return np.array([np.asarray(frame.image) for frame in frames_in(file, slices, window)], int)


def gap(one, other):
    """The greatest difference outside the first pixel."""
    difference = np.abs(one - other)
    difference[:, 0, 0] = 0
    return difference.max()


def encoded(path, data):
    path.write_bytes(data)
    return path


def colour(values):
    return np.dstack([values] * 3).astype("u2")


CODINGS = {
    "dicom": lambda path, v: save_dicom(path, v.astype("u2")),
    "signed": lambda path, v: save_dicom(path, v.astype("i2")),
    "offset": lambda path, v: save_dicom(path, (v + 1024).astype("u2"), RescaleSlope=1, RescaleIntercept=-1024),
    "slope": lambda path, v: save_dicom(path, (v * 2).astype("u2"), RescaleSlope=0.5, RescaleIntercept=0),
    "falling": lambda path, v: save_dicom(path, (32767 - v).astype("u2"), RescaleSlope=-1, RescaleIntercept=32767),
    "negative": lambda path, v: save_dicom(path, (65535 - v).astype("u2"), photometric="MONOCHROME1"),
    "inverse": lambda path, v: save_dicom(path, (65535 - v).astype("u2"), PresentationLUTShape="INVERSE"),
    "png": lambda path, v: save(path, v.astype("u2"), format="PNG"),
    "tiff": lambda path, v: save(path, v.astype("i4"), format="TIFF"),
    "float": lambda path, v: save(path, v.astype("f4"), format="TIFF"),
    "colour dicom": lambda path, v: save_dicom(path, colour(v), photometric="RGB"),
    "colour png": lambda path, v: encoded(path, imagecodecs.png_encode(colour(v))),
    "colour tiff": lambda path, v: encoded(path, imagecodecs.tiff_encode(colour(v), photometric="rgb")),
    "colour jpeg 2000": lambda path, v: encoded(path, imagecodecs.jpeg2k_encode(colour(v), reversible=True)),
    "colour ppm": lambda path, v: encoded(path, b"P6 64 64 65535 " + colour(v).astype(">u2").tobytes()),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_recoding_or_one_pixel_moves_a_picture_by_at_most_three_levels(tmp_path, coding):
    def decoded(name, values):
        found = greys(CODINGS[name](tmp_path / "a", values))
        return found[..., 1] if found.ndim == 4 else found

    random = np.random.default_rng([*coding.encode()])
    near_a_depth = [depth * random.uniform(0.95, 1.7) for depth in (256, 1024, 4096, 16384)]
    for seed, peak in enumerate([*near_a_depth, *np.exp(random.uniform(np.log(100), np.log(32000), 8))]):
        values = np.rint(scene(seed) * peak).astype(int)
        plain = decoded(coding, values)
        assert gap(plain, decoded("dicom", values)) <= 3, peak
        for outlier in (-1, int(peak * 1.03), 32767):
            values[0, 0] = outlier
            assert gap(decoded(coding, values), plain) <= 3, (peak, outlier)


@pytest.mark.parametrize(("peak", "outlier", "brightest"), [(2000, -1, 125), (1000, 1030, 250), (4095, 32767, 255)])
def test_one_pixel_changes_nothing(tmp_path, peak, outlier, brightest):
    values = np.int16(scene() * peak)
    plain = greys(save_dicom(tmp_path / "a", values))
    values[0, 0] = outlier
    assert gap(greys(save_dicom(tmp_path / "b", values)), plain) == 0
    assert (plain.min(), plain.max()) == (0, brightest)


@pytest.mark.parametrize("brightest", [70, 90, 255])
@pytest.mark.parametrize("factor", [1, 4, 1023 / 255, 16, 4095 / 255, 64, 256, 257])
def test_a_widened_picture_keeps_its_greys(tmp_path, brightest, factor):
    picture = np.rint(scene() * brightest)
    assert (greys(save(tmp_path / "a.png", np.uint16(np.rint(picture * factor)))) == picture).all()


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("declared", [False, True])
def test_a_negative_is_turned_within_the_depth_that_it_uses(tmp_path, bits, declared):
    picture = 0.2 + 0.8 * scene()
    stored = np.uint16((1 - picture) * (2**bits - 1))
    path = save_dicom(tmp_path / "a", stored, bits=bits if declared else 16, photometric="MONOCHROME1")
    assert gap(greys(path), picture[None] * 255) <= 2


@pytest.mark.parametrize("kind", ["dicom", "tiff"])
def test_all_frames_of_a_file_have_one_scale(tmp_path, kind):
    volume = np.uint16([scene() * 4000, scene() * 1000, scene() * 1000])
    volume[2, 0, 0] = 65535
    if kind == "dicom":
        path = save_dicom(tmp_path / "a", volume)
    else:
        path = save(tmp_path / "a.tif", volume[0], save_all=True, append_images=[*map(Image.fromarray, volume[1:])])
    assert gap(greys(path), volume // 16) == 0
    assert (greys(path, Slices(first=2, last=2)) == volume[1] // 16).all()


def test_hounsfield_units_have_fixed_greys(tmp_path):
    units = np.array([-1000, -800, -100, 40, 80, 700, 1500])
    for rest in (-3024, -1000, 40, 3000):
        slice_ = np.full((16, 16), rest)
        slice_[0, :7] = units
        paths = [
            save_dicom(tmp_path / "a", np.int16(slice_), **CT),
            save_dicom(tmp_path / "b", np.uint16(slice_ + 3024), **CT | {"RescaleIntercept": -3024}),
            save_dicom(tmp_path / "c", np.int16(slice_ * 2), **CT | {"RescaleSlope": 0.5}),
        ]
        assert [greys(path)[0, 0, :7].tolist() for path in paths] == [[0, 11, 72, 128, 144, 225, 255]] * 3


@pytest.mark.parametrize(("units", "per_suv"), [("GML", 1), ("BQML", 4000)])
@pytest.mark.parametrize("slope", [0.01, 0.001])
def test_uptake_has_fixed_greys(tmp_path, units, per_suv, slope):
    stored = np.uint16(np.rint(np.array([[0, 0.5, 1, 5, 30]] * 2) / slope))
    path = save_dicom(tmp_path / "a", stored, Units=units, RescaleSlope=slope * per_suv, RescaleIntercept=0)
    assert greys(path)[0, 0].tolist() == [0, 40, 80, 192, 255]


def test_a_specs_window_replaces_the_files_and_leaves_eight_bits_alone(tmp_path):
    window, values = Window(center=500, width=400), np.rint(scene() * 1000)
    expected = np.clip((values - 300) / 400, 0, 1)[None] * 255
    own = save_dicom(tmp_path / "a", np.int16(values), WindowCenter=40, WindowWidth=80, **CT)
    for path in (own, save_dicom(tmp_path / "b", np.uint16(values)), save(tmp_path / "c.png", np.uint16(values))):
        assert gap(greys(path, window=window), expected) <= 0.51
    shown = np.uint8(values / 4)
    for path in (save_dicom(tmp_path / "d", shown), save(tmp_path / "e.png", shown)):
        assert (greys(path, window=window) == shown).all()


def test_a_window_changes_the_cached_pixels_and_not_which_picture_they_are(tmp_path, state):
    for number in range(6):
        stored, own = np.int16(scene(number) * 1200 - 1000), {"WindowCenter": -400 + number % 2, "WindowWidth": 1500}
        save_dicom(tmp_path / f"ct/normal/scan-{number}-", stored, **CT, **own)
    canvases = [Canvas(size=32, channels=1, fit="pad", window=each) for each in (None, Window(center=40, width=400))]
    own, specs = (load(tmp_path / "ct", state, canvas=canvas) for canvas in canvases)
    assert own.pixels[own.rows].mean() > 2 * specs.pixels[specs.rows].mean()
    assert own.identities == specs.identities
    assert ["-400 ± 750 HU, -399 ± 750 HU" in note for note in own.notes] == [True]
    assert specs.notes == []


def test_deep_colour_keeps_its_balance_and_its_transparency_is_black(tmp_path):
    pixels = np.uint16(np.dstack([scene(0) * 4095, scene(1) * 2000, scene(2) * 1000, np.full((64, 64), 65535)]))
    pixels[:32, :, 3] = 0
    expected = pixels[..., :3] // 16 * (pixels[..., 3:] > 0)
    assert (greys(encoded(tmp_path / "a", imagecodecs.png_encode(pixels))) == expected).all()
    assert (greys(encoded(tmp_path / "b", imagecodecs.png_encode(pixels[..., ::3].copy()))) == expected[..., 0]).all()
    planes = imagecodecs.tiff_encode(
        pixels[..., :3].transpose(2, 0, 1).copy(), photometric="rgb", planarconfig="separate"
    )
    assert (greys(encoded(tmp_path / "c", planes)) == pixels[..., :3] // 16).all()


@pytest.mark.parametrize("offset", [10, 128, 1000, 1024])
def test_values_below_zero_start_at_their_background(tmp_path, offset):
    picture = np.rint(scene() * 255)
    assert (greys(save_dicom(tmp_path / "a", np.int16(picture - offset))) == picture).all()
