"""Which weights train, and which tensors therefore never change."""

import pytest
import torch

from fedwright.models import group_norm
from fedwright.models.adaptation import adapt, frozen_names
from fedwright.models.build import build
from tests.support.training import copy_of


@pytest.mark.parametrize(("trained", "weights"), [("head", 1026), ("norms", 1026 + 9600), ("all", 11_177_538)])
def test_exactly_the_tensors_that_are_not_frozen_change(trained, weights):
    torch.manual_seed(0)
    network = build("resnet18", "class", 2, 32)
    group_norm.convert(network)
    adapt(network, trained)
    assert sum(each.numel() for each in network.parameters() if each.requires_grad) == weights

    before = copy_of(network)
    network.train()(torch.randn(2, 3, 64, 64)).square().sum().backward()
    torch.optim.SGD(network.parameters(), lr=1).step()
    assert frozen_names(network) == {name for name, now in network.state_dict().items() if now.equal(before[name])}
