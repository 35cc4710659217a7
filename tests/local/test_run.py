"""`fedwright run`, disturbed as a user's machine would disturb it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from fedwright.api.load import load_experiment
from fedwright.local.states import states_of
from tests.support.disks import small_disk
from tests.support.federation import Lab, build_in_this_process, outcome, wait_for
from tests.support.images import write_folders
from tests.support.specs import FEDWRIGHT, ROOT, fedwright, synthetic_sites, tiny, write_experiment

pytestmark = pytest.mark.slow

TRAINING = {"rounds": 100, "batchSize": 16, "patience": 0, "selection": "loss"}


class Running:
    def __init__(self, process):
        self.process = process

    def next_round(self):
        """Wait for a round that has not been reported yet, and return its number."""
        return int(next(line for line in self.process.stderr if line.startswith("Round")).split()[1])

    @property
    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, module):
        return next(child for child in self.children if module in child.cmdline())

    def end(self):
        text = self.process.stderr.read()
        assert "Traceback" not in text
        return self.process.wait(), text


@contextmanager
def running(file, out, prefix=()):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits an ignored Ctrl-C
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # one thread, as in a `Lab`, so the same bits

    command = [*prefix, FEDWRIGHT, "run", file, "--out", out]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, preexec_fn=prepare, **pipes) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_run_that_is_stopped_and_killed_resumes_and_refuses_to_become_another(tmp_path, monkeypatch):
    scans, out = tmp_path / "scans", tmp_path / "my out"
    write_folders(scans, ["normal", "amd"], 60, "north")
    sites = [{"name": "north", "data": {"path": str(scans), "patientPattern": r"-(\d+)-\d+\.png"}}]
    spec = tiny(sites=sites, training=TRAINING, strategy={"name": "apfl"})
    file = write_experiment(tmp_path / "spec.yaml", spec)

    with running(file, out) as run:
        reached, children = run.next_round(), run.children
        run.process.send_signal(signal.SIGINT)
        status, text = run.end()
    assert (status, all(map(is_gone, children))) == (130, True)
    assert f"fedwright run {file} --out '{out}'" in text

    changed = write_experiment(tmp_path / "changed.yaml", spec | {"strategy": {"name": "fedavg"}})
    assert "spec.strategy.name was apfl" in fedwright("run", changed, "--out", out, status=2).stderr

    with running(file, out) as run:
        assert run.next_round() >= reached
        children = run.children
        run.child("fedwright.site").suspend()
        assert "another fedwright run is using" in fedwright("run", file, "--out", out, status=2).stderr
        run.child("fedwright.site").resume()
        run.process.kill()
    wait_for(lambda: all(map(is_gone, children)), 30)

    with running(file, out) as run:
        run.next_round()
        for module in ("fedwright.server", "fedwright.site"):
            run.child(module).kill()
        assert run.end()[0] == 0
    states = states_of(str(out))
    assert not [*out.glob("checkpoints"), *out.rglob("*.partial"), *states.rglob("private"), *states.rglob("*.key")]

    next(scans.glob("amd/*")).rename(tmp_path / "moved.png")
    assert "images or labels have changed" in fedwright("run", file, "--out", out, status=2).stderr

    write_folders(scans, ["normal", "amd"], 60, "north")
    build_in_this_process(monkeypatch)
    calm = Lab(load_experiment(file).spec, tmp_path / "calm")
    calm.run()
    assert outcome(out) == outcome(calm.folder)


def test_a_full_output_folder_gives_a_clear_error_and_resumes(tmp_path):
    file = write_experiment(tmp_path / "spec.yaml", tiny(sites=synthetic_sites("north"), training=TRAINING))
    out = tmp_path / "disk" / "out"
    with small_disk(out.parent) as disk:
        with running(file, out, disk.enter) as run:
            reached = run.next_round()
            wait_for(lambda: disk.fill() or run.process.poll() is not None)
            mid_run = run.end()
        disk.fill()
        with running(file, out, disk.enter) as run:
            at_the_start = run.end()
        for status, text in (mid_run, at_the_start):
            assert status == 1
            assert "resume" in text
            assert "make room" in text or "free some space" in text
        disk.make_room()
        with running(file, out, disk.enter) as run:
            assert run.next_round() >= reached
            assert run.end()[0] == 0
        assert (disk.path / "out/report.html").exists()


def test_a_short_chaos_run_changes_no_model():
    command = [sys.executable, ROOT / "benchmarks/chaos.py", "--kills", "20", "--only", "scaffold,study"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "20 kills, landed" in done.stdout
