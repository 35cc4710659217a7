"""When the trainer compiles. Only tests/gpu can run what that gives."""

import pytest
import torch

from fedwright.training import graph
from fedwright.training import graph as compiler
from tests.support.gpus import pretend_spec, pretend_trainer
from tests.support.training import site_trainer


@pytest.mark.parametrize(("tensors", "too_short", "long_enough"), [(62, 120, 300), (364, 600, 1800)])
def test_only_a_run_that_repays_it_is_compiled(tensors, too_short, long_enough):
    assert not compiler.repays(too_short, tensors) and compiler.repays(long_enough, tensors)


def test_a_machine_without_a_c_compiler_has_none(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not compiler.present()


@pytest.mark.parametrize(
    ("on_gpu", "seconds", "present", "works", "tries"),
    [
        (True, 100, True, True, 1),
        (True, 100, True, False, 1),
        (True, 100, False, True, 0),
        (True, 1, True, True, 0),
        (False, 100, True, True, 0),
    ],
)
def test_the_trainer_tries_once_and_trains_on_either_way(on_gpu, seconds, present, works, tries, tmp_path, monkeypatch):
    """The capture and the compiler are stood in for by functions that change nothing."""
    asked = []

    def compile(part, **options):
        asked.append(part)
        return part if works else 1 / 0

    monkeypatch.setattr(graph, "_checked_replay", lambda step, trial: lambda: step())
    monkeypatch.setattr(compiler, "present", lambda: present)
    monkeypatch.setattr(torch, "compile", compile)
    plain = site_trainer(pretend_spec(), tmp_path)
    trainer = (pretend_trainer if on_gpu else site_trainer)(pretend_spec(), tmp_path)
    for round in (1, 2, 3):
        assert trainer.train(round, {}).loss == plain.train(round, {}).loss
        trainer.seconds = seconds
    assert (len(asked), trainer.compiled) == (tries, bool(tries and works))
