"""A run's network: the model with its head, changed as the run's privacy and strategy require."""

from fedwright.api.planning.plan import Run
from fedwright.models import adaptation, group_norm
from fedwright.models.build import Weights, build
from fedwright.models.network import Network
from fedwright.strategies import site_half


def assemble(run: Run, pretrained: Weights | None = None) -> Network:
    network = build(run.model.name, run.head, len(run.classes), run.preprocessing.size, pretrained)
    adapt_to(network, run)
    site_half(run.strategy).adapt(network)
    return network


def adapt_to(network: Network, run: Run) -> None:
    """Give a network the run's normalisation, and freeze what the run does not train."""
    if run.group_norm:
        group_norm.convert(network)
    adaptation.adapt(network, run.adaptation)
