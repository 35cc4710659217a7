import json
import shutil
import subprocess
import sys
import tempfile

import pytest
from PIL import Image

import fedwright
from tests.support import specs
from tests.support.commands import LANDMARKS, command, finished_run, folder_site, landmark_site
from tests.support.specs import tiny, write_experiment


def spec_for(root, *sites, **fields):
    return write_experiment(root / "spec.yaml", tiny(sites=list(sites), **fields))


def test_it_counts_each_site_and_names_what_was_left_out(tmp_path):
    spec = spec_for(tmp_path, folder_site(tmp_path, "north"), folder_site(tmp_path, "south", 48))
    normal = tmp_path / "north" / "normal"
    (normal / "caf\udce9-1-9.png").write_text("no image")
    shutil.copy(normal / "normal-1-1.png", normal / "normal-1-8.png")

    found = json.loads(command("check", spec, "--json").stdout)
    north = found["sites"]["north"]
    assert (found["format"], found["ok"], found["problems"]) == (1, True, [])
    assert [north["data"][key] for key in ("images", "patients", "unreadable", "duplicates")] == [40, 10, 1, 1]
    assert north["data"]["splits"] == {"train": [12, 12], "validation": [4, 4], "test": [4, 4]}
    assert found["sites"]["south"]["data"]["images"] == 48

    text = command("check", spec).stdout
    assert "Site north: 40 images of 10 patients" in text
    assert "1 unreadable, 1 duplicate\n" in text
    assert r"caf\xe9-1-9.png" in text and "normal-1-8.png" in text


def test_one_picture_under_two_patients_is_reported(tmp_path):
    spec = spec_for(tmp_path, folder_site(tmp_path, "north"))
    normal = tmp_path / "north" / "normal"
    Image.open(normal / "normal-1-1.png").save(normal / "normal-3-9.jpg", quality=95)
    text = command("check", spec).stdout
    assert "of 9 patients" in text and "who then count as one: 1\n" in text
    assert "normal-1-1.png" in text and "normal-3-9.jpg" in text


def test_it_leaves_nothing_behind(tmp_path, monkeypatch):
    spec = spec_for(tmp_path, folder_site(tmp_path, "north"))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert fedwright.check(spec).ok
    assert sorted(tmp_path.rglob("*")) == before


def test_out_keeps_the_splits_and_the_default_does_not(tmp_path):
    site = folder_site(tmp_path, "north", 80)

    def fingerprint(seed, **options):
        site["data"]["splitSeed"] = seed
        return fedwright.check(spec_for(tmp_path, site), **options).sites["north"].data.fingerprint

    assert fingerprint(1) != fingerprint(2)
    assert fingerprint(1, out=tmp_path / "out") == fingerprint(2, out=tmp_path / "out") == fingerprint(1)


def test_every_faulty_site_is_reported(tmp_path):
    gone = {"name": "gone", "data": {"path": "nowhere", "oneImagePerPatient": True}}
    spec = spec_for(
        tmp_path, gone, folder_site(tmp_path, "fine"), folder_site(tmp_path, "odd", classes=["normal", "cnv"])
    )
    done = command("check", spec, status=2)
    assert "Site fine: 40 images" in done.stdout and "ready" not in done.stdout
    assert "error: site gone: spec.sites[0].data.path" in done.stderr
    assert "error: site odd: spec.sites[2].data has labels" in done.stderr
    problems = json.loads(command("check", spec, "--json", status=2).stdout)["problems"]
    assert [(each["site"], each["reason"]) for each in problems] == [("gone", "DataMissing"), ("odd", "UnknownLabel")]


def test_a_hospital_checks_only_its_own_data(tmp_path):
    elsewhere = {"name": "south", "data": {"claimName": "scans"}}
    spec = spec_for(tmp_path, folder_site(tmp_path, "north"), elsewhere)
    shutil.rmtree(tmp_path / "north" / "amd")
    done = command("check", spec, "--site", "north")
    assert "Site north is ready" in done.stdout
    assert "warning: No image of the class amd is at north" in done.stderr
    assert "spec.sites[1].data: the site has no images" in command("check", spec, "--site", "south", status=2).stderr
    assert "use one of north, south" in command("check", spec, "--site", "east", status=2).stderr


