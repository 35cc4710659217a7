"""Which of a network's weights train."""

from typing import Literal

from torch import nn

from fedwright.models.network import Network


def adapt(network: Network, trained: Literal["all", "norms", "head"]) -> None:
    """Train `all` weights, the `head` alone, or the head and the normalisation layers (`norms`).

    Layers that pretrained weights do not cover count as part of the head.
    """
    if trained == "all":
        return
    for layer in network.pretrained_layers():
        if not (trained == "norms" and isinstance(layer, nn.GroupNorm | nn.LayerNorm)):
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)
    network.head.requires_grad_()  # its weights may be tied to the body's


def frozen_names(network: Network) -> set[str]:
    """The tensors that training never changes: frozen weights, and the buffers in a layer's `constants`."""
    frozen = {name for name, parameter in network.named_parameters() if not parameter.requires_grad}
    layers = network.named_modules(remove_duplicate=False)
    return frozen | {f"{prefix}.{name}" for prefix, layer in layers for name in getattr(layer, "constants", ())}
