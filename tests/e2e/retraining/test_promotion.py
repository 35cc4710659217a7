"""One schedule's life: a first model, a second from more data, a third from wrong labels, and one skipped run."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.cluster_lab import Experiment, light, on_node, parked
from tests.support.cluster_schedule import Schedule
from tests.support.retraining import CLASSES, SITES, write_stripes

pytestmark = pytest.mark.e2e

ZONE = "Asia/Kathmandu"


@pytest.fixture(scope="module")
def deliver(lab, nodes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("retraining") / "scans"

    def deliver(patients, **how):
        write_stripes(folder, patients, **how)
        lab.upload("scans", nodes[1], folder)

    return deliver


@pytest.fixture(scope="module")
def ticking(lab):
    """Its runs never get a node. It is made first, so that its minute passes while the others train."""
    yield Schedule(lab, "ticking", parked("a"), schedule="* * * * *")
    lab.cluster.kubectl("delete", "fsch", "ticking")


@pytest.fixture(scope="module")
def schedule(lab, nodes, deliver, ticking):
    """It is due once within the next minutes, and suspended until the data for that run is there."""
    deliver(80)
    data = {site: {"claimName": "scans", "path": f"scans/{site}", "table": "labels.csv"} for site in SITES}
    template = light(
        *({"name": site, "data": data[site]} | on_node(nodes[1]) for site in SITES),
        task={"classes": CLASSES, "imageSize": 32, "augmentation": "none"},
        training={"rounds": 2, "localEpochs": 10, "batchSize": 16, "optimizer": {"learningRate": 0.002}},
    )
    due = (datetime.now(UTC) + timedelta(seconds=65)).astimezone(ZoneInfo(ZONE))
    clock = {"schedule": f"{due.minute} {due.hour} * * *", "timeZone": ZONE, "suspend": True}
    yield Schedule(lab, "amd", template, successfulJobsHistoryLimit=3, **clock)
    lab.cluster.kubectl("delete", "fsch", "amd")


@pytest.fixture(scope="module")
def registry(lab, schedule):
    """Reads the pointer and the versions as an outside program would, from the bucket alone."""
    url = schedule.status()["registry"]
    assert url == f"s3://models/default/schedules/{lab.cluster.namespace}/amd"

    def read():
        pointer = json.loads(lab.fetch(f"{url}/current.json"))
        versions = {each["number"]: json.loads(lab.fetch(f"{url}/{each['record']}")) for each in pointer["versions"]}
        model = hashlib.sha256(lab.fetch(f"{url}/{pointer['model']}")).hexdigest()
        assert model == versions[pointer["current"]]["sha256"]
        return pointer["current"], versions

    return read


def test_the_first_model_is_promoted(lab, schedule, registry):
    status, name, said = schedule.command("trigger")
    assert status == 0, said
    end = schedule.ending(Experiment(lab.cluster, name.strip()))
    assert (end["outcome"], end["version"], end["current"]) == ("Promoted", 1, 1)
    current, versions = registry()
    assert (current, versions[1]["parent"], versions[1]["judgedAgainst"]) == (1, None, None)
    assert hashlib.sha256(lab.fetch(f"{end['results']}/model.safetensors")).hexdigest() == versions[1]["sha256"]


def test_the_second_starts_from_it_and_is_judged_against_it(schedule, registry, deliver):
    deliver(100)
    schedule.annotate("more data")
    end = schedule.ending(schedule.active())
    assert (end["outcome"], end["version"], end["current"]) == ("Promoted", 2, 2), end["message"]
    current, versions = registry()
    assert (current, versions[2]["parent"], versions[2]["judgedAgainst"]) == (2, 1, 1)
    assert versions[2]["sha256"] != versions[1]["sha256"]
    for site in SITES:
        assert [versions[number]["sites"][site]["patients"] for number in (1, 2)] == [16, 20]
        assert versions[2]["sites"][site]["current"]["auc"] > 0.7


def test_the_third_from_corrupted_labels_is_held_back(schedule, registry, deliver):
    deliver(100, corrupt=True)
    schedule.change(suspend=False)
    third = schedule.active()
    assert third.get()["metadata"]["annotations"] == {
        "fedwright.io/scheduled-time": schedule.status()["lastScheduleTime"]
    }
    end = schedule.ending(third)
    assert (end["outcome"], end["version"], end["current"]) == ("HeldBack", 3, 2), end["message"]
    current, versions = registry()
    assert (current, versions[3]["parent"], versions[3]["judgedAgainst"]) == (2, 2, 2)
    [event] = schedule.events("HeldBack")
    for site, test in versions[3]["sites"].items():
        new, old = test["candidate"]["auc"], test["current"]["auc"]
        assert new < 0.5 and old > 0.9
        assert f"site {site}, AUC is {new:.3f} against the current model's {old:.3f}" in event
    assert re.search(r"amd .* Idle .* HeldBack +3 ", schedule.cluster.kubectl("get", "fsch", "amd"))


def test_a_run_without_new_data_is_skipped_and_displaces_no_other(lab, schedule, registry):
    before = registry()
    schedule.annotate("nothing new")
    end = schedule.ending(schedule.active())
    assert end["outcome"] == "Skipped" and "version" not in end and "results" not in end
    assert end["name"] in schedule.events("Skipped")[0]
    assert registry() == before
    runs = schedule.runs().values()
    assert len(runs) == 4 and len({json.dumps(run["spec"], sort_keys=True) for run in runs}) == 1


def test_the_pointer_is_moved_back_by_the_schedules_name(schedule, registry):
    assert schedule.command("promote", "1")[0] == 0
    assert registry()[0] == 1


def test_the_clock_is_on_time(ticking):
    ticking.until(ticking.runs, 90)
    [run] = (each["metadata"] for each in ticking.runs().values())
    due, made = map(
        datetime.fromisoformat, (run["annotations"]["fedwright.io/scheduled-time"], run["creationTimestamp"])
    )
    assert due.second == 0 and timedelta() <= made - due < timedelta(seconds=30)