def test_too_many_folds_are_found_before_training(tmp_path):
    site = folder_site(tmp_path, "north")
    assert fedwright.check(spec_for(tmp_path, site, study={"folds": 3})).ok
    assert "use fewer folds" in command("check", spec_for(tmp_path, site, study={"folds": 12}), status=2).stderr


def test_landmarks_at_only_some_sites_are_found_before_training(tmp_path):
    task = {key: value for key, value in LANDMARKS.items() if key != "head"} | {"imageSize": 32}
    sites = landmark_site(tmp_path, "points"), folder_site(tmp_path, "plain", 48, task["classes"], anbStandard="dicle")
    done = command("check", spec_for(tmp_path, *sites, task=task, model={}), status=2)
    assert "plain has none; add them, or set task.head: class" in done.stderr
    assert "different ANB standards" in done.stderr


def test_a_missing_file_of_weights_is_found_before_training(tmp_path):
    spec = spec_for(tmp_path, folder_site(tmp_path, "north"), model={"weights": "first.safetensors"})
    assert "spec.model.weights" in command("check", spec, status=2).stderr


def wrong_field(root):
    spec_for(root, folder_site(root, "north"), training={"epochs": 3})
    return "spec.training.epochs: unknown field; did you mean localEpochs?"


def missing_folder(root):
    spec_for(root, {"name": "north", "data": {"path": "nowhere", "oneImagePerPatient": True}})
    return f"spec.sites[0].data.path: the folder {root}/nowhere does not exist"


def empty_class(root):
    spec_for(root, folder_site(root, "north"))
    for file in (root / "north" / "amd").iterdir():
        file.unlink()
    return f"{root}/north/amd holds no image. Add images"


def class_that_no_site_has(root):
    spec_for(root, folder_site(root, "north"), task={"classes": ["normal", "amd", "dme"], "imageSize": 32})
    return "spec.task.classes: no site has a training image of 'dme'; add some"


@pytest.mark.parametrize(
    "mistake", [wrong_field, missing_folder, empty_class, pytest.param(class_that_no_site_has, marks=pytest.mark.slow)]
)
def test_check_and_run_refuse_the_same_mistakes(tmp_path, mistake):
    message = mistake(tmp_path)
    assert message in command("check", tmp_path / "spec.yaml", status=2).stderr
    assert message in command("run", tmp_path / "spec.yaml", "--out", tmp_path / "out", status=2).stderr


@pytest.mark.slow
def test_a_run_reports_what_check_did(tmp_path_factory):
    run = finished_run(tmp_path_factory)
    assert {name: site.data for name, site in run.checked.sites.items()} == run.result.data
    (warning,) = run.checked.warnings
    assert "Site south's intensities are far" in warning
    assert warning in run.result.warnings
    assert "intensities are far from those of north" in (run.out / "report.html").read_text()


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *map(str, arguments)], capture_output=True, text=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_commands_import_only_what_they_need(tmp_path):
    """Start-up time is the imports' time."""
    heavy = {"torch", "flwr", "boto3", "kubernetes", "scipy"}
    assert not imported_by("-c", "import fedwright; fedwright.run") & {*heavy, "numpy", "pydantic", "typer"}
    assert not imported_by(specs.FEDWRIGHT, "--help") & {*heavy, "numpy", "pydantic"}
    checking = imported_by(specs.FEDWRIGHT, "check", spec_for(tmp_path, folder_site(tmp_path, "south")))
    assert "fedwright.data.dataset" in checking and not checking & heavy
    wrong_field(tmp_path)
    for arguments in (["check"], ["run", "--out", tmp_path / "out"]):
        assert not imported_by(specs.FEDWRIGHT, *arguments, tmp_path / "spec.yaml") & {*heavy, "numpy"}
