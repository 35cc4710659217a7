"""An output folder of release 0.1.0, which has the sites' state in it. Its run was stopped after round 1."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import fedwright
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.common.errors import FedwrightError
from fedwright.local.folder import claim
from tests.support.patients import interrupted_spec, table_site
from tests.support.specs import ROOT, tiny_spec, write_experiment

OLD = ROOT / "tests/fixtures/v1/site-state/interrupted"
SPEC = ExperimentSpec.model_validate(interrupted_spec())


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(OLD, tmp_path / "out")


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_moved_whole(out):
    with claim(out, SPEC) as folder:
        assert contents(folder.state("north")) == contents(OLD / "sites/north")
        assert folder.states.stat().st_mode & 0o777 == 0o700
    assert {file.name for file in out.iterdir()} == {".lock", "checkpoints", "experiment.json", "logs"}


def test_the_state_moves_out_whole(out):
    assert_moved_whole(out)
    assert_moved_whole(out.rename(out.with_name("renamed")))


def test_a_linked_state_stays_where_it_is(out, tmp_path):
    (out / "sites").rename(tmp_path / "disk")
    (out / "sites").symlink_to("../disk")
    assert_moved_whole(out)
    assert contents(tmp_path / "disk/north") == contents(OLD / "sites/north")


def test_a_move_to_another_disk_that_fails_loses_nothing(out, monkeypatch):
    def rename(source, target):
        if source.is_relative_to(out) != target.is_relative_to(out):
            raise OSError(errno.EXDEV, "another disk")
        os.rename(source, target)  # noqa: PTH104

    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "rename", rename)
    monkeypatch.setattr(os, "sync", full)
    with pytest.raises(FedwrightError, match=r"No space left.*XDG_STATE_HOME"), claim(out, SPEC):
        pass
    monkeypatch.setattr(os, "sync", lambda: None)
    assert_moved_whole(out)


def test_a_run_that_starts_from_it_inherits_its_splits_and_records(out, tmp_path):
    lasting = {name: data for name, data in contents(OLD / "sites/north").items() if "trained" in name.parts}
    lasting[Path("datasets/data/splits.json")] = (OLD / "sites/north/datasets/data/splits.json").read_bytes()
    for name in ("before", "after"):
        with claim(tmp_path / name, tiny_spec(startFrom=str(out))) as folder:
            assert lasting.items() < contents(folder.state("north")).items()
        assert_moved_whole(out)


@pytest.mark.slow
def test_it_resumes_with_its_private_state(out, tmp_path):
    table_site(tmp_path / "north", range(24))
    seen = []
    finished = fedwright.run(write_experiment(tmp_path / "spec.yaml", interrupted_spec()), out, on_progress=seen.append)
    rounds = finished.result.runs[0].rounds
    assert ([each.round for each in rounds], round(rounds[0].validation.loss, 3)) == ([*range(1, 13)], 0.7)
    (own,) = finished.own_models
    assert own.is_relative_to(finished.states / "north")
    assert not (out / "sites").exists()
