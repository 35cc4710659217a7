"""A member's state volume as release 0.1.0 left it, after a private experiment on `ct_site`.

That release decoded these slices otherwise, took two spellings for two patients, and ignored a column `patient_id`.
"""

import json
import shutil

import numpy as np
import pytest

from fedwright.api.images import SPLITS
from fedwright.api.messages.protocol import Evaluate
from fedwright.api.resources.privacy import Cap
from fedwright.common.errors import SiteCode
from fedwright.privacy.audit import AuditLog
from fedwright.privacy.differential.budget import Budget
from fedwright.promotion.trained_patients import TrainedPatients
from fedwright.site.dataset import SiteDataset
from fedwright.site.worker import Worker
from fedwright.storage.state_volume import Volume
from tests.support.commands import command
from tests.support.images import refusal
from tests.support.patients import ct_site
from tests.support.private import launch_of, private_spec
from tests.support.specs import ROOT


@pytest.fixture(params=["patient", "patient_id"])
def column(request):
    return request.param


@pytest.fixture(params=["cache", "no cache"])
def launch(request, column, tmp_path):
    state = shutil.copytree(ROOT / "tests/fixtures/v1/site-state" / column, tmp_path / "volume")
    if request.param == "no cache":
        shutil.rmtree(state / "datasets/data/cache")
    data = {"path": str(ct_site(tmp_path / "scans", column)), "table": "labels.csv"}
    return launch_of(private_spec(sites=[{"name": "north", "data": data}]), tmp_path, state=state)


def old_splits(launch, column):
    """By the number of the file."""
    kept = json.loads((launch.state / "datasets/data/splits.json").read_text())["patients"]
    rows = [line.split(",") for line in (launch.data / "labels.csv").read_text().splitlines()[1:]]
    return [kept[row[2].lower() if column == "patient" else f"img{n}"] for n, row in enumerate(rows)]


def numbers(data):
    return [int(name.partition(".")[0]) for name in data.names]


def test_nobody_crosses_between_training_and_test(launch, column):
    before = old_splits(launch, column)
    nearest = [min(split, before[n ^ 1] if n < 24 else split, key=SPLITS.index) for n, split in enumerate(before)]
    expected = {n: split for n, split in enumerate(nearest) if before[n] != "test" or split == "test"}
    assert len(expected) < 40, "the fixture has no patient on both sides"
    for _ in range(2):
        data = SiteDataset(launch).check()
        assert dict(zip(numbers(data), (SPLITS[split] for split in data.splits), strict=True)) == expected
        assert (data.summary.patients, data.summary.duplicates, data.summary.decoding > 1) == (28, 0, True)
        assert any("were test images" in note for note in data.notes)


def test_the_old_model_is_tested_on_none_of_its_patients(launch, column):
    trained = {n for n, split in enumerate(old_splits(launch, column)) if split == "train"}
    (record,) = (launch.state / "trained").iterdir()
    data, order = (
        SiteDataset(launch).check(),
        Evaluate(run=0, round=0, state=None, split="test", trained_on=[record.stem]),
    )
    rows, _ = TrainedPatients(data, Volume(launch.state, launch.uid)).unseen(
        np.arange(len(data.targets["label"])), order
    )
    theirs = trained | {n ^ 1 for n in trained if n < 24}
    assert {numbers(data)[row] for row in rows} == set(numbers(data)) - theirs


@pytest.mark.parametrize("dataset", ["data", "renamed"])
def test_no_budget_is_renewed(launch, dataset):
    assert Budget(launch).spent.epsilon > 7
    later = launch.model_copy(update={"uid": "later", "dataset": dataset, "cap": Cap(epsilon=10)})
    assert "others have taken 8" in refusal(SiteCode.BUDGET_SPENT, Worker, later, [SiteDataset(later)])


def test_the_audit_log_goes_on(launch):
    log = launch.state / "datasets/data/audit.jsonl"
    before = log.read_bytes()
    SiteDataset(launch).check()
    AuditLog(log).append("later", "sent", message="train", bytes=1, sha256="0" * 64)
    assert log.read_bytes().startswith(before)
    assert "research/amd" in command("audit", log).stdout
