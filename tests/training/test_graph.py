"""Capturing a step and checking its replay, with graphs that are recorded on the CPU. tests/gpu has the real ones."""

import itertools
import weakref

import pytest
import torch

from fedwright.api.catalog import STRATEGIES
from fedwright.strategies.fedavg import Learner
from fedwright.training import graph
from fedwright.training import graph as compiler
from tests.support.gpus import RecordedGraph, pretend_spec, pretend_trainer, record_graphs, trained
from tests.support.training import site_trainer


@pytest.fixture(autouse=True)
def streams(monkeypatch):
    return record_graphs(monkeypatch)


def assert_trains_as_the_cpu_does(trainer, spec, folder):
    torch.testing.assert_close(trained(trainer), trained(site_trainer(spec, folder)), rtol=0, atol=0)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_checked_graph_trains_to_the_weights_of_eager_steps(strategy, tmp_path, caplog):
    spec = pretend_spec(strategy={"name": strategy})
    trainer = pretend_trainer(spec, tmp_path)
    assert_trains_as_the_cpu_does(trainer, spec, tmp_path)
    assert trainer.uses_graph and not caplog.records


@pytest.mark.parametrize("left_out", ["_fused_", "index.Tensor", "uniform_", "convolution_backward", "aten"])
def test_a_graph_that_replays_wrongly_is_not_trained_with(left_out, tmp_path, monkeypatch, caplog):
    def faulty(self):
        self.calls = [call for call in self.calls if left_out not in str(call[0])]
        replay(self)

    replay = RecordedGraph.replay
    monkeypatch.setattr(RecordedGraph, "replay", faulty)
    trainer = pretend_trainer(pretend_spec(), tmp_path)
    assert_trains_as_the_cpu_does(trainer, pretend_spec(), tmp_path)
    assert not trainer.uses_graph
    assert len(caplog.records) == 1 and "replayed steps differ" in caplog.text


def test_a_model_that_decides_in_python_gets_no_graph(tmp_path):
    class Alternating(Learner):
        signs = itertools.cycle([1, -1, -1])

        def loss(self, batch):
            return super().loss(batch) * next(self.signs)

    trainer = pretend_trainer(pretend_spec(), tmp_path, Alternating)
    trainer.train(1, {})
    assert not trainer.uses_graph


def test_kernels_that_round_differently_each_time_keep_their_graph(streams):
    noise = torch.Generator().manual_seed(0)
    assert graph.capture(step := lambda: None, lambda _: [1 + 0.1 * torch.randn(1000, generator=noise)]) is not step


@pytest.mark.parametrize(
    ("in_capture", "error", "said"),
    [
        (False, "called a synchronizing CUDA operation", "waits for the GPU"),
        (True, "operation not permitted when stream is capturing /data/patient-7", "cannot be captured"),
    ],
)
def test_a_step_that_cannot_be_captured_trains_eagerly(in_capture, error, said, streams, monkeypatch, caplog):
    modes = []
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)

    def step():
        if streams if in_capture else modes == ["error"]:
            raise RuntimeError(error)

    assert graph.capture(step, lambda _: []) is step
    assert said in caplog.text and "patient" not in caplog.text and modes[-1] == "default"


@pytest.mark.parametrize("works", [True, False])
def test_no_two_graphs_live_at_once_or_share_a_stream(works, streams, tmp_path, monkeypatch):
    alive = weakref.WeakSet()

    def new_graph():
        assert not alive
        alive.add(made := RecordedGraph())
        return made

    monkeypatch.setattr(torch.cuda, "CUDAGraph", new_graph)
    monkeypatch.setattr(compiler, "repays", lambda *_: True)
    monkeypatch.setattr(compiler, "present", lambda: True)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    monkeypatch.setattr(torch, "compile", lambda part, **_: part if works else 1 / 0)
    trainer = pretend_trainer(pretend_spec(), tmp_path)
    assert_trains_as_the_cpu_does(trainer, pretend_spec(), tmp_path)
    assert trainer.uses_graph and trainer.compiled == works
    assert len(set(streams)) == len(streams) == 2 and None not in streams
