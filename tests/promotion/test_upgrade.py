"""A registry and its sites' records as the first release left them, after two runs on `write_stripes(folder, 40)`."""

import json
import shutil

import pytest
import yaml

from tests.support.commands import command
from tests.support.federation import build_in_this_process
from tests.support.retraining import Series, write_stripes
from tests.support.specs import ROOT

FIXTURE = ROOT / "tests/fixtures/v1/registry"
SPEC = yaml.safe_load((FIXTURE / "amd.yaml").read_text())["spec"]


@pytest.fixture
def series(tmp_path, monkeypatch):
    build_in_this_process(monkeypatch)
    shutil.copytree(FIXTURE / "registry", tmp_path / "registry")
    shutil.copytree(FIXTURE / "registry.sites", tmp_path / "volumes")
    write_stripes(tmp_path / "data", 50)
    return Series(tmp_path)


def test_every_version_opens_whole(series, tmp_path):
    for entry in series.registry.index().versions:
        stored = json.loads((FIXTURE / "registry" / entry.record).read_text())
        assert series.registry.version(entry.number).model_dump(mode="json", exclude_unset=True) == stored
    lines = command("versions", series.registry.url).stdout.splitlines()
    assert "promoted" in lines[1] and "1.000" in lines[1] and "held back" in lines[2]
    command("pull", series.registry.url, "--out", tmp_path / "live")
    assert "amd" in command("predict", tmp_path / "live", tmp_path / "data/north/1.png").stdout.splitlines()[1]


@pytest.mark.parametrize(("listed", "parent"), [("p8", 1), ("P003", None)], ids=["tested", "trained on"])
def test_retraining_goes_on_and_knows_whom_the_old_model_trained_on(series, listed, parent):
    (series.folder / "data/north/opt-out.txt").write_text(listed)
    sites = [series.site("north", optOut="opt-out.txt"), series.site("south")]
    version = series.next(sites=sites, task=SPEC["task"], training=SPEC["training"]).run().promotion.version
    assert (version.parent, version.judged_against, version.current) == (parent, 1, 3)
    assert all(test.current["auc"] == 1 and test.leakage == "none" for test in version.sites.values())
