import numpy as np
import pytest
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.task import Crop, Task
from fedwright.common.errors import SiteCode
from fedwright.tasks.cephalometry.landmarks import signed_anb
from tests.support.images import CEPH, find, load, refusal, save, save_dicom, scan

HEADER = "image,patient,S_x,S_y,N_x,N_y,A_x,A_y,B_x,B_y"
HEAD = np.array([(20, 10), (90, 10), (90, 45), (85.1, 80)])  # ANB is 4.004°
PADDED = Canvas(size=64, channels=1, fit="pad")
UNDECLARED = CEPH.model_copy(update={"anb_standard": None})


def write(folder, points=HEAD, header=HEADER, extra="", turn=lambda pixels: pixels, **options):
    rows = [f"{n}.png,{n},{','.join(map(str, np.ravel(points)))}{extra}" for n in range(3)]
    for number in range(3):
        save(folder / f"{number}.png", turn(scan(number)), **options)
    (folder / "t.csv").write_text("\n".join([header, *rows]))
    return folder


def labels(folder, task=CEPH, **data):
    return {entry.target.value for entry in find(folder, task, table="t.csv", **data).entries}


def test_the_senior_doctors_test_images(real_data):
    def classes(table, standard):
        entries = find(real_data / "ceph/isbi", CEPH, table=table, anb_standard=standard).entries
        return np.array([entry.target.value for entry in entries])

    senior = classes("senior.csv", "isbi")
    assert np.bincount(senior[300:]).tolist() == [32, 26, 42]
    assert (senior != classes("senior.csv", "dicle")).sum() == 161  # 162 before angles are rounded
    agree = senior == classes("junior.csv", "isbi")
    assert (round(agree.mean(), 2), agree[300:].mean()) == (0.77, 0.89)


def test_points_follow_crop_and_padding(tmp_path, state):
    canvas = Canvas(size=96, channels=1, fit="pad", crop=Crop(left=0.5))
    site = load(write(tmp_path), state, CEPH, canvas, table="t.csv")
    assert site.targets["points"][0] == pytest.approx((HEAD[1:] - (64, 0) + (16, 0) + 0.5) / 48 - 1, abs=1e-6)
    assert site.extents[0] == pytest.approx([2 / 3, 1])
    assert signed_anb(site.targets["points"], site.targets["facing"]) == pytest.approx(4.004, abs=1e-3)
    assert site.summary.annotated and site.summary.model_dump()["landmarks"]


@pytest.mark.parametrize("marked_on", ["stored", "upright"])
def test_points_follow_exif_rotation(tmp_path, marked_on):
    exif = Image.Exif()
    exif[0x0112] = 6
    points = np.column_stack([HEAD[:, 1], 127 - HEAD[:, 0]]) if marked_on == "stored" else HEAD
    write(tmp_path / "turned", points, turn=np.rot90, exif=exif)
    write(tmp_path / "plain")
    turned, plain = (
        load(tmp_path / n, tmp_path / f"{n}.state", CEPH, PADDED, table="t.csv") for n in ("turned", "plain")
    )
    assert (turned.pixels[turned.rows] == plain.pixels[plain.rows]).all()
    assert turned.targets["points"] == pytest.approx(plain.targets["points"])
    assert (turned.targets["label"].tolist(), turned.targets["facing"].tolist()) == ([0] * 3, [1] * 3)


def test_without_sella_the_facing_must_be_declared(tmp_path):
    write(tmp_path, HEAD[1:], HEADER.replace("S_x,S_y,", ""))
    assert "data.facing" in refusal(SiteCode.LANDMARKS_INVALID, labels, tmp_path)
    assert (labels(tmp_path, facing="right"), labels(tmp_path, facing="left")) == ({0}, {2})


def test_the_standard_must_be_declared_and_the_spec_orders_the_classes(tmp_path):
    write(tmp_path)
    assert "task.anbStandard" in refusal(SiteCode.LANDMARKS_INVALID, labels, tmp_path, UNDECLARED)
    assert labels(tmp_path, Task(preset="cephalogram", classes=["iii", "ii", "i"]), anb_standard="dicle") == {2}


def test_labels_may_not_contradict_landmarks(tmp_path):
    write(tmp_path, header=HEADER + ",label", extra=",II")
    assert "row 2: the label is 'II'" in refusal(SiteCode.LANDMARKS_INVALID, labels, tmp_path)
    assert labels(tmp_path, UNDECLARED) == {1}
    assert not find(tmp_path, UNDECLARED, table="t.csv").annotated


