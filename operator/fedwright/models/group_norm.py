"""GroupNorm in place of BatchNorm, so that no image's output depends on another image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fedwright.models.network import Network

_WIDE = 64  # centring costs one dimension, which a narrower model would miss


class ScaledGroupNorm(nn.GroupNorm):
    """One group, over channels that are first standardised by the statistics that the BatchNorm layer came with.

    Those stay fixed, so they hold nothing of a site's images. Without them, pretrained weights are nearly useless.
    """

    gain: Tensor
    offset: Tensor
    constants = ("gain", "offset")

    def __init__(self, old: _BatchNorm) -> None:
        super().__init__(1, old.num_features, old.eps, old.affine)
        self.weight, self.bias = old.weight, old.bias
        mean = torch.zeros(old.num_features) if old.running_mean is None else old.running_mean
        variance = torch.ones(old.num_features) if old.running_var is None else old.running_var
        self.register_buffer("gain", (variance + old.eps).rsqrt())
        self.register_buffer("offset", -mean * self.gain)
        self.after = nn.Sequential(*old.children())  # timm keeps the activation inside the layer

    def forward(self, input: Tensor) -> Tensor:
        shape = (-1, *[1] * (input.dim() - 2))
        maps = torch.addcmul(self.offset.view(shape), input, self.gain.view(shape))
        output: Tensor = self.after(F.group_norm(maps, 1, self.weight, self.bias, self.eps))
        return output


def convert(network: Network) -> None:
    """Replace every BatchNorm layer, and centre the features, whose common mean would use up a clipped gradient."""
    made: dict[nn.Module, nn.Module] = {}
    for name, layer in list(network.named_modules(remove_duplicate=False)):
        if isinstance(layer, _BatchNorm):
            network.set_submodule(name, made.setdefault(layer, ScaledGroupNorm(layer)))
    network.centered = isinstance(network.head, nn.Linear) and network.head.in_features >= _WIDE
