import csv
import hashlib
import io
import json

import pytest

from fedwright.common.errors import FedwrightError, InputError
from fedwright.results.publish import publish, read_result, rendered
from fedwright.storage import open_storage
from fedwright.storage.folder import FolderStorage
from tests.support.results import make_result


@pytest.fixture(scope="module")
def study():
    return make_result(baselines=("local", "centralized"), strategies=("fedavg", "apfl", "fedbn"), folds=3)


def table(result):
    return list(csv.DictReader(io.StringIO(rendered(result)["metrics.csv"].decode("utf-8-sig"), newline="")))


def test_every_file_is_stored_with_its_hash_and_can_be_rebuilt(tmp_path, study):
    storage = open_storage(str(tmp_path))
    result = publish(storage, study, b"weights")
    assert result.comparisons
    assert read_result(storage) == result
    assert storage.list() == sorted([*result.files, "result.json"])
    assert result.files == {name: hashlib.sha256(storage.get(name)).hexdigest() for name in result.files}
    rebuilt = rendered(read_result(storage)) | {"model.safetensors": b"weights"}
    assert rebuilt == {name: storage.get(name) for name in result.files}


def test_result_json_has_the_fields_that_scripts_rely_on(tmp_path):
    publish(open_storage(str(tmp_path)), make_result(), b"")
    stored = json.loads((tmp_path / "result.json").read_text())
    (run,) = stored["runs"]
    assert (stored["format"], stored["comparisons"]) == (2, [])
    assert stored["data"]["north"].items() >= {"images": 1800, "unreadable": 0, "duplicates": 2}.items()
    expected = {"arm": "federated", "site": None, "model": "resnet18", "strategy": "fedavg", "fold": 0}
    assert run.items() >= expected.items()
    assert run["rounds"][0].keys() >= {"round", "seconds"}
    for figures in (run["test"]["pooled"], run["test"]["sites"]["north"]):
        assert 0.9 < figures["accuracy"] < figures["auc"] <= 1


def test_a_stored_result_is_never_replaced(tmp_path):
    first = publish(FolderStorage(tmp_path), make_result(), b"earlier")
    assert publish(FolderStorage(tmp_path), make_result(), b"later").files == first.files
    assert (tmp_path / "model.safetensors").read_bytes() == b"earlier"


@pytest.mark.parametrize("damaged", ["model.safetensors", "report.html", "metrics.csv", "result.json"])
def test_a_file_that_is_stored_wrongly_leaves_no_result(tmp_path, damaged):
    class BadDisk(FolderStorage):
        def _write(self, name, data):
            super()._write(name, data[:-1] if name == damaged else data)

    with pytest.raises(FedwrightError, match=damaged) as caught:
        publish(BadDisk(tmp_path), make_result(), b"weights")
    assert caught.value.reason == "StorageCorrupt"
    assert read_result(FolderStorage(tmp_path)) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500],
        lambda _: "",
        lambda _: "[]",
        lambda _: '{"format": 1}',
        lambda text: json.dumps(json.loads(text) | {"runs": []}),
        lambda text: json.dumps(json.loads(text) | {"classes": ["one", "two", "three"]}),
        lambda text: json.dumps(json.loads(text) | {"data": {}}),
    ],
)
def test_a_damaged_result_is_named(tmp_path, damage):
    (tmp_path / "result.json").write_text(damage(make_result().model_dump_json()))
    with pytest.raises(InputError, match=r"result\.json is damaged"):
        read_result(open_storage(str(tmp_path)))


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "result.json").write_text('{"format": 3, "anything": []}')
    with pytest.raises(InputError, match=r"format 3.*upgrade"):
        read_result(open_storage(str(tmp_path)))


def test_a_result_with_added_fields_and_saved_by_a_windows_editor_still_reads(tmp_path):
    result = make_result()
    content = result.model_dump(mode="json")
    content["runs"][0]["added"] = content["runs"][0]["test"]["pooled"]["macro"]["added"] = content["added"] = 1
    (tmp_path / "result.json").write_text(json.dumps(content, indent=2), "utf-8-sig", newline="\r\n")
    assert read_result(open_storage(str(tmp_path))) == result


def test_the_csv_has_every_test_of_every_run(study):
    rows = table(study)
    assert {(row["strategy"], row["test"]) for row in rows if row["arm"] == "federated"} == {
        ("fedavg", "test"),
        ("apfl", "personal"),
        ("apfl", "global"),
        ("fedbn", "personal"),
        ("fedbn", "newcomer"),
    }
    assert {(row["trained_at"], row["site"]) for row in rows if row["arm"] == "local"} == {
        ("north",) * 2,
        ("south",) * 2,
    }
    metrics = next(run for run in study.runs if (run.strategy, run.fold) == ("fedavg", 1)).test.sites["south"]
    found = {
        (r["unit"], r["class"]): r for r in rows if (r["strategy"], r["fold"], r["site"]) == ("fedavg", "1", "south")
    }
    assert len(found) == 6
    assert float(found["image", ""]["auc"]) == metrics.auc
    assert float(found["image", ""]["weighted_f1"]) == metrics.weighted.f1
    assert found["image", ""]["auc_low"] == ""
    assert float(found["patient", ""]["auc_low"]) == metrics.intervals.auc[0]
    assert float(found["patient", "amd"]["sensitivity_high"]) == metrics.intervals.classes[1].sensitivity[1]


def test_class_names_stay_text_in_a_spreadsheet():
    names = ["=1+1", "@SUM(A1)", "-2", "+x", "a;=1+1", 'a,"b"', "<b>x", "ödem"]
    result = make_result(classes=names, synthetic=True)
    rows = table(result)
    assert [row["class"] for row in rows[1:9]] == ["'=1+1", "'@SUM(A1)", "'-2", "'+x", *names[4:]]
    assert {row["scans"] for row in rows} == {"synthetic"}
    content = rendered(result)["metrics.csv"]
    assert content.startswith(b"\xef\xbb\xbf")
    assert b'"a;=1+1"' in content
