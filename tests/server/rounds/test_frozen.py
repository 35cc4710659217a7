"""Tensors that training never changes cross the wire once, and are checkpointed once."""

import dataclasses

import numpy as np
import pytest
import torch
from flwr.app import Message
from safetensors.numpy import load, load_file, save
from torch import nn

from fedwright.api.messages.protocol import EVALUATE, TRAIN, Evaluate
from fedwright.common.errors import FedwrightError, SiteCode
from fedwright.common.tensors import joined
from fedwright.inference.model import load_model
from fedwright.server import builder
from fedwright.transport import records
from tests.support.federation import Hooked, outcome, wait_for
from tests.support.firewall import Firewall
from tests.support.messages import first_model
from tests.support.specs import synthetic_sites

FROZEN_BYTES = 2 * 4 * 16 * 16384
CONSTANT = [[3e9, 1e-12], [70000.3, 1 / 3]]
"""Neither float16 nor a mask can hold these."""
THREE = synthetic_sites("north", "south", "west")
MASKED = {"sites": THREE, "privacy": {"secureAggregation": True}}


@pytest.fixture(autouse=True)
def mostly_frozen(monkeypatch):
    """`plugin/tiny` gets 2 MB of frozen weights, and a constant."""
    import tiny_models

    plain = tiny_models.tiny

    def tiny(classes, image_size):
        *body, head = plain(classes, image_size)
        wide = nn.Sequential(nn.Linear(16, 16384, bias=False), nn.Linear(16384, 16, bias=False)).requires_grad_(False)
        wide.register_buffer("constant", torch.tensor(CONSTANT))
        wide.constants = ("constant",)
        return nn.Sequential(*body, wide, head)

    monkeypatch.setattr(tiny_models, "tiny", tiny)


def sent_whole(patch):
    """As release 0.1 did."""
    patch.setattr(builder, "frozen_names", lambda network: set())


def assert_stored_with_first_frozen(lab):
    stored = load_file(lab.folder / "model.safetensors")
    first = first_model(lab.spec)
    assert stored.keys() == load(first.weights).keys() | load(first.frozen).keys()
    assert all(stored[name].tobytes() == tensor.tobytes() for name, tensor in load(first.frozen).items())
    assert stored["body.8.constant"].tolist() == np.float32(CONSTANT).tolist()
    assert load_model(lab.folder)(torch.zeros(1, 1, 32, 32, dtype=torch.uint8))["probabilities"].isfinite().all()


@pytest.mark.parametrize(
    "fields",
    [
        MASKED,
        {"privacy": {"differential": {"epsilon": 8, "layers": "head"}}},
        {
            "sites": [site | {"shareLocalModel": True} for site in synthetic_sites()],
            "study": {"baselines": ["local"], "strategies": [{"name": "ditto"}]},
        },
    ],
    ids=["masked", "private", "study"],
)
def test_a_whole_experiment_sends_them_once_to_each_site_and_never_back(make_lab, fields):
    lab, checkpointed = make_lab(rounds=2, **fields), []

    def weigh():
        checkpointed.append(sum(file.stat().st_size for file in lab.folder.glob("checkpoints/files/*")))

    lab.tracker = Hooked({2: weigh})
    with lab.hub() as grid, Firewall(lab.address) as firewall:
        behind = dataclasses.replace(lab, address=firewall.address)
        sites = [behind.start_site(site.name) for site in lab.spec.sites]
        result = lab.serve(grid)
        grid.finish(True)
        for site in sites:
            site.join(30)
    assert 1 < firewall.bytes_down / len(sites) / FROZEN_BYTES < 1.1
    assert firewall.bytes_up / len(sites) < 0.1 * FROZEN_BYTES
    assert 1 < checkpointed[0] / FROZEN_BYTES < 1.1
    assert all(len(run.test.sites) == len(sites) for run in result.runs)
    assert_stored_with_first_frozen(lab)


