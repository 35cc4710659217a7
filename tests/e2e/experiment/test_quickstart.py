"""examples/quickstart.yaml, unchanged, on the chart's default storage."""

import json
import re

import pytest

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def lab(quickstart_started):
    return quickstart_started[0]


@pytest.fixture(scope="module")
def quickstart(quickstart_started):
    _, experiment = quickstart_started
    experiment.succeeds()
    return experiment


def test_results_are_in_a_folder_of_its_own(lab, quickstart):
    results = quickstart.status()["results"]
    assert results == f"s3://models/default/quickstart-{quickstart.uid}"
    assert json.loads(lab.fetch(f"{results}/result.json"))["runs"][0]["test"]["pooled"]["auc"] > 0.5
    assert b"synthetic" in lab.fetch(f"{results}/report.html").lower()


def test_kubectl_waits_and_shows_progress(lab, quickstart):
    lab.cluster.kubectl("wait", "--for=condition=Succeeded", "fexp/quickstart", "--timeout=5s")
    header, row = lab.cluster.kubectl("get", "fexp").splitlines()
    assert " ".join(header.split()) == "NAME PHASE RUN ROUND SITES BEST LEFT MODEL WARNINGS REASON AGE"
    assert re.match(r"quickstart +Succeeded +\d+/\d+ +2/2 +(auc|loss) \d\.\d{3} +Works ", row)


def test_events_tell_the_story_without_a_warning(quickstart):
    events = quickstart.until(lambda: ("Normal", "Succeeded") in (found := quickstart.events()) and found)
    assert {("Normal", "Pending"), ("Normal", "Training")} <= set(events)
    assert len(events) == len(set(events)) and all(kind == "Normal" for kind, _ in events), events


def test_nothing_is_left_running_and_no_volume_was_needed(lab, quickstart):
    quickstart.until(lambda: not quickstart.children())
    assert not lab.cluster.list("persistentvolumeclaims")


def test_deleting_it_keeps_the_results(lab, quickstart):
    results = quickstart.status()["results"]
    quickstart.delete()
    assert lab.fetch(f"{results}/model.safetensors")
