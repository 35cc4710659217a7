"""Which test patients a site leaves out, and the one extra test that the gate may ask for."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from fedwright.api.messages.protocol import Evaluate
from fedwright.common.errors import SiteCode
from fedwright.promotion.trained_patients import TrainedPatients
from fedwright.site.guard import Guard
from fedwright.storage.state_volume import Volume
from tests.support.images import load, refusal
from tests.support.retraining import kept_split, write_site
from tests.support.specs import tiny_spec


def order(**fields):
    return Evaluate(**{"run": 0, "round": 1, "state": None, "split": "test"} | fields)


class Site:
    def __init__(self, root):
        self.root, self.folder, self.table = root, root / "north", root / "north" / "labels.csv"
        write_site(self.folder, 80)
        self.first = self.load().summary.fingerprint
        self.kept = {f"patient-north-{patient}" for patient in range(1, 21) if kept_split(patient) == "test"}

    def load(self, dataset="data"):
        self.data = load(self.folder, self.root / dataset, table="labels.csv")
        self.ledger = TrainedPatients(self.data, Volume(self.root / "volume", "uid"))
        self.ledger.record(None)
        self.rows = np.flatnonzero(self.data.splits == 2)
        return self.data

    def tested(self, **fields):
        rows, leakage = self.ledger.unseen(self.rows, order(**fields or {"trained_on": [self.first]}))
        return {self.data.identities[row][0] for row in rows}, leakage


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_training_patient_is_known_again_under_another_name_in_another_data_set(site):
    assert site.tested() == (site.kept, "none")
    write_site(site.folder, 80, lambda patient: "test" if patient == 1 else kept_split(patient))
    site.table.write_text(site.table.read_text().replace("patient-north-1,", "renamed,"))
    site.load("moved")
    assert site.tested() == site.tested(trained_elsewhere=[site.first, "0" * 64]) == (site.kept, "leftOut")
    fresh = site.ledger.unseen(site.rows, order(trained_on=[site.first]))[0]
    assert [site.ledger.too_few(site.rows, fresh, least) for least in (0, 1, 2)] == [False, False, True]


def test_a_test_patient_who_turns_out_to_be_a_training_patient_is_left_out(site):
    shutil.copy(site.folder / "1-1.png", site.folder / "copy.png")
    site.table.write_text(site.table.read_text() + "copy.png,normal,patient-north-9,test\n")
    site.load()
    assert site.tested() == (site.kept - {"patient-north-9"}, "leftOut")


def test_a_training_patient_with_only_new_pictures_is_known_by_another_id(site):
    data = replace(site.data, aliases={"patient-north-9": frozenset({"patient-north-1"})})
    site.ledger = TrainedPatients(data, Volume(site.root / "volume", "uid"))
    assert site.tested() == (site.kept - {"patient-north-9"}, "leftOut")


def test_a_site_says_when_it_has_no_unseen_patient_or_no_record(site):
    write_site(
        site.folder, 80, lambda patient: {"train": "test", "test": "train"}.get(kept_split(patient), "validation")
    )
    site.load()
    assert site.tested()[1] == "all"
    Volume(site.root / "volume", "uid").trained_file(site.first).write_bytes(b"rotten")
    assert site.tested()[1] == "unknown"


def test_the_current_model_is_tested_once_and_only_under_a_gate(tmp_path):
    current, volume = order(variant="current"), Volume(tmp_path, "uid")
    refusal(SiteCode.MESSAGE_REFUSED, Guard(tiny_spec(), "class", "north", volume).evaluate, current)
    guard = Guard(tiny_spec(promotion={"registry": "registry"}), "class", "north", volume)
    for wrong in (order(variant="current", split="validation"), order(split="validation", trained_on=["0" * 64])):
        refusal(SiteCode.MESSAGE_REFUSED, guard.evaluate, wrong)
    guard.evaluate(current)
    for asked, weights in [(order(), b"new"), (current, b"old"), (current, b"old")]:
        guard.claim_test(asked, weights)
    refusal(SiteCode.MESSAGE_REFUSED, guard.claim_test, current, b"a third")
    refusal(SiteCode.MESSAGE_REFUSED, guard.claim_test, order(variant="current", trained_on=["0" * 64]), b"old")
