import csv
import shutil
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from fedwright.data.duplicates import similar_pairs
from fedwright.data.splits.dealing import TEST
from tests.support.images import CEPH, find, load, save, scan


def test_the_same_pixels_in_any_format_are_kept_once(root, state):
    before = load(root, state)
    tested = find(root).entries[np.flatnonzero(before.splits == TEST)[0]]
    Image.open(root / tested.name).convert("RGB").save(root / tested.name.split("/")[0] / "a-99-1.bmp")
    after = load(root, state)
    assert (after.summary.duplicates, after.summary.shared_pictures) == (1, 1)
    assert after.summary.fingerprint == before.summary.fingerprint
    assert any("a-99-1.bmp" in note for note in after.notes)


def test_all_copies_go_when_their_labels_conflict(root, state):
    shutil.copy(root / "amd/amd-2-1.png", root / "normal")
    summary = load(root, state).summary
    assert (summary.images, summary.duplicates) == (47, 2)


def test_the_same_bytes_in_another_shape_are_another_picture(root, state):
    save(root / "amd/a-2-8.png", np.zeros((20, 40), np.uint8))
    save(root / "amd/a-2-9.png", np.zeros((40, 20), np.uint8))
    assert load(root, state).summary.duplicates == 0


def test_a_re_encoded_copy_joins_its_patients_in_splits_and_folds(root, state):
    Image.open(root / "amd/amd-2-1.png").resize((192, 144)).point(lambda v: 0.9 * v).save(root / "amd/a-99-1.jpg")
    site = load(root, state)
    both = [i for i, entry in enumerate(find(root).entries) if entry.patient in ("2", "99")]
    assert (site.summary.images, site.summary.patients, site.summary.shared_pictures) == (49, 12, 1)
    for splits in (site.splits, *(site.fold(index, 3) for index in range(3))):
        assert len(set(splits[both])) == 1


def test_a_copy_that_a_table_puts_in_test_is_left_out(root, state):
    Image.open(root / "amd/amd-2-1.png").save(root / "amd/a-12-9.jpg", quality=90)
    rows = [f"{e.name},amd,{e.patient},{'test' if int(e.patient) > 10 else 'train'}" for e in find(root).entries]
    (root / "t.csv").write_text("\n".join(["image,label,patient,split", *rows]))
    site = load(root, state, table="t.csv")
    assert (site.summary.duplicates, site.summary.splits["test"]) == (1, [0, 8])
    assert "Left out as a copy of amd/amd-2-1.png: amd/a-12-9.jpg" in site.notes


def test_a_placeholder_or_template_does_not_chain_patients(root, state):
    for patient in range(2, 13, 2):
        save(root / f"amd/blank-{patient}-1.png", np.zeros((9, 9), np.uint8))
        form = scan(500)
        form[50, patient] ^= 128
        save(root / f"amd/form-{patient}-1.png", form)
    summary = load(root, state).summary
    assert (summary.patients, summary.duplicates) == (12, 5)


def test_copies_are_found_among_many():
    random = np.random.default_rng(0)
    bits = random.integers(0, 2, (20_000, 1024), np.uint8)
    bits[-100:] = bits[:100] ^ (random.random((100, 1024)) < 0.12)
    assert similar_pairs(np.packbits(bits, axis=1)) == [(i, 19_900 + i) for i in range(100)]


@pytest.mark.slow
def test_isbis_pairs_are_found_without_its_patient_column(real_data, tmp_path, state):
    shutil.copytree(real_data / "ceph/isbi/images", tmp_path / "images")
    rows = list(csv.DictReader((real_data / "ceph/isbi/senior.csv").read_text().splitlines()))
    (tmp_path / "t.csv").write_text("\n".join(["image,label", *(f"{row['image']},I" for row in rows)]))
    site = load(tmp_path, state, CEPH, table="t.csv", one_image_per_patient=True)
    files = defaultdict(list)
    for row in rows:
        files[row["patient"]].append(row["image"])
    found = {note.split(": ")[1] for note in site.notes if "treated as one" in note}
    assert found == {", ".join(pair) for pair in files.values() if len(pair) > 1}
    assert (site.summary.shared_pictures, site.summary.patients) == (23, 377)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "images"), [("kermany", 500), ("noor", 575)])
def test_neighbouring_oct_scans_are_not_copies(real_data, state, name, images):
    site = load(real_data / "oct" / name, state, label_map={"drusen": "amd"}, one_image_per_patient=True)
    assert (site.summary.patients, site.summary.shared_pictures) == (images, 0)
