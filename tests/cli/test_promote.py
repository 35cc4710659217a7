"""Retraining as a user does it on one machine, and the commands of a registry."""

import json

import pytest

import fedwright
from fedwright.api.resources.status import ExperimentStatus
from fedwright.local.states import states_of
from fedwright.outputs.cluster import results_url
from fedwright.promotion.registry import Registry
from fedwright.results.lineage import SiteTest
from fedwright.storage import open_storage
from tests.support.commands import command, folder_site, model_file, rows
from tests.support.retraining import TASK, TRAINING, draft
from tests.support.specs import read_result, tiny, write_experiment


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-cluster"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    made = Registry(open_storage("models"))
    made.add(*draft("a", model_file(tmp_path / "a").read_bytes()))
    made.add(*draft("b", judged_against=1, parent=1, outcome="HeldBack", reasons=["at site north, it is worse"]))
    return made


def test_the_pointer_is_moved_by_hand_and_the_history_says_so(registry):
    said = command("promote", "models", 2, "--reason", "checked\x1b[2J").stdout
    assert "in place of version 1" in said and "at site north, it is worse" in said
    assert "already" in command("promote", "models", 2).stdout
    lines = command("versions", "models").stdout.splitlines()
    assert lines[2].split() == ["*", "2", "2027-01-04", "02:00", "held", "back", "1", "1", "-", "amd-b"]
    assert "1 -> 2  by hand" in lines[-1] and "\x1b" not in lines[-1]
    command("promote", "./models/", 1)
    listed = json.loads(command("versions", "models", "--json", "--latest", 1).stdout)
    assert (listed["current"], [each["number"] for each in listed["versions"]], len(listed["history"])) == (1, [2], 3)


def test_the_lowest_figure_includes_a_site_that_lacks_a_class_and_names_one_that_withholds(registry):
    sites = {
        "north": SiteTest(patients=40, candidate={"auc": 0.99, "balancedAccuracy": 0.3}),
        "healthy": SiteTest(patients=10, candidate={"auc": None, "balancedAccuracy": 0.6}),
        "small": SiteTest(candidate={"auc": None, "balancedAccuracy": None}, withheld=True),
    }
    registry.add(*draft("c", judged_against=1, sites=sites))
    lines = command("versions", "models").stdout.splitlines()
    assert "0.600 (balanced accuracy)" in lines[3] and "without small" in lines[4]


def test_the_other_versions_are_listed_when_the_current_one_s_record_is_lost(registry, tmp_path):
    (tmp_path / "models" / registry.index().versions[0].record).unlink()
    listed = command("versions", "models")
    assert "Version 1 is left out" in listed.stderr and "amd-b" in listed.stdout
    assert "in place of version 1" in command("promote", "models", 2).stdout


def test_a_folder_that_is_no_registry_does_not_hide_the_schedule_of_its_name(registry, tmp_path):
    (tmp_path / "amd").mkdir()
    assert (
        "the folder amd is no registry, so it was taken for a schedule"
        in command("pull", "amd", "--out", "amd", status=2).stderr
    )


def test_a_model_is_pulled_but_over_no_other(registry, tmp_path):
    command("pull", "models", 2, "--out", "live")
    assert (tmp_path / "live/model.safetensors").read_bytes() == b"model of b"
    command("pull", "models", "--out", "live")
    assert (tmp_path / "live/model.safetensors").read_bytes() == (tmp_path / "a").read_bytes()
    (tmp_path / "live/version.json").unlink()
    assert "choose another folder" in command("pull", "models", "--out", "live", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["promote", "models", 0], "has no version 0"),
        (["promote", "./typo", 1], "there is no registry at"),
        (["versions", "typo"], "typo is no folder, so it was taken for a schedule"),
        (["versions", "https://models/amd"], "neither a path nor an s3:// URL"),
    ],
)
def test_a_wrong_registry_or_version_is_refused(registry, tmp_path, arguments, says):
    assert says in command(*arguments, status=2).stderr
    assert registry.index().current == 1 and not (tmp_path / "typo").exists()


def test_fetch_says_that_a_run_was_skipped():
    skipped = {"outcome": "Skipped", "message": "Nothing was trained."}
    status = ExperimentStatus(phase="Succeeded", results="s3://models/amd", promotion=skipped)
    with pytest.raises(fedwright.FedwrightError, match=r"amd was skipped, so it has no results\. Nothing was trained"):
        results_url("amd", status)


@pytest.mark.slow
def test_local_runs_share_their_sites_state_and_a_skipped_folder_is_used_again(tmp_path):
    def spec(name, **fields):
        sites = [folder_site(tmp_path, "north", images, split={"test": 0.3})]
        return write_experiment(tmp_path / name, tiny(task=TASK, sites=sites, training=TRAINING, **fields))

    images, gate = 160, {"registry": "models", "margin": 1}
    said = command("run", spec("gate.yaml", promotion=gate), "--out", tmp_path / "one").stdout
    assert "Gate: Version 1 is now the current model" in said
    skipped = fedwright.run(tmp_path / "gate.yaml", tmp_path / "two")
    assert (skipped.result, skipped.verdict.outcome) == (None, "Skipped")

    images = 200
    assert fedwright.run(spec("gate.yaml", promotion=gate), tmp_path / "two").verdict.current == 2
    assert read_result(tmp_path / "two")["promotion"]["version"]["sites"]["north"]["exposure"] == "none"
    assert not (tmp_path / "two" / "skipped.json").exists()
    scan = next((tmp_path / "north").rglob("*.png"))
    predicted = [rows(command("predict", tmp_path / model, scan).stdout) for model in ("models", "two")]
    assert predicted[0] == predicted[1]

    command("promote", tmp_path / "models", 1)
    (tmp_path / "two" / "report.html").unlink()
    said = command("run", tmp_path / "gate.yaml", "--out", tmp_path / "two").stdout
    assert "Today the current model is version 1, chosen by hand" in said and "is now the current" not in said
    assert (tmp_path / "two" / "report.html").exists()

    images = 240
    command("check", spec("start.yaml", startFrom="two"), "--out", tmp_path / "three")
    states = (tmp_path / "models.sites/north", states_of(str(tmp_path / "three")) / "north")
    before, after = (json.loads((each / "datasets/data/splits.json").read_text())["patients"] for each in states)
    assert before.items() < after.items()
    assert [len([*each.glob("trained/*")]) for each in states] == [2, 2]