def test_float16_leaves_them_exact(make_lab):
    lab = make_lab(rounds=2)
    lab.spec = lab.spec.model_copy(update={"training": lab.spec.training.model_copy(update={"compression": "float16"})})
    lab.run()
    assert_stored_with_first_frozen(lab)


@pytest.mark.parametrize("strategy", ["scaffold", "fedbn", "apfl"])
def test_restarts_and_a_run_that_began_with_whole_models_change_no_weight(make_lab, monkeypatch, strategy):
    new, old = (make_lab(name, 2, strategy={"name": strategy}) for name in ("new", "old"))
    new.crash_after(1)
    with monkeypatch.context() as patch:
        sent_whole(patch)
        old.crash_after(1)
    (after,), (before,) = new.run().runs, old.run().runs
    assert outcome(new.folder) == outcome(old.folder)
    assert after.rounds[1].bytes_received < 0.1 * FROZEN_BYTES < 2 * FROZEN_BYTES < before.rounds[1].bytes_received


def test_a_late_site_gets_them_when_it_joins(make_lab):
    lab = make_lab(rounds=3, strategy={"name": "fedbn"}, minSites=1, deadlines={"graceSeconds": 1})
    with lab.hub() as grid:
        sites = [lab.start_site("north")]

        def join():
            sites.append(lab.start_site("south"))
            wait_for(lambda: "south" in grid.connected)

        lab.tracker = Hooked({1: join})
        (run,) = lab.serve(grid).runs
        grid.finish(True)
        for site in sites:
            site.join(30)
    assert [each.missed for each in run.rounds] == [["south"], [], []]
    assert [each.bytes_sent // FROZEN_BYTES for each in run.rounds] == [1, 1, 0]


def altered(message, **tensors):
    parts = {name: records.bytes_of(message.content, name) for name in ("weights", "frozen")} | tensors
    content = records.content(records.parts(message.content)[0].decode(), **parts)
    return Message(content, message.metadata.dst_node_id, message.metadata.message_type)


def test_a_test_that_differs_only_in_them_is_refused(make_lab):
    refusals = []

    def tap(site, message, answer):
        reply = answer(message)
        if message.metadata.message_type == EVALUATE and records.body_of(message.content, Evaluate).split == "test":
            other = save({name: 2 * t for name, t in load(records.bytes_of(message.content, "frozen")).items()})
            assert not answer(message).has_error()
            refusals.extend(answer(altered(message, frozen=each)).error.reason for each in (other, b"junk", None))
        return reply

    make_lab(rounds=1).run(tap)
    assert refusals == [SiteCode.MESSAGE_REFUSED] * 6


def test_a_server_cannot_call_a_trained_tensor_frozen(make_lab):
    """The length that a site states of its update would then be that of whichever tensor the server chose."""

    def tap(site, message, answer):
        if message.metadata.message_type != TRAIN:
            return answer(message)
        weights, frozen = (load(records.bytes_of(message.content, name)) for name in ("weights", "frozen"))
        frozen["head.weight"] = weights.pop("head.weight")
        return answer(altered(message, weights=save(weights), frozen=save(frozen)))

    with pytest.raises(FedwrightError) as caught:
        make_lab(rounds=1, **MASKED).run(tap)
    assert caught.value.reason == SiteCode.MESSAGE_REFUSED


def test_sites_mask_nothing_if_only_some_are_sent_the_whole_model(make_lab):
    """Their masks would cover different tensors, and one site's update could cancel against the others' zeros."""

    def tap(site, message, answer):
        if site == "north" or message.metadata.message_type != TRAIN:
            return answer(message)
        weights, frozen = (records.bytes_of(message.content, name) for name in ("weights", "frozen"))
        return answer(altered(message, weights=joined(weights, frozen), frozen=None))

    with pytest.raises(FedwrightError) as caught:
        make_lab(rounds=1, **MASKED).run(tap)
    assert caught.value.reason == SiteCode.MESSAGE_REFUSED
