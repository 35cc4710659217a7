"""DenseNet121's feature extractor (Huang et al., 2017), with torchvision's names and initialisation."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

_BLOCKS, _GROWTH, _BOTTLENECK = (6, 12, 24, 16), 32, 128


def _unit(suffix: str, before: int, width: int, kernel: int) -> dict[str, nn.Module]:
    return {
        f"norm{suffix}": nn.BatchNorm2d(before),
        f"relu{suffix}": nn.ReLU(inplace=True),
        f"conv{suffix}": nn.Conv2d(before, width, kernel, padding=kernel // 2, bias=False),
    }


class DenseBlock(nn.ModuleDict):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        for index in range(depth):
            units = _unit("1", width + index * _GROWTH, _BOTTLENECK, 1) | _unit("2", _BOTTLENECK, _GROWTH, 3)
            self[f"denselayer{index + 1}"] = nn.Sequential(OrderedDict(units))

    def forward(self, maps: Tensor) -> Tensor:
        seen = [maps]
        for layer in self.values():
            seen.append(layer(torch.cat(seen, 1)))
        return torch.cat(seen, 1)


def features() -> nn.Sequential:
    width = 64
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv0=nn.Conv2d(3, width, 7, 2, 3, bias=False),
        norm0=nn.BatchNorm2d(width),
        relu0=nn.ReLU(inplace=True),
        pool0=nn.MaxPool2d(3, 2, 1),
    )
    for number, depth in enumerate(_BLOCKS, 1):
        layers[f"denseblock{number}"] = DenseBlock(width, depth)
        width += depth * _GROWTH
        if number < len(_BLOCKS):
            halving = OrderedDict(_unit("", width, width // 2, 1), pool=nn.AvgPool2d(2))
            layers[f"transition{number}"], width = nn.Sequential(halving), width // 2
    network = nn.Sequential(OrderedDict(layers, norm5=nn.BatchNorm2d(width)))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return network
