import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Slices
from fedwright.api.resources.task import Crop
from fedwright.data.readers.decode import Unreadable, read_frames
from tests.support.images import open_upright, read_image, save, save_dicom, scan

CANVAS = Canvas(size=64, channels=1, fit="stretch")
SCAN = scan()
WIDE = SCAN.astype(np.uint16)
GREY = Image.fromarray(SCAN)


def difference(path, pixels=SCAN):
    expected = np.asarray(Image.fromarray(pixels).resize((64, 64), Image.Resampling.BICUBIC))
    return np.abs(read_image(path, CANVAS).pixels[0].astype(int) - expected).max()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        *[(GREY, kind) for kind in ("PNG", "JPEG", "TIFF", "BMP")],
        *[(GREY.convert(mode), "PNG") for mode in ("RGB", "RGBA", "LA", "P")],
        *[(GREY.convert("CMYK"), kind) for kind in ("JPEG", "TIFF")],
        *[(Image.fromarray(WIDE * scale), kind) for scale in (1, 4, 16, 64, 256, 257) for kind in ("PNG", "TIFF")],
        (Image.fromarray((WIDE * 257).astype(">u2")), "TIFF"),
        (Image.fromarray(SCAN.astype(np.int32) * 257 - 32768), "TIFF"),
        (Image.fromarray(SCAN.astype(np.float32) / 255), "TIFF"),
    ],
)
def test_every_format_gives_the_same_pixels_whatever_its_extension(tmp_path, image, kind):
    image.save(tmp_path / "scan.JPG", kind, **({"quality": 100} if kind == "JPEG" else {}))
    assert difference(tmp_path / "scan.JPG") <= 1


def test_a_dark_scan_stays_dark_in_sixteen_bits(tmp_path):
    assert difference(save(tmp_path / "a.tif", WIDE // 5 * 257), SCAN // 5) == 0


@pytest.mark.parametrize("kind", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_turns_the_image_and_its_points(tmp_path, orientation, kind):
    stored = SCAN // 2
    stored[20, 30] = 255
    path = save(tmp_path / f"a.{kind}", stored, exif=exif(orientation), **({"quality": 100} if kind == "jpg" else {}))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(save(tmp_path / "b.png", stored, exif=exif(orientation)))))
    assert difference(path, upright) <= 1
    x, y = read_image(path, CANVAS).geometry.from_stored(np.array([30, 20]))
    assert open_upright(path).getpixel((int(x), int(y))) > 250


def test_transparency_is_black_and_colour_is_kept(tmp_path):
    pixels = np.full((40, 40, 4), (200, 100, 50, 255), np.uint8)
    pixels[:20, :, 3] = 0
    decoded = read_image(save(tmp_path / "a.png", pixels), Canvas(size=40, channels=3, fit="stretch")).pixels
    assert (decoded[:, 0, 0].tolist(), decoded[:, 39, 0].tolist()) == ([0, 0, 0], [200, 100, 50])


def test_large_images_are_resized_as_plain_bicubic_would(real_data):
    for path in (real_data / "ceph/isbi/images/001.jpg", real_data / "oct/noor/AMD/AMD_1002.jpeg"):
        expected = np.asarray(Image.open(path).resize((64, 64), Image.Resampling.BICUBIC))
        assert np.abs(read_image(path, CANVAS).pixels[0].astype(int) - expected).mean() < 1


@settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(150, 700), st.integers(150, 700), st.sampled_from(["pad", "stretch"]), st.booleans())
def test_a_point_lands_where_its_pixels_do(tmp_path, width, height, fit, cropped):
    point = np.array([int(0.6 * width), int(0.45 * height)])
    y, x = np.ogrid[:height, :width]
    blob = 255 * np.exp(-(((x - point[0]) / (0.03 * width)) ** 2) - ((y - point[1]) / (0.03 * height)) ** 2)
    canvas = Canvas(size=96, channels=1, fit=fit, crop=Crop(left=0.3, top=0.1, bottom=0.8) if cropped else None)
    decoded = read_image(save(tmp_path / "a.bmp", blob.astype(np.uint8)), canvas)
    centres, mass = (np.arange(96) + 0.5) / 48 - 1, decoded.pixels[0] / decoded.pixels.sum()
    assert decoded.geometry.to_canvas(point) == pytest.approx([mass.sum(0) @ centres, mass.sum(1) @ centres], abs=0.002)
    assert decoded.to_image(decoded.geometry.to_canvas(point)) == pytest.approx(point)


def test_padding_centres_the_image_on_black(tmp_path):
    path = save(tmp_path / "a.png", np.full((100, 50), 200, np.uint8))
    decoded = read_image(path, Canvas(size=64, channels=3, fit="pad"))
    assert decoded.extent == (0.5, 1)
    assert (decoded.pixels == [0] * 16 + [200] * 32 + [0] * 16).all()


def test_tiff_pages_are_frames_and_thumbnails_are_not(tmp_path):
    path, thumbnail = tmp_path / "a.tif", GREY.resize((16, 12))
    GREY.save(path, save_all=True, append_images=[thumbnail])
    assert difference(path) == 0
    GREY.save(path, save_all=True, append_images=[Image.fromarray(scan(1)), thumbnail, Image.fromarray(scan(2))])
    frames = read_frames(path, CANVAS, Slices(first=2))
    assert [frame.frame for frame in frames] == [2, 3]
    assert (frames[1].pixels == read_image(save(tmp_path / "b.png", scan(2)), CANVAS).pixels).all()


def test_each_fault_has_its_reason(tmp_path):
    whole = save(tmp_path / "whole.jpg", SCAN).read_bytes()
    files = {"empty": b"", "not a PNG": b"some text", "truncated": whole[:1500], "80 megapixels": b"P5 9500 9000 255 0"}
    for reason, content in files.items():
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(Unreadable, match=reason):
            read_image(tmp_path / "a.jpg", CANVAS)
    with (tmp_path / "huge.png").open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    for name, reason in {"absent": "does not exist", ".": "not a file", "huge.png": "1 GiB"}.items():
        with pytest.raises(Unreadable, match=reason):
            read_image(tmp_path / name, CANVAS)


@pytest.mark.parametrize("kind", ["png", "jpg", "tif", "bmp", "dcm"])
def test_a_damaged_file_is_read_or_refused(tmp_path, kind):
    path = (save_dicom if kind == "dcm" else save)(tmp_path / f"a.{kind}", SCAN[:24, :24].copy())
    whole, random, outcomes = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0), set()
    for attempt in range(40):
        damaged = whole[: random.integers(1, len(whole)) if attempt % 4 == 0 else None].copy()
        damaged[random.integers(len(damaged), size=2)] = random.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            outcomes.add(read_image(path, CANVAS).pixels.shape)
        except Unreadable:
            outcomes.add("refused")
    assert "refused" in outcomes
    assert outcomes <= {"refused", (1, 64, 64)}
