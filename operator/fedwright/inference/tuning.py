"""Making a network faster for inference, still in float32."""

import copy
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from fedwright.models.network import Network, channels_last


class _PackedConvolution(nn.Module):
    """Keeps its weights in oneDNN's layout, into which `nn.Conv2d` converts them again for every batch."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self._layer, self._settings = layer, (layer.padding, layer.stride, layer.dilation, layer.groups)
        self._packed: dict[int, Tensor] = {}

    def forward(self, maps: Tensor) -> Tensor:
        kernels, batch = torch.ops.mkldnn, len(maps)
        if (packed := self._packed.get(batch)) is None:  # the best layout depends on the batch
            packed = kernels._reorder_convolution_weight(self._layer.weight, *self._settings, list(maps.shape))
            self._packed = {batch: packed}
        output: Tensor = kernels._convolution_pointwise(maps, packed, self._layer.bias, *self._settings, "none", [], "")
        return output


@torch.no_grad()
def tune(model: nn.Module, size: int) -> None:
    """Fold BatchNorm into convolutions, and pack their weights, in each network that then still answers the same."""
    for network in [part for part in model.modules() if isinstance(part, Network) and not part.plain_layout]:
        if not any(isinstance(layer, nn.Conv2d) and layer.in_channels > 3 for layer in network.body.modules()):
            continue
        probe = torch.randn(1, size, size, 3, generator=torch.Generator().manual_seed(0)).permute(0, 3, 1, 2)
        with suppress(Exception):  # a network that cannot be traced, or a torch without these kernels, stays as it is
            body = _tuned(network.body)
            expected = network.body(probe)
            if (body(probe) - expected).abs().max() <= 1e-4 * expected.abs().max():
                network.body = body


def _tuned(body: nn.Module) -> nn.Module:
    shared = {id(tensor): tensor for tensor in body.parameters()}  # folding makes new weights, so none needs a copy
    tuned = channels_last(fuse(copy.deepcopy(body, shared), inplace=True))
    for name, layer in list(tuned.named_modules()) if torch.backends.mkldnn.is_available() else []:
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            tuned.set_submodule(name, _PackedConvolution(layer))
    return tuned
