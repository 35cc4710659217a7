"""`init` on folders that are laid out as public data sets and hospital exports are."""

import pytest
import yaml

import fedwright
from fedwright.common.errors import InputError
from tests.support.images import save, scan

N = range(24)


def site(root, files, **tables):
    for index, name in enumerate(files):
        save(root / "site" / name, scan(index)[::2, ::2], format="PNG")
    for name, (header, *rows) in tables.items():
        (root / "site" / f"{name}.csv").write_text("\n".join([header, *rows]))
    draft = fedwright.init(root / "site", out=root / "spec.yaml")
    spec = yaml.safe_load(draft.text)["spec"]
    return draft, spec["task"].get("classes"), spec["sites"][0]["data"]


def checked(root, one_each=False):
    spec = root / "spec.yaml"
    if one_each:
        spec.write_text(spec.read_text().replace("# oneImagePerPatient: true", "oneImagePerPatient: true"))
    found = fedwright.check(spec)
    assert found.problems == []
    return found.sites["site"]


def test_grades_beside_test_images_and_a_sample_submission(tmp_path):
    ids = [f"{n * 7919 + 0xA0000:06x}" for n in range(30)]
    _, classes, data = site(
        tmp_path,
        [f"{'train' if n < 24 else 'test'}_images/{each}.png" for n, each in enumerate(ids)],
        train=["id_code,diagnosis", *(f"{ids[n]},{n % 5}" for n in N)],
        test=["id_code", *ids[24:]],
        sample_submission=["id_code,diagnosis", *(f"{each},0" for each in ids[24:])],
    )
    assert (classes, data) == (["0", "1", "2", "3", "4"], {"path": "site", "table": "train.csv"})
    found = checked(tmp_path, one_each=True)
    assert found.data.images == 24 and "does not list them: 6 files" in found.notes[0]


def test_one_hot_columns(tmp_path):
    rows = [f"ISIC_{n:07},{n % 2}.0,{1 - n % 2}.0,0.0" for n in N]
    _, classes, _ = site(tmp_path, [f"ISIC_{n:07}.jpg" for n in N], truth=["image,MEL,NV,UNK", *rows])
    assert classes == ["MEL", "NV"]
    assert [sum(counts) for counts in zip(*checked(tmp_path, True).data.splits.values(), strict=True)] == [12, 12]


def test_lesions_are_taken_for_patients(tmp_path):
    rows = [f"HAM_{n // 2},ISIC_{n},{('nv', 'mel')[n // 2 % 2]},histo,{40 + n}.0" for n in N]
    files = [f"HAM_images_part_{n % 2}/ISIC_{n}.jpg" for n in N]
    draft, classes, data = site(tmp_path, files, metadata=["lesion_id,image_id,dx,dx_type,age", *rows])
    assert (classes, data["columns"]) == (["mel", "nv"], {"patient": "lesion_id"})
    assert "oneImagePerPatient" not in draft.text and checked(tmp_path).data.patients == 12


def test_patients_in_another_table_are_not_passed_over(tmp_path):
    truth, more = [f"{n},{n % 2}" for n in N], [f"{n},P{n // 2}" for n in N]
    draft, *_ = site(tmp_path, [f"{n}.jpg" for n in N], truth=["image,label", *truth], more=["image,patient_id", *more])
    assert "'patient_id' of more.csv" in draft.to_do[0] and "oneImagePerPatient" not in draft.text


def test_blank_labels_splits_and_two_folders_of_the_same_names(tmp_path):
    rows = [f"{n},{('0.0', '1.0')[n % 2] if n else ''},{n},{('test', 'train')[n < 18]}" for n in N]
    files = [f"{folder}/{n}.png" for folder in ("images", "small") for n in N]
    _, classes, data = site(tmp_path, files, labels=["id,glaucoma,subject,set", *rows])
    assert (classes, data["ignoreLabels"], data["imageFolder"]) == (["0", "1"], [""], "images")
    assert data["columns"] == {"label": "glaucoma", "split": "set"}
    assert checked(tmp_path).data.splits["test"] == [3, 3]


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("label", lambda n: 40 + n // 2, "look like ages"),
        ("age", lambda n: 40 + n // 2, "columns.label"),
        ("Finding Labels", lambda n: ("No Finding", "Edema|Mass")[n % 2], "several findings"),
        ("amd,glaucoma", lambda n: f"{n % 2},{int(n % 3 == 0)}", "4 rows mark several"),
    ],
)
def test_a_table_without_classes_is_not_called_ready(tmp_path, header, cells, cause):
    rows = [f"{n}.png,{n},{cells(n)}" for n in N]
    draft, classes, _ = site(tmp_path, [f"images/{n}.png" for n in N], labels=[f"image,patient,{header}", *rows])
    assert classes is None and cause in draft.to_do[1]
    with pytest.raises(InputError, match="classes: required"):
        fedwright.check(tmp_path / "spec.yaml")


