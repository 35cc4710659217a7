"""What a site answers, and what it keeps to itself."""

import logging

import numpy as np
import pytest
import torch
from flwr.app import Context, Message, RecordDict
from safetensors.numpy import load, save

from fedwright.api.messages.progress import Failure
from fedwright.api.messages.protocol import DESCRIBE, EVALUATE, TRAIN, Description, Evaluate, Train
from fedwright.common import machine
from fedwright.common.errors import EXIT_BAD_INPUT, FedwrightError
from fedwright.site import worker
from fedwright.site.app import SiteApp
from fedwright.transport import flower, records, wire
from tests.support.federation import UID, Lab, build_in_this_process
from tests.support.images import write_folders
from tests.support.messages import first_model
from tests.support.specs import tiny_spec

PATIENT = "MRN4711"
ROUND = Train(run=0, round=1, state=None, epoch=1, keep=[])
TEST = Evaluate(run=0, round=1, state=None, split="test")


@pytest.fixture
def lab(tmp_path):
    flower.become_runtime()
    return Lab(tiny_spec(), tmp_path)


@pytest.fixture
def model(lab):
    return first_model(lab.spec).weights


def start(lab, **changes):
    return SiteApp(lab.site_launch("north").model_copy(update=changes))


def ask(site, kind, order=None, **tensors):
    return site.app(Message(records.content(order, **tensors), 2, kind), Context(1, 2, {}, RecordDict(), {}))


def code(reply):
    return reply.error.reason if reply.has_error() else None


def test_a_message_outside_the_spec_is_refused_and_harms_nothing(lab, model):
    site, another = start(lab), save({"weight": np.zeros(3, np.float32)})
    refused = [
        ask(site, TRAIN, ROUND, weights=another),
        ask(site, TRAIN, ROUND, weights=b"\x80\x04N."),
        ask(site, TRAIN, ROUND, weights=model, broadcast=b"\x80\x04N."),
        ask(site, TRAIN, ROUND),
        ask(site, TRAIN, "{}", weights=model),
        ask(site, TRAIN, ROUND.model_copy(update={"round": 4}), weights=model),
        ask(site, TRAIN, ROUND.model_copy(update={"run": 1}), weights=model),
        ask(site, EVALUATE, TEST, weights=another),
    ]
    assert [code(reply) for reply in refused] == ["MessageRefused"] * len(refused)
    assert [code(ask(site, TRAIN, ROUND, weights=model)), code(ask(site, EVALUATE, TEST, weights=model))] == [None] * 2


def test_a_second_test_with_other_weights_is_refused_even_after_a_restart(lab, model):
    site, other = start(lab), save({name: np.asarray(2 * tensor) for name, tensor in load(model).items()})
    assert code(ask(site, EVALUATE, TEST, weights=model)) is None
    for each in (site, start(lab)):
        assert [code(ask(each, EVALUATE, TEST, weights=w)) for w in (other, model)] == ["MessageRefused", None]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_site_that_asked_for_a_gpu_never_trains_on_the_cpu(lab, model):
    site = start(lab, device="cuda")
    assert [code(ask(site, DESCRIBE)), code(ask(site, TRAIN, ROUND, weights=model))] == ["GpuMissing"] * 2


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "300000 100000"}, 3),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "1600000 100000"}, 8),
        ({"pods/cpu.max": "200000 100000", "pods/one/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_threads_follow_the_cpu_quota(lab, tmp_path, monkeypatch, files, cpus):
    for name, text in (files | {"own": "0::/pods/one"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: range(8))
    monkeypatch.setattr(worker, "usable_cpus", lambda: machine.usable_cpus(tmp_path, tmp_path / "own"))
    before = torch.get_num_threads()
    described = records.body_of(ask(start(lab, threads=None), DESCRIBE).content, Description)
    threads = torch.get_num_threads()
    torch.set_num_threads(before)
    assert threads == cpus
    assert f"{cpus} thread" in described.device


def test_an_unexpected_error_leaves_as_a_code(lab, model, monkeypatch, caplog):
    monkeypatch.setattr(worker.Worker, "train", lambda *arguments: open(f"/scans/{PATIENT}.png"))  # noqa: PTH123, SIM115
    site = start(lab)
    assert code(ask(site, TRAIN, ROUND, weights=model)) == "SiteCrashed"
    assert "SiteCrashed" in caplog.text
    assert PATIENT not in caplog.text
    assert PATIENT in site.volume.error_file.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("planted", "reason"),
    [
        ([f"{PATIENT}/scan-1-1.png"], "UnknownLabel"),
        ([f"amd/{PATIENT}-{number}-1.png" for number in range(30)], "UnreadableImages"),
        ([f"amd/{PATIENT}-1-1.png"], None),
    ],
)
def test_a_patients_id_reaches_only_the_state_volume(tmp_path, monkeypatch, caplog, planted, reason):
    scans = tmp_path / "scans"
    write_folders(scans, ["normal", "amd"], 120, "north")
    for name in planted:
        (scans / name).parent.mkdir(exist_ok=True)
        (scans / name).write_bytes(b"II*\0" + PATIENT.encode() * 20)
    sites = [{"name": "north", "data": {"path": str(scans), "patientPattern": r"-(\d+)-\d+\.png"}}]
    lab, heard, read = Lab(tiny_spec(sites=sites), tmp_path / "out"), [], wire.Receiver._next
    monkeypatch.setattr(wire.Receiver, "_next", lambda *arguments: heard.append(read(*arguments)) or heard[-1])
    build_in_this_process(monkeypatch)
    caplog.set_level(logging.INFO)
    failure, termination_log = None, lab.folder / "termination-log"
    with lab.hub() as grid, lab.program("north", termination_log=termination_log) as site:
        try:
            lab.serve(grid)
        except FedwrightError as error:
            failure = Failure.of(error)
        grid.finish(failure is None)
        assert site.wait(60) == (EXIT_BAD_INPUT if reason else 0)
    assert (failure and failure.reason) == reason
    assert not reason or (failure.bad_input, termination_log.read_text()) == (True, reason)
    outside = [file.read_bytes() for file in lab.folder.rglob("*") if file.is_file() and "sites" not in file.parts]
    said = f"{failure} {lab.tracker.progress} {caplog.text}".encode()
    assert heard
    assert not any(PATIENT.lower().encode() in data.lower() for data in [*heard, *outside, said])
    details = lab.folder / "sites/north/experiments" / UID / ("error.txt" if reason else "data-notes.txt")
    assert PATIENT in details.read_text()
