"""DenseNet121, plain and with the cephalogram paper's attention gates and pyramid pooling."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.models import dense_features

CHANNELS, REDUCED = 1024, 64
OPTIONAL_LAYERS = ("gate.",)
"""Layers that ImageNet weights do not cover."""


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
        self.features: nn.Sequential = dense_features.features()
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
