import re
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import fedwright
from fedwright.api.load import load_experiment
from fedwright.data import synthetic
from fedwright.draft.patients import suggest
from fedwright.draft.writer import mapping, sequence
from fedwright.tasks.classification.draft import reconcile
from tests.support.commands import command, folder_site, landmark_site
from tests.support.images import save_dicom
from tests.support.images import scan as picture


def drafted(root, *folders):
    """The draft and its spec, which `check` must accept."""
    draft = fedwright.init([root / folder for folder in folders], out=root / "draft.yaml")
    assert draft.to_do == []
    assert fedwright.check(root / "draft.yaml").problems == []
    return draft, load_experiment(root / "draft.yaml").spec


def scans(root, name_of, classes=("normal", "amd")):
    for index, scan in enumerate(synthetic.scans(len(classes), 40, "site")):
        file = root / name_of(classes[scan.label], scan, index)
        file.parent.mkdir(parents=True, exist_ok=True)
        scan.draw().save(file, "PNG", compress_level=1)
        yield file.relative_to(root), classes[scan.label], scan.patient


def test_folders_and_a_table_with_another_name_for_a_class(tmp_path):
    folder_site(tmp_path, "St. Märy", classes=["Normal", "AMD"])
    files = scans(tmp_path / "south", lambda label, scan, index: f"all/{index}.png", ("normal", "drusen"))
    lines = [f"{file};{label};{patient}\r\n" for file, label, patient in files]
    (tmp_path / "south" / "labels.csv").write_text("".join(["Image;Label;Patient\r\n", *lines]), "utf-8-sig")
    (tmp_path / "south" / "billing.csv").write_text("invoice,sum\n1,2\n")

    draft, spec = drafted(tmp_path, "St. Märy", "south")
    first, second = spec.sites
    assert spec.task.classes == ["Normal", "AMD"]
    assert (first.name, first.data.path, first.data.patient_pattern) == ("st-mary", "St. Märy", r"-(\d+)-")
    assert (second.data.table, second.data.label_map) == ("labels.csv", {"drusen": "AMD"})
    assert "40 files between 10 patients" in draft.to_confirm[-2]
    assert "drusen is taken to mean AMD" in draft.to_confirm[-1]


def test_patients_are_never_made_up(tmp_path):
    list(scans(tmp_path / "site", lambda label, scan, index: f"{label}/scan_{index}.png"))
    done = command("init", tmp_path / "site")
    assert "to do: site site: nothing names the patient" in done.stderr
    spec = tmp_path / "spec.yaml"
    spec.write_text(done.stdout)
    assert [problem.reason for problem in fedwright.check(spec).problems] == ["PatientsUnknown"]
    spec.write_text(done.stdout.replace("# oneImagePerPatient: true", "oneImagePerPatient: true"))
    assert fedwright.check(spec).ok


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/{label}-{patient}-{scan}.jpeg",
        "{label}/P{patient:04}_{eye}{scan}.png",
        "{label}/2024_visit{scan}_id{patient}.jp2",
        "{label}/case {patient}/{scan}.png",
        "{label}/512x512/{patient}.{scan}",
    ],
)
def test_the_suggested_pattern_finds_the_true_patients(layout):
    files = {
        layout.format(label="ab"[patient % 2], patient=patient, scan=scan, eye="LR"[scan % 2]): patient
        for patient in range(100, 112)
        for scan in range(1, 5)
    }
    pattern = suggest({name: name[0] for name in files}).pattern
    pairs = {(re.search(pattern, name)[1], patient) for name, patient in files.items()}
    assert len(pairs) == len(dict(pairs)) == 12


def test_a_counter_is_not_a_patient():
    assert suggest({f"{label}/{label}_{n}_512x512.png": label for label in "ab" for n in range(20)}) is None


@pytest.mark.parametrize(
    ("labels", "classes", "maps"),
    [
        ([["amd", "normal"], ["NORMAL ", "Amd"]], ["normal", "amd"], [{}, {}]),
        ([["normal", "drusen"], ["normal", "amd"], ["normal", "amd"]], ["normal", "amd"], [{"drusen": "amd"}, {}, {}]),
        ([["normal", "amd"], ["healthy", "sick"]], ["healthy", "normal", "amd", "sick"], [{}, {}]),
        ([["a", "b"], ["a", "c"], ["a", "b", "c"]], ["a", "b", "c"], [{}, {}, {}]),
        ([["a", "b", "c"], ["a", "b"]], ["a", "b", "c"], [{}, {}]),
        ([["10", "2", "0"]], ["0", "2", "10"], [{}]),
    ],
)
def test_labels_are_paired_only_when_nothing_else_could_be_meant(labels, classes, maps):
    found = reconcile(labels)
    assert (found.names, found.maps) == (classes, maps)


