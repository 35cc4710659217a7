import hashlib
import json
import shutil

import pytest

import fedwright
from fedwright.results.publish import publish
from fedwright.storage import open_storage
from tests.support.commands import command
from tests.support.results import make_result


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def edit(folder, change):
    stored = json.loads((folder / "result.json").read_text())
    change(stored)
    (folder / "result.json").write_text(json.dumps(stored))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    publish(open_storage(str(folder)), make_result(), b"weights")
    return folder


@pytest.fixture
def folder(published, tmp_path):
    return shutil.copytree(published, tmp_path / "result")


def test_lost_files_come_back_as_they_were(published, folder):
    shutil.rmtree(folder / "figures")
    (folder / "metrics.csv").unlink()
    (folder / "report.html").write_text("damaged")
    assert command("report", folder).stdout == f"Report: {folder}/report.html\n"
    assert contents(folder) == contents(published)


def test_out_gets_a_whole_result(published, tmp_path):
    assert fedwright.report(published / "result.json", out=tmp_path / "new") == tmp_path / "new" / "report.html"
    assert contents(tmp_path / "new") == contents(published)


def test_a_renamed_result_alone_is_enough(published, tmp_path):
    shutil.copy(published / "result.json", tmp_path / "result (1).json")
    assert fedwright.report(tmp_path / "result (1).json").read_bytes() == (published / "report.html").read_bytes()


def test_hashes_follow_the_new_files_and_other_fields_stay(folder):
    (folder / "figures" / "old.svg").write_bytes(b"old")
    (folder / "figures" / "mine.svg").write_bytes(b"mine")
    edit(folder, lambda stored: stored["files"].update({"figures/old.svg": hashlib.sha256(b"old").hexdigest()}))
    edit(folder, lambda stored: stored.update(name="renamed", later="kept"))
    fedwright.report(folder)
    files = contents(folder)
    stored = json.loads(files.pop("result.json"))
    assert files.pop("figures/mine.svg") == b"mine"
    assert stored["files"] == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert stored["later"] == "kept" and b"renamed" in files["report.html"]


def test_another_model_is_not_vouched_for(folder):
    (folder / "model.safetensors").write_bytes(b"other")
    assert "is not the model that result.json describes" in command("report", folder, status=2).stderr


def test_nobody_else_s_files_are_replaced(published, folder, tmp_path):
    edit(folder, lambda stored: stored.update(uid="another"))
    (tmp_path / "metrics.csv").write_text("mine")
    before = contents(tmp_path)
    assert "another experiment" in command("report", published, "--out", folder, status=2).stderr
    assert "already has another metrics.csv" in command("report", published, "--out", tmp_path, status=2).stderr
    assert contents(tmp_path) == before


def test_what_is_no_result_is_refused(folder, tmp_path):
    assert "there is no result" in command("report", tmp_path, status=2).stderr
    assert "no fedwright result" in command("report", folder / "report.html", status=2).stderr
