"""A network as a strategy, and differential privacy, shape it."""

from torch import nn

from fedwright.api.planning.plan import Run
from fedwright.models import group_norm
from fedwright.models.build import Weights, build
from fedwright.models.network import Network
from fedwright.strategies import site_half


def assemble(run: Run, pretrained: Weights | None = None) -> Network:
    network = build(run.model.name, run.head, len(run.classes), run.preprocessing.size, pretrained)
    make_private(network, run)
    site_half(run.strategy).adapt(network)
    return network


def make_private(network: Network, run: Run) -> None:
    """Give a network the run's normalisation, and freeze what the run does not train."""
    if run.group_norm:
        group_norm.convert(network)
    if run.differential is None or run.differential.layers == "all":
        return
    for layer in network.pretrained_layers():
        if not (run.differential.layers == "norms" and isinstance(layer, nn.GroupNorm | nn.LayerNorm)):
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
    network.head.requires_grad_()  # its weights may be tied to the body's
