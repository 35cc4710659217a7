"""A site's state and a model from the first version of decoding, which gave these scans other pixels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

import fedwright
from fedwright.api.messages.protocol import Evaluate
from fedwright.api.resources.privacy import Cap
from fedwright.common.errors import SiteCode
from fedwright.promotion.trained_patients import TrainedPatients
from fedwright.site.dataset import SiteDataset
from fedwright.site.worker import Worker
from fedwright.storage.state_volume import Volume
from tests.support.images import load, refusal, save, save_dicom, scan
from tests.support.private import launch_of, private_spec
from tests.support.specs import tiny, write_experiment

OLD = Path(__file__).parents[2] / "fixtures" / "v1" / "pixels"
KEPT = json.loads((OLD / "state/datasets/data/splits.json").read_text())
TASK = {"preset": "oct", "classes": ["normal", "amd"], "imageSize": 32}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(OLD, tmp_path / "old")


def rename(old, how):
    """Returns the options that give every patient a new id: in the files themselves, or by the files' names."""
    if how == "by pattern":
        return {"patient_pattern": r"(\d+\.dcm)"}
    for file in old.glob("scans/*/*.dcm"):
        dataset = pydicom.dcmread(file)
        dataset.PatientID = f"anonymous{'abcdefghijkl'[int(file.stem)]}"
        dataset.save_as(file)
    return {"patient_pattern": None}


def splits(site):
    """By each image's first patient id."""
    names = (f"p{Path(name).name.partition('.')[0]}" for name in site.names)
    return {(name, ("train", "validation", "test")[split]) for name, split in zip(names, site.splits, strict=True)}


@pytest.mark.parametrize("how", ["by pattern", "in the files"])
@pytest.mark.parametrize("at_once", [True, False])
def test_renamed_patients_keep_their_splits(old, how, at_once):
    state = old / "state/datasets/data"
    if not at_once:
        load(old / "scans", state, patient_pattern=None)
        shutil.rmtree(state / "cache")
    site = load(old / "scans", state, split_seed=7, **rename(old, how))
    assert splits(site) == {*KEPT["patients"].items()}
    assert site.summary.images == 16
    assert KEPT["pictures"].keys().isdisjoint(digest for _, digest in site.identities)
    assert len([*state.glob("cache/*/")]) == 1


@pytest.mark.parametrize("how", ["by pattern", "in the files"])
def test_trained_patients_stay_out_of_a_test_in_another_data_set(old, how):
    site = load(old / "scans", old / "state/datasets/moved", **rename(old, how))
    trained = [file.stem for file in old.glob("state/trained/*")]
    order = Evaluate(run=0, round=1, state=None, split="test", trained_on=trained)
    rows, leakage = TrainedPatients(site, Volume(old / "state", "uid")).unseen(np.arange(16), order)
    fresh = {f"p{Path(site.names[row]).name.partition('.')[0]}" for row in rows}
    assert (fresh, leakage) == ({name for name, split in KEPT["patients"].items() if split != "train"}, "leftOut")


def test_a_budget_is_not_renewed_in_another_data_set(old):
    spec = private_spec(task=TASK, sites=[{"name": "north", "data": {"path": str(old / "scans")}}])
    launch = launch_of(spec, old / "lab", state=old / "state", dataset="moved", cap=Cap(epsilon=10, delta=1e-3))
    assert "others have taken 8" in refusal(SiteCode.BUDGET_SPENT, Worker, launch, [SiteDataset(launch)])


def test_an_old_model_predicts_only_where_decoding_is_unchanged(old):
    window = {"WindowCenter": 2048, "WindowWidth": 4096}
    same = [save(old / "a.png", scan()), save_dicom(old / "b.dcm", scan().astype("u2") * 16, **window)]
    predictor = fedwright.load(old / "model.safetensors")
    answers = [*fedwright.predict(predictor, [*same, old / "scans/normal/0.dcm", old / "scans/amd/1.dcm"])]
    assert predictor.card.decoding == 1
    assert answers[0].probabilities["amd"] == pytest.approx(0.292243, abs=1e-5)  # what its own release gave
    assert [answer.error is None for answer in answers] == [True, True, False, False]
    assert "must be retrained" in answers[2].error


def test_an_old_model_is_no_start_for_changed_pictures(old):
    sites = [{"name": "north", "data": {"path": "scans"}}]
    fields = {
        "task": TASK,
        "sites": sites,
        "startFrom": "model.safetensors",
        "privacy": {"differential": {"epsilon": 8}},
    }
    (problem,) = fedwright.check(write_experiment(old / "spec.yaml", tiny(**fields))).problems
    assert "site north differently from the one that trained it, so it must be retrained" in problem.message