def test_decimal_commas(tmp_path):
    table = write(tmp_path) / "t.csv"
    table.write_text(table.read_text().replace(",", ";").replace(".", ",").replace(",png", ".png"))
    assert find(tmp_path, CEPH, table="t.csv").entries[0].target.annotation == pytest.approx(HEAD)


@pytest.mark.parametrize("text", ["1,405.5", "1.405,5", "1\xa0405,5", "1'405.5", "1.4055E+03", "1,405", "1.405"])
def test_thousands_separators_are_read_unless_ambiguous(tmp_path, text):
    (tmp_path / "t.csv").write_text(f'{HEADER}\na.png,1,20,10,90,10,90,45,85,"{text}"')
    if len(text) == 5:
        assert f"row 2: B_y is '{text}'" in refusal(SiteCode.LANDMARKS_INVALID, labels, tmp_path)
    else:
        assert find(tmp_path, CEPH, table="t.csv").entries[0].target.annotation[3, 1] == 1405.5


@pytest.mark.parametrize(
    ("points", "crop", "cause"),
    [
        (HEAD[[0, 1, 1, 3]], None, "give no angle"),
        (HEAD * np.nan, None, "not a number"),
        (HEAD * 2, None, "outside its 128×96"),
        (HEAD / 128, None, "shares or millimetres"),
        (HEAD, Crop(bottom=0.5), "Widen the crop"),
    ],
)
def test_unusable_landmarks_are_refused(tmp_path, state, points, crop, cause):
    canvas = PADDED.model_copy(update={"crop": crop})
    assert cause in refusal(
        SiteCode.LANDMARKS_INVALID, load, write(tmp_path, points), state, CEPH, canvas, table="t.csv"
    )


def moved(point, to):
    points = HEAD.copy()
    points[point] = to
    return points


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        *[(moved(point, 0), f"{name} is at (0, 0)") for point, name in enumerate("SNAB")],
        (moved(2, -1), "not marked"),
        (HEAD[[0, 1, 3, 2]], "A and B are swapped"),
        (HEAD * (1, -1) + (0, 95), "not from its bottom"),
        (HEAD[:, ::-1], "x and y"),
        (HEAD[[1, 0, 2, 3]], "which no head has"),
        (HEAD[[0, 2, 1, 3]], "a swapped point"),
        (moved(2, (60, 45)), "the angle ANB is 37°"),
    ],
)
def test_impossible_landmarks_are_refused_by_row(tmp_path, points, cause):
    table = write(tmp_path) / "t.csv"
    rows = table.read_text().splitlines()
    table.write_text("\n".join([*rows[:2], f"1.png,1,{','.join(map(str, points.ravel()))}", rows[3]]))
    message = refusal(SiteCode.LANDMARKS_INVALID, labels, tmp_path)
    assert "row 3: " in message
    assert cause in message


@pytest.mark.parametrize("kind", ["dcm", "png", "tif"])
def test_non_square_pixels_keep_the_angle_and_the_shape(tmp_path, kind):
    sites = []
    for tall in (1, 2):
        folder, rows = tmp_path / f"site{tall}", [HEADER + ",label"]
        for number in range(3):
            path, pixels = folder / f"{number}.{kind}", scan(number)[::tall].copy()
            if kind == "dcm":
                save_dicom(path, pixels, PixelSpacing=[0.1 * tall, 0.1])
            else:
                save(path, pixels, dpi=(254, 254 / tall))
            rows.append(f"{path.name},{number},{','.join(map(str, np.ravel(HEAD / (1, tall))))},I")
        (folder / "t.csv").write_text("\n".join(rows))
        sites.append(load(folder, tmp_path / f"state{tall}", CEPH, PADDED, table="t.csv"))
    square, tall = sites
    assert tall.targets["label"].tolist() == square.targets["label"].tolist() == [0] * 3
    assert tall.extents.tolist() == square.extents.tolist() == [[1, 0.75]] * 3
    assert signed_anb(tall.targets["points"], tall.targets["facing"]) == pytest.approx(4.004, abs=1e-3)
    assert (square.summary.decoding, tall.summary.decoding) == (1, 2)
