"""A network as a strategy shapes it."""

from fedwright.api.plan import Run
from fedwright.models.build import Weights, build
from fedwright.models.network import Network
from fedwright.strategies import site_half


def assemble(run: Run, pretrained: Weights | None = None) -> Network:
    network = build(run.model.name, run.head, len(run.classes), run.preprocessing.size, pretrained)
    site_half(run.strategy).adapt(network)
    return network
