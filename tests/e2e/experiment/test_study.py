"""A small study, from `kubectl apply` to its results on the researcher's own disk."""

import json
import re

import pytest

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def lab(study_started):
    return study_started[0]


@pytest.fixture(scope="module")
def study(study_started):
    _, experiment, seen = study_started
    experiment.succeeds()
    return experiment, seen


def test_status_shows_the_run_under_way(lab, study):
    _, seen = study
    under_way = [status for status in seen if status.get("title")]
    assert under_way and all(status["columns"]["run"] == f"{status['run']}/6" for status in under_way)
    assert all(re.fullmatch(r"shufflenet, \w+, fold [12] of 2", status["title"]) for status in under_way)
    assert re.match(r"study +Succeeded +6/6 +2/2 +2/2 ", lab.cluster.kubectl("get", "fexp", "study", "--no-headers"))


def test_fetch_downloads_the_results(lab, study, tmp_path):
    results = study[0].status()["results"]
    with lab.fedwright("fetch", "study", cwd=tmp_path) as fetch:
        assert fetch.wait(120) == 0, fetch.stderr.read()
    for name in ("result.json", "model.safetensors", "report.html", "metrics.csv"):
        assert (tmp_path / "study" / name).read_bytes() == lab.fetch(f"{results}/{name}")
    runs = json.loads((tmp_path / "study/result.json").read_bytes())["runs"]
    arms = {(each.get("strategy") or each["arm"], each["fold"]) for each in runs}
    assert arms == {(arm, fold) for arm in ("local", "fedavg", "fedprox") for fold in (0, 1)}