@pytest.mark.parametrize("header", ["age", "label", "axial length"])
def test_a_column_of_numbers_points_to_regression(tmp_path, header):
    rows = [f"{n}.png,{n},{n},{40 + n / 2}" for n in N]
    draft, *_ = site(tmp_path, [f"images/{n}.png" for n in N], labels=[f"image,patient,scan_no,{header}", *rows])
    targets = yaml.safe_load(draft.to_do[1].partition("set task.kind: regression and task.targets:")[2].rstrip("."))
    assert targets == [header]


@pytest.mark.parametrize("folders", ["34 51 67", "age_20 age_30", "20-39 40-59", "5y 8y", "2019 2020", "A0017 A0023"])
def test_ages_years_and_ids_are_no_classes(tmp_path, folders):
    draft, classes, _ = site(tmp_path, [f"{folder}/{n}.png" for folder in folders.split() for n in range(2)])
    assert classes is None and "look like ages" in draft.to_do[1]


@pytest.mark.parametrize(
    "folders",
    [
        "images masks",
        "imagesTr labelsTr",
        "train_images test_images",
        "batch1 batch2",
        "HAM10000_images_part_1 HAM10000_images_part_2",
        "ISIC_Training_Input ISIC_Test_Input",
        "patient01 patient02",
        "raw processed",
        "left right",
    ],
)
def test_storage_folders_are_no_classes(tmp_path, folders):
    with pytest.raises(InputError, match="store images, and are no classes"):
        site(tmp_path, [f"{folder}/1.png" for folder in folders.split()])


@pytest.mark.parametrize(
    "folders", ["0 1 2", "grade_1 grade_2", "T1 T2", "amd_images cnv_images", "control case", "CD UC"]
)
def test_classes_with_such_words_or_numbers_stay(tmp_path, folders):
    assert site(tmp_path, [f"{folder}/1.png" for folder in folders.split()])[1] == folders.split()


def test_class_folders_are_found_among_and_below_storage(tmp_path):
    files = [f"images/{folder}/1.png" for folder in ("normal", "amd", "thumbnails")] + ["masks/amd/1.png"]
    _, classes, data = site(tmp_path, files)
    assert (classes, data["path"], data["ignoreLabels"]) == (["normal", "amd"], "site/images", ["thumbnails"])


def test_folders_that_may_hide_the_classes_are_pointed_out(tmp_path):
    files = [f"{top}/{label}/1.png" for top in ("north", "south") for label in ("amd", "normal")]
    assert "each class folder holds amd, normal" in site(tmp_path / "a", files)[0].to_confirm[0]
    assert site(tmp_path / "b", ["train_amd/1.png", "test_amd/1.png", "train_normal/1.png"])[1] is None


def test_a_table_in_a_class_folder_does_not_replace_the_folders(tmp_path):
    files = [f"{label}/{label}{n}.png" for label in ("amd", "normal") for n in range(2)]
    assert site(tmp_path, files, **{"amd/grades": ["image,grade", "amd0,1", "amd1,2"]})[1] == ["normal", "amd"]


def test_an_opt_out_list_is_noticed_and_never_taken_for_labels(tmp_path):
    files = [f"{n}.png" for n in N]
    tables = {
        "labels": ["image,label,patient", *(f"{n},{n % 2},P{4700 + n}" for n in N)],
        "Opt-Out": ["patient", "P4703"],
    }
    draft, _, data = site(tmp_path / "one", files, **tables)
    assert data["optOut"] == "Opt-Out.csv" and "opted out" in draft.to_confirm[-1]
    assert checked(tmp_path / "one").data.patients == 23
    draft, *_ = site(tmp_path / "two", files, **tables, withdrawn=["patient", "P4704"])
    assert "Join them" in draft.to_do[0] and not fedwright.check(tmp_path / "two/spec.yaml").ok


def test_findings_per_patient(real_data):
    draft = fedwright.init(real_data / "odir")
    assert "'glaucoma'" in draft.to_do[1] and "classes" not in yaml.safe_load(draft.text)["spec"]["task"]
