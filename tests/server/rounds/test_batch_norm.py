"""That the stored model's normalisation statistics fit its weights."""

import numpy as np
import pytest
import torch
from flwr.app import Message
from safetensors.numpy import save
from safetensors.torch import load_file

from fedwright.api.messages.protocol import MEASURE, TRAIN, Instruction
from fedwright.strategies.assemble import assemble
from fedwright.strategies.batch_norm import with_statistics
from fedwright.transport import records
from tests.support.federation import UID
from tests.support.specs import synthetic_sites
from tests.support.training import first_run, oct_inputs, site_data


def test_statistics_replace_their_tensors_and_nothing_else():
    model = {name: np.arange(size, dtype=np.float32) for name, size in [("a", 3), ("b", 2), ("c", 5), ("d", 1)]}
    new = {"d": np.float32([9]), "b": np.float32([7, 8])}
    assert with_statistics(save(model), save(new)) == save(model | new)
    for wrong in (save({"b": np.float32([7])}), save({"b": np.int32([7, 8])}), save({"e": np.float32([7])}), b"\x80"):
        with pytest.raises(ValueError):
            with_statistics(save(model), wrong)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "file", "sites"),
    [
        ({}, "model.safetensors", "abc"),
        ({"privacy": {"secureAggregation": True}}, "model.safetensors", "abc"),
        ({"strategy": {"name": "fedbn"}}, f"sites/b/experiments/{UID}/model.safetensors", "b"),
    ],
    ids=["plain", "masked", "private"],
)
def test_the_statistics_are_those_of_the_training_images_under_the_stored_weights(make_lab, fields, file, sites):
    lab = make_lab(rounds=1, sites=synthetic_sites(*"abc"), **fields)
    lab.run()
    network = assemble(first_run(lab.spec)).eval()
    network.load_state_dict(load_file(lab.folder / file))
    data = [site_data(lab.spec, lab.folder, site) for site in sites]
    with torch.no_grad():
        maps = network.body[0](torch.cat([oct_inputs(each, np.flatnonzero(each.splits == 0))[0] for each in data]))
    torch.testing.assert_close(network.body[1].running_mean, maps.mean((0, 2, 3)), atol=1e-3, rtol=0)
    torch.testing.assert_close(network.body[1].running_var, maps.var((0, 2, 3)), atol=0, rtol=0.01)


@pytest.mark.slow
def test_under_differential_privacy_the_server_asks_for_none_and_a_site_gives_none(make_lab):
    kinds, refusals = set(), set()

    def tap(site, message, answer):
        kinds.add(message.metadata.message_type)
        if message.metadata.message_type == TRAIN:
            weights = records.bytes_of(message.content, "weights")
            asking = Message(records.content(Instruction(run=0, round=1, state=None), weights=weights), 2, MEASURE)
            refusals.add(answer(asking).error.reason)
        return answer(message)

    make_lab(rounds=1, privacy={"differential": {"epsilon": 3}}).run(tap)
    assert MEASURE not in kinds and refusals == {"MessageRefused"}
