"""A network that finds nasion, A and B on a cephalogram, and which way the face looks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.models.network import Network

POINTS = 3
WIDTH = 64


class Stages(nn.ModuleList):
    """A backbone that returns each stage's feature map, finest first."""

    def forward(self, maps: Tensor) -> list[Tensor]:
        return [maps := stage(maps) for stage in self]


class Decoder(nn.Module):
    """Merges a backbone's last four feature maps at the finest one's resolution."""

    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.lateral = nn.ModuleList(nn.Conv2d(count, WIDTH, 1) for count in channels)
        self.blend = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU())
            for _ in channels[1:]
        )

    def forward(self, images: Tensor) -> Tensor:
        levels = self.backbone(images)[-len(self.lateral) :]
        *finer, merged = (lateral(level) for lateral, level in zip(self.lateral, levels, strict=True))
        for level, blend in zip(reversed(finer), self.blend, strict=True):
            merged = blend(level + F.interpolate(merged, size=level.shape[2:]))
        features: Tensor = merged
        return features


class PointHead(nn.Module):
    """Returns x and y of each point in [-1, 1], then the logit of facing right."""

    def __init__(self) -> None:
        super().__init__()
        self.heat = nn.Conv2d(WIDTH, POINTS, 1)
        self.facing = nn.Linear(WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        heat = self.heat(features)
        side = heat.shape[-1]
        centers = (torch.arange(side, device=heat.device) * 2 + 1) / side - 1
        weights = heat.flatten(2).softmax(2).unflatten(2, (side, side))
        points = torch.stack([weights.sum(2) @ centers, weights.sum(3) @ centers], dim=2)
        return torch.cat([points.flatten(1), self.facing(features.mean((2, 3)))], dim=1)


def network(backbone: nn.Module, image_size: int) -> Network:
    with torch.no_grad():
        levels = backbone.eval()(torch.zeros(1, 3, image_size, image_size))[-4:]
    return Network(Decoder(backbone, [level.shape[1] for level in levels]), PointHead())
