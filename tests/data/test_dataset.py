import os

import numpy as np
import pytest

from fedwright.api.resources.sites import Synthetic
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteCode
from fedwright.data.dataset import load_site
from tests.support.images import CANVAS, find, load, refusal, save, scan


def test_a_site_is_the_same_with_any_number_of_threads(root, tmp_path):
    one, many = (load(root, tmp_path / f"state{threads}", threads=threads) for threads in (1, 5))
    assert one.summary == many.summary
    assert (one.pixels[one.rows] == many.pixels[many.rows]).all()
    assert one.targets["label"].tolist() == [1] * 24 + [0] * 24
    assert one.summary.splits == {"train": [16, 16], "validation": [4, 4], "test": [4, 4]}
    assert (one.extents == 1).all()
    assert one.targets.keys() == {"label"}


def test_every_image_weighs_the_same_in_the_histogram(tmp_path, state):
    for patient in range(4):
        pixels = np.full((10 + 90 * patient, 30), 255 * (patient % 2), np.uint8)
        save(tmp_path / f"scans/amd/a-{patient}-1.png", pixels)
    site = load(tmp_path / "scans", state, canvas=CANVAS.model_copy(update={"fit": "pad"}))
    assert site.summary.histogram == [0.5, *[0] * 254, 0.5]


def test_the_fingerprint_follows_pixels_labels_and_splits(root, state, tmp_path):
    seen = [
        load(root, state),
        load(root, tmp_path / "other", split_seed=1),
        load(root, state, label_map={"amd": "normal"}),
    ]
    save(root / "amd/amd-2-1.png", scan())
    assert len({site.summary.fingerprint for site in [*seen, load(root, state)]}) == 4


def test_a_few_unreadable_files_are_counted_and_more_fail_the_site(root, state, capfd, caplog):
    (root / "amd/SMITH-2-9.png").write_text("not an image")
    site = load(root, state)
    assert (site.summary.images, site.summary.unreadable) == (48, 1)
    assert "SMITH" in site.notes[0]
    assert "SMITH" not in site.summary.model_dump_json() + "".join(capfd.readouterr()) + caplog.text
    for number in range(2):
        (root / f"amd/b-2-{number}.png").touch()
    assert "3 of 51 files" in refusal(SiteCode.UNREADABLE_IMAGES, load, root, state)


def test_a_class_folder_of_unreadable_files_is_an_empty_class(root, state):
    for path in root.glob("amd/*"):
        path.write_text("not an image")
    assert str(root / "amd") in refusal(SiteCode.EMPTY_CLASS, load, root, state)


def test_a_table_whose_files_are_all_missing_says_so(root, state):
    (root / "t.csv").write_text("image,label,patient\nimages/a.png,amd,1")
    assert "images/a.png (it does not exist)" in refusal(SiteCode.UNREADABLE_IMAGES, load, root, state, table="t.csv")


def test_a_file_name_need_not_be_utf8(root, state):
    save(root / "amd" / os.fsdecode(b"M\xfcller.png"), scan())
    assert load(root, state, one_image_per_patient=True).summary.patients == 49


def test_synthetic_sites_differ_and_have_every_class(tmp_path):
    listing = find(None, Task(classes=["a", "b", "c"]), synthetic=Synthetic(images=40))
    north, south = (
        load_site(listing, CANVAS, site=n, state=tmp_path / n, threads=2).summary for n in ("north", "south")
    )
    assert (north.images, north.patients, north.synthetic) == (40, 10, True)
    assert np.all(list(north.splits.values()))
    assert np.abs(np.subtract(north.histogram, south.histogram)).sum() > 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data", "images"),
    [("kermany", {"label_map": {"DRUSEN": "amd"}}, 500), ("noor", {"table": "labels.csv"}, 575)],
)
def test_real_sites_have_both_classes_in_every_split(real_data, state, name, data, images):
    site = load(real_data / "oct" / name, state, **data)
    assert site.summary.images == images
    for splits in (site.splits, *(site.fold(index, 5) for index in range(5))):
        assert len(set(zip(site.patients, splits, strict=True))) == site.summary.patients
        assert len(set(zip(site.targets["label"], splits, strict=True))) == 6
