"""The fused optimisers against torch's plain ones, and the schedules."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fedwright.training import optimizers
from tests.support.specs import tiny_spec
from tests.support.training import first_run

ADAM = {"beta1": 0.8, "beta2": 0.9, "weightDecay": 0.1}
SCHEDULES = ["constant", "cosine", "linear", "step", "oneCycle"]


@pytest.mark.parametrize(
    ("given", "plain", "options"),
    [
        ({}, torch.optim.AdamW, {}),
        ({"name": "adamw", **ADAM}, torch.optim.AdamW, {"betas": (0.8, 0.9), "weight_decay": 0.1}),
        ({"name": "adam"}, torch.optim.Adam, {}),
        ({"name": "adam", **ADAM}, torch.optim.Adam, {"betas": (0.8, 0.9), "weight_decay": 0.1}),
        ({"name": "sgd"}, torch.optim.SGD, {}),
        ({"name": "sgd", "momentum": 0.9, "weightDecay": 0.1}, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    ],
)
def test_each_round_steps_as_a_new_plain_optimiser(given, plain, options):
    torch.manual_seed(0)
    theirs = torch.randn(3, 4, 2, 2, requires_grad=True)
    ours, rate = theirs.detach().to(memory_format=torch.channels_last).requires_grad_(), torch.zeros(())
    fused = optimizers.Optimizer([ours], first_run(tiny_spec(training={"optimizer": given})).steps["north"], rate)
    for _ in range(3):
        fused.reset()
        fresh = plain([theirs], foreach=False, fused=False, **options)
        for value in (0.1, 0.05, 0.2):
            rate.fill_(value)
            fresh.param_groups[0]["lr"], target = value, torch.randn(theirs.shape)
            for weight, optimizer in [(ours, fused), (theirs, fresh)]:
                optimizer.zero_grad()
                (weight - target).square().sum().backward()
                optimizer.step()
            torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("name", "scheduler"),
    [
        ("constant", lambda o, total: torch.optim.lr_scheduler.ConstantLR(o, 1)),
        ("cosine", lambda o, total: torch.optim.lr_scheduler.CosineAnnealingLR(o, total)),
        ("linear", lambda o, total: torch.optim.lr_scheduler.LinearLR(o, 1, 0, total)),
        ("step", lambda o, total: torch.optim.lr_scheduler.MultiStepLR(o, [total // 2, total * 3 // 4])),
    ],
)
def test_schedules_are_torchs_at_the_middle_of_each_step(name, scheduler):
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    half_steps, rates = scheduler(optimizer, 80), []
    for _ in range(80):
        rates += half_steps.get_last_lr()
        optimizer.step()
        half_steps.step()
    np.testing.assert_allclose(optimizers.factors(name, 0, range(40), 40), rates[1::2], atol=1e-9)


def test_one_cycle_rises_for_three_tenths_of_the_run_and_falls_to_nothing():
    run = first_run(tiny_spec(training={"schedule": {"name": "oneCycle"}}))
    shares = optimizers.factors(run.schedule, run.warmup, range(10_000), 10_000)
    assert shares[[0, 1500, 3000, 6500, -1]] == pytest.approx([0.04, 0.52, 1, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize(("name", "halfway"), [("constant", 1), ("cosine", 0.5), ("linear", 0.5)])
def test_warmup_comes_before_the_schedule(name, halfway):
    shares = optimizers.factors(name, 0.2, range(10_000), 10_000)
    assert shares[[0, 1000, 2000, 6000]] == pytest.approx([0, 0.5, 1, halfway], abs=1e-3)


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(SCHEDULES), st.integers(0, 99), st.integers(1, 20), st.integers(1, 50))
def test_rounds_cut_one_schedule_whose_every_step_moves(name, warmup, rounds, length):
    total = rounds * length
    whole = optimizers.factors(name, warmup / 100, range(total), total)
    parts = [optimizers.factors(name, warmup / 100, range(at, at + length), total) for at in range(0, total, length)]
    np.testing.assert_allclose(np.concatenate(parts), whole)
    assert ((whole > 0) & (whole <= 1)).all()