def test_names_stay_text(tmp_path):
    classes = ["no", "010", "null", "a: #b\nkind: x"]
    folder_site(tmp_path, "~1e3", 64, classes)
    draft, spec = drafted(tmp_path, "~1e3")
    plain = yaml.safe_load(draft.text)["spec"]  # YAML 1.1, as kubectl reads it
    assert sorted(spec.task.classes) == sorted(plain["task"]["classes"]) == sorted(classes)
    assert plain["sites"][0]["name"] == "1e3"


@settings(derandomize=True, max_examples=200)
@given(st.text(min_size=1, max_size=64) | st.text("yn01e.-_/:#' ", min_size=1, max_size=4))
def test_any_name_survives_yaml(name):
    assert yaml.safe_load(f"a: {sequence([name])}\nb: {mapping({name: name})}") == {"a": [name], "b": {name: name}}


def test_landmarks_make_a_cephalogram_task(tmp_path):
    landmark_site(tmp_path, "clinic")
    draft, spec = drafted(tmp_path, "clinic")
    assert (spec.task.preset, spec.task.classes, spec.task.head) == ("cephalogram", ["I", "II", "III"], None)
    assert "task.anbStandard" in draft.to_confirm[0]

    landmark_site(tmp_path, "no-sella", sella=False)
    assert "set facing" in fedwright.init(tmp_path / "no-sella").to_do[0]


def test_landmarks_at_only_some_sites_choose_the_class_head(tmp_path):
    landmark_site(tmp_path, "points")
    folder_site(tmp_path, "plain", 48, ["I", "II", "III"])
    assert drafted(tmp_path, "points", "plain")[1].task.head == "class"


def test_split_folders_and_empty_folders_are_no_classes(tmp_path):
    folder_site(tmp_path / "set", "train")
    shutil.copytree(tmp_path / "set" / "train", tmp_path / "set" / "test")
    (tmp_path / "set" / "train" / "New folder").mkdir()
    draft, spec = drafted(tmp_path, "set")
    assert (spec.task.classes, spec.sites[0].data.path) == (["normal", "amd"], "set/train")
    assert any("splits, not classes" in line for line in draft.to_confirm)


def test_what_cannot_be_drafted_is_refused(tmp_path):
    folder_site(tmp_path, "site")
    (tmp_path / "mine.yaml").write_text("mine")
    assert "never overwritten" in command("init", tmp_path / "site", "--out", tmp_path / "mine.yaml", status=2).stderr
    assert (tmp_path / "mine.yaml").read_text() == "mine"
    assert "is not a folder" in command("init", tmp_path / "nowhere", status=2).stderr
    assert "once" in command("init", tmp_path / "site", tmp_path / "site", status=2).stderr
    assert "nothing labels them" in command("init", tmp_path / "site" / "amd", status=2).stderr
    (tmp_path / "site" / "amd" / "labels.csv").write_text("file,diagnosis\na.png,amd\n")
    assert "column 'file' names no file" in command("init", tmp_path / "site" / "amd", status=2).stderr


@pytest.mark.slow
def test_real_scans(real_data, tmp_path):
    _, spec = drafted(tmp_path, real_data / "oct" / "kermany", real_data / "oct" / "noor")
    assert (spec.task.preset, spec.task.classes) == ("oct", ["NORMAL", "DRUSEN"])
    assert spec.sites[0].data.patient_pattern == r"-(\d+)-"
    assert drafted(tmp_path / "ceph", real_data / "ceph" / "isbi")[1].task.preset == "cephalogram"


def test_dicom_files_name_their_patients(tmp_path):
    for index in range(12):
        file = tmp_path / "pacs" / ("normal", "amd")[index % 2] / f"IM-{index // 4}-{index}"
        save_dicom(file, picture(index), PatientID=f"P{index}")
    draft, spec = drafted(tmp_path, "pacs")
    assert spec.sites[0].data.patient_pattern is None and "PatientID" in draft.text
