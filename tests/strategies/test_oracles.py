"""Worked examples of each formula, small enough to check by hand."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from fedwright.api.catalog import STRATEGIES
from fedwright.models.build import build
from fedwright.models.network import Network
from fedwright.strategies import fedsr, server_half, site_half
from fedwright.strategies.fedavg import Upload
from fedwright.strategies.newcomer import newcomer_to
from fedwright.tasks.classification.objective import ClassObjective
from fedwright.tasks.interface.objective import Batch
from tests.support.specs import tiny_spec
from tests.support.training import copy_of, site_trainer


def defaults(strategy):
    return {name: setting.default for name, setting in STRATEGIES[strategy].settings.items()}


def server(strategy, enrolled=4):
    return server_half(strategy)(defaults(strategy), ["w"], enrolled)


def upload(images, **tensors):
    return Upload(images, {name: np.asarray(value, np.float32) for name, value in tensors.items()})


def site(strategy, g, received=None, sites=2):
    """A learner at the start of a round, whose only shared tensor is `body.weight`, equal to `g`."""
    network = Network(nn.Linear(len(g), 1, bias=False), nn.Identity())
    move(network, g)
    learner = site_half(strategy)(network, ClassObjective(), defaults(strategy), sites)
    learner.initialize()
    learner.begin({name: torch.tensor(value) for name, value in (received or {}).items()})
    return learner


def move(network, w):
    network.body.weight.data.copy_(torch.tensor([w]))
    network.body.weight.grad = torch.zeros(1, len(w))


def test_fedavg_weighs_by_images():
    assert server("fedavg").aggregate(["w"], {}, [upload(1, w=0), upload(3, w=4)]) == {"w": 3}


def test_fedavg_takes_the_maximum_of_integers():
    merged = server("fedavg").aggregate(["n"], {}, [Upload(9, {"n": np.array(2)}), Upload(1, {"n": np.array(7)})])
    assert (merged["n"], merged["n"].dtype) == (7, np.int64)


def test_fedavg_sums_in_float64():
    uploads = [upload(1, w=value) for value in (4e8, 4, -4e8, 4)]
    merged = server("fedavg").aggregate(["w"], {}, uploads)["w"]
    assert (merged, merged.dtype) == (2, np.float32)


def test_fedavg_averages_long_tensors_to_their_end():
    one, other = np.random.default_rng(0).normal(size=(2, 7, 10_001))
    merged = server("fedavg").aggregate(["w"], {}, [upload(1, w=one), upload(3, w=other)])
    np.testing.assert_allclose(merged["w"], (one + 3 * other) / 4, atol=1e-6)


def test_fedprox():
    learner = site("fedprox", [1.0, 1.0])
    move(learner.network, [2.0, 3.0])
    assert learner.regularize() == pytest.approx(2.5)
    assert learner.network.body.weight.grad.tolist() == [[1, 2]]


def fedsr_site(**settings):
    network = Network(nn.Identity(), nn.Linear(2, 2))
    fedsr.Site.adapt(network)
    return fedsr.Site(network, ClassObjective(), defaults("fedsr") | settings, 2)


def test_fedsr_adds_the_unsquared_norm():
    ones = torch.ones(1, 2)
    penalty = fedsr_site(kl=0).penalty(torch.tensor([[3.0, 4.0]]), ones, ones, torch.tensor([0]))
    assert penalty.item() == pytest.approx(0.05)


def test_fedsr_divergence():
    learner, ones = fedsr_site(norm=0, kl=1), torch.ones(1, 2)
    learner.spreads.data.fill_(math.log(math.expm1(2)))
    assert learner.penalty(ones, ones, ones, torch.tensor([1])).item() / 2 == pytest.approx(0.4431, abs=5e-5)


@pytest.mark.parametrize(("model", "parameters"), [("resnet18", 11_702_850), ("vit", 4_912_258)])
def test_fedsr_parameters(model, parameters):
    with torch.device("meta"):
        network = build(model, "class", 2, 128)
        fedsr.Site.adapt(network)
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters


def test_fedsr_predicts_an_image_alike_in_any_batch():
    head, features = fedsr_site().head, torch.randn(5, 2)
    torch.testing.assert_close(head(features)[3:4], head(features[3:4]))


@pytest.mark.parametrize(("strategy", "penalty"), [("fedmri", 100 / 3), ("fedmri-exact", 25)])
def test_fedmri(strategy, penalty):
    hub = server_half(strategy)(defaults(strategy), ["body.weight"], 2)
    uploads = [upload(1, **{"body.weight": [values]}) for values in ([0, 0], [2, 4])]
    assert hub.aggregate(["body.weight"], {}, uploads)["body.weight"].tolist() == [[1, 2]]
    learner = site(strategy, [1.0, 2.0], hub.broadcast())
    move(learner.network, [3.0, 2.0])
    assert learner.regularize().item() == pytest.approx(penalty)


@pytest.mark.parametrize(
    ("strategy", "received"),
    [
        ("fedmri", {}),
        ("fedmri", {"distance": 1e-13}),
        ("fedmri-exact", {}),
        ("fedmri-exact", {"0/body.weight": [[3.0, 2.0]]}),
    ],
)
def test_fedmri_skips_its_term_in_round_one_and_at_no_distance(strategy, received):
    learner = site(strategy, [1.0, 2.0], received)
    move(learner.network, [3.0, 2.0])
    assert learner.regularize() == 0
    assert not learner.network.body.weight.grad.any()


@pytest.mark.parametrize(("rate", "own_rate", "alpha"), [(0.1, 0, 0.7), (5, 0.1, 0.7), (5, 0, 1)])
def test_apfl(rate, own_rate, alpha):
    network = Network(nn.Identity(), nn.Linear(1, 2, bias=False))
    learner = site_half("apfl")(network, ClassObjective(), defaults("apfl") | {"alphaRate": own_rate}, 2)
    learner.initialize()
    network.head.weight.data.copy_(torch.tensor([[-1.0], [1.0]]))
    learner.predictor.own.head.weight.data.copy_(torch.tensor([[1.0], [-1.0]]))
    learner.loss(Batch(torch.ones(1, 1), {"label": torch.tensor([0])})).backward()
    assert learner.predictor.alpha.grad == pytest.approx(-2)
    learner.after_step(torch.tensor(rate))
    assert learner.predictor.alpha.item() == pytest.approx(alpha)


@pytest.mark.parametrize(("strategy", "moves"), [("fedavgm", [1, 1.9]), ("fedadam", [0.009901])])
def test_server_optimisers_move_parameters_and_average_buffers(strategy, moves):
    hub, g = server(strategy), upload(1, w=0, variance=5).tensors
    for expected in moves:
        before, g = g, hub.aggregate(["w", "variance"], g, [upload(1, w=g["w"] + 1, variance=0.5)])
        assert g["w"] - before["w"] == pytest.approx(expected, abs=1e-6)
        assert (g["variance"], g["w"].dtype) == (0.5, np.float32)


def test_scaffold():
    learner = site("scaffold", [1.0])
    move(learner.network, [0.8])
    assert learner.end(2 * 0.1)["control_change/body.weight"].item() == pytest.approx(1)
    assert learner.state["body.weight"].item() == pytest.approx(1)


def test_scaffolds_control_counts_absent_sites_and_its_model_does_not():
    hub = server("scaffold", enrolled=4)
    assert hub.aggregate(["w"], {}, [upload(1, w=5, **{"control_change/w": 2})]) == {"w": 5}
    assert hub.broadcast() == {"w": 0.5}
    hub.enroll(8)  # a site of four more images joins, with a control of zero
    assert hub.broadcast() == {"w": 0.25}


@pytest.mark.parametrize("strategy", ["fedbn", "fedmri"])
def test_a_newcomer_fits_only_its_private_part(tmp_path, strategy):
    trainer = site_trainer(tiny_spec(strategy={"name": strategy}), tmp_path, strategy=newcomer_to(site_half(strategy)))
    before = copy_of(trainer.network)
    trainer.train(1, {})
    changed = {name for name, tensor in trainer.network.state_dict().items() if not tensor.equal(before[name])}
    assert changed == site_half(strategy).private_names(trainer.network)
