"""DenseNet121 (Huang et al., 2017), plain and with the cephalogram paper's attention gates and pyramid pooling."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_BLOCKS, _GROWTH, _BOTTLENECK = (6, 12, 24, 16), 32, 128
CHANNELS, REDUCED = 1024, 64
OPTIONAL_LAYERS = ("gate.",)
"""Layers that ImageNet weights do not cover."""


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


def _features() -> nn.Sequential:
    """With torchvision's names and initialisation."""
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


class ChannelGate(nn.Module):
    """Squeeze-excitation, or with `use_max` channel attention."""

    fresh = True

    def __init__(self, use_max: bool) -> None:
        super().__init__()
        self.use_max = use_max
        self.mlp = nn.Sequential(nn.Linear(CHANNELS, REDUCED), nn.ReLU(), nn.Linear(REDUCED, CHANNELS))

    def forward(self, maps: Tensor) -> Tensor:
        score: Tensor = self.mlp(maps.mean((2, 3)))
        if self.use_max:
            score = score + self.mlp(maps.amax((2, 3)))
        return maps * score.sigmoid()[:, :, None, None]


class SpatialGate(nn.Module):
    fresh = True

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        score: Tensor = self.conv(torch.stack([maps.mean(1), maps.amax(1)], dim=1))
        return maps * score.sigmoid()


class DenseNet(nn.Module):
    """Names its layers as torchvision does, so that the same weights load."""

    def __init__(self, classes: int, *gates: nn.Module, grids: tuple[int, ...] = (1,)) -> None:
        super().__init__()
        self.features = _features()
        self.gate = nn.Sequential(nn.ReLU(inplace=True), *gates)
        self.grids = grids
        self.classifier = nn.Linear(CHANNELS * sum(side * side for side in grids), classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.gate(self.features(images))
        pooled = torch.cat([F.adaptive_avg_pool2d(maps, side).flatten(1) for side in self.grids], dim=1)
        logits: Tensor = self.classifier(pooled)
        return logits


def plain(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes)


def channel_attention(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes, ChannelGate(use_max=True))


def squeeze_excitation(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes, ChannelGate(use_max=False))


def spatial_attention(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes, SpatialGate())


def spatial_then_squeeze(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes, SpatialGate(), ChannelGate(use_max=False))


def pyramid_pooling(classes: int, image_size: int) -> nn.Module:
    return DenseNet(classes, grids=(4, 8, 16))


def stages(model: DenseNet) -> list[nn.Module]:
    layers = list(model.features)
    parts = [layers[:5], layers[5:7], layers[7:9], [*layers[9:], model.gate]]
    return [nn.Sequential(*part) for part in parts]
