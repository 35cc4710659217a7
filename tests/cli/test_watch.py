"""The cluster is a list of answers behind HTTP, since tests/e2e has the real one."""

import re

import pytest

from tests.cli.test_fetch import EXPERIMENT, closed_port, cluster  # noqa: F401
from tests.support.commands import command


def experiment(phase, uid="1", generation=1, north="Connected", **status):
    sites = [{"name": "north", "state": north, "node": "a"}, {"name": "south", "state": "Connected"}]
    status = {"phase": phase, "observedGeneration": 1, "runs": 1, "run": 1, "rounds": 2, "sites": sites} | status
    return {"metadata": {"uid": uid, "generation": generation}, "status": status}


DONE = experiment("Succeeded", round=2, results="s3://models/amd-1")


@pytest.fixture
def watch(cluster, monkeypatch):  # noqa: F811
    def watch(*answers, status=0):
        remaining = iter(answers)

        def advance(_=None):
            cluster[EXPERIMENT] = next(remaining)

        advance()
        monkeypatch.setattr("fedwright.cli.watch.time.sleep", advance)
        return command("watch", "amd", status=status)

    return watch


def test_each_change_is_one_line_and_an_outage_is_waited_out(watch):
    best = {"metric": "auc", "value": 0.9, "round": 1}
    training = experiment("Training", round=1, best=best, secondsLeft=600, warnings=["slow\x1b[2J"])
    said = watch(experiment("Waiting", north="Queued"), training, 503, 503, training, DONE)
    lines = said.stderr.splitlines()
    assert "Trying again" in lines.pop(-2)
    assert lines == [
        "amd: Waiting, round 0 of 2",
        "  north: Queued on a",
        "  south: Connected",
        "warning: slow [2J",
        "amd: Training, round 1 of 2, best validation AUC 0.900 in round 1, about 10 min left",
        "  north: Connected on a",
        "amd: Succeeded, round 2 of 2",
    ]
    assert said.stdout == "Results: s3://models/amd-1\nTo download them: fedwright fetch amd\n"


@pytest.mark.parametrize(("metric", "title"), [("mae", "mean absolute error"), ("loss", "loss"), ("later", "later")])
def test_the_best_round_is_shown_by_any_figure(watch, metric, title):
    training = experiment("Training", round=1, best={"metric": metric, "value": 4.5, "round": 1})
    assert f"best validation {title} 4.500 in round 1" in watch(training, DONE).stderr


def test_the_last_lines_say_whether_the_model_works(watch):
    site = {"name": "north", "message": "found 0 of 15 patients with amd\x1b[2J"}
    model = {"outcome": "Fails", "message": "The model does not work.", "sites": [site]}
    said = watch(experiment("Succeeded", results="s3://models/amd-1", model=model)).stdout
    assert said.startswith("The model does not work.\n  north: found 0 of 15 patients with amd [2J\nResults: ")


def test_a_terminal_gets_a_table(watch, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    blocked = experiment("Waiting", sites=[{"name": "north", "state": "Blocked", "message": "word " * 30 + "[fix]"}])
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", watch({"metadata": DONE["metadata"]}, blocked, DONE).stderr)
    assert re.search(r"SITE +STATE +NODE +NOTE *\nnorth +Blocked +word", text) and "[fix]" in text
    assert re.search(r"\nThe operator has not seen it yet", text)


@pytest.mark.parametrize(
    ("answers", "status", "says"),
    [
        ([experiment("Failed", reason="Diverged", message="Lower it.")], 1, "amd failed (Diverged): Lower it."),
        ([experiment("Failed", generation=2), experiment("Suspended"), DONE], 0, "Results"),
        ([experiment("Succeeded", promotion={"outcome": "HeldBack", "message": "north fell"})], 0, "HeldBack: north"),
        ([experiment("Training"), 404], 1, "was deleted"),
        ([experiment("Training"), experiment("Succeeded", uid="2")], 1, "was deleted"),
        ([404], 2, "there is no FederatedExperiment amd"),
        ([experiment("Dreaming")], 2, "cannot read"),
    ],
)
def test_the_exit_status_follows_the_outcome(watch, answers, status, says):
    said = watch(*answers, status=status)
    assert says in said.stdout + said.stderr
