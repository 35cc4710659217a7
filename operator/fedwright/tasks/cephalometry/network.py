"""A network that finds nasion, A and B on a cephalogram, and which way the face looks.

It looks twice: at the whole radiograph, reduced, and then at full resolution through a small window around each point.
That costs a tenth of looking at every pixel.
"""

import copy
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.models.network import Network, Stages, full_precision

POINTS = 3
WIDTH = 64
_OVERVIEW_REDUCTION, _WINDOW_REDUCTION, _LEAST_SIDE = 4, 8, 32
_WINDOW_LEVELS = 3
_OVERVIEW_SHARE = 0.3  # the window is sharper, but only the overview sees the whole jaw
_JITTER = 0.25  # of a window's half side, so that the second look cannot just trust the first


def cell_centers(side: int, like: Tensor) -> Tensor:
    return (torch.arange(side, device=like.device) * 2 + 1) / side - 1


class Look(NamedTuple):
    """A heat map for each point, [batch, point, y, x], over a square that reaches `reach` from that point's centre."""

    heat: Tensor
    centers: Tensor
    reach: float

    def points(self) -> Tensor:
        """Each map's expected position, which is finer than its cells."""
        weights, cells = self.heat.flatten(2).softmax(2).view(self.heat.shape), self.cells()
        within = torch.stack([(weights.sum(2) * cells).sum(2), (weights.sum(3) * cells).sum(2)], dim=2)
        return self.centers + within * self.reach

    def cells(self) -> Tensor:
        return cell_centers(self.heat.shape[-1], self.heat)


class Sighting(NamedTuple):
    """A landmark network's output in training: every look, each of which has a loss of its own."""

    looks: tuple[Look, ...]
    facing: Tensor


class Decoder(nn.Module):
    """Merges a backbone's last four feature maps at the finest one's resolution."""

    def __init__(self, backbone: nn.Module, side: int) -> None:
        super().__init__()
        with torch.no_grad():
            levels = backbone.eval()(torch.zeros(1, 3, side, side))[-4:]
        self.backbone, self.side = backbone, side
        self.lateral = nn.ModuleList(nn.Conv2d(level.shape[1], WIDTH, 1) for level in levels)
        self.blend = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU())
            for _ in levels[1:]
        )

    def forward(self, images: Tensor) -> Tensor:
        levels = self.backbone(images)[-len(self.lateral) :]
        *finer, merged = (lateral(level) for lateral, level in zip(self.lateral, levels, strict=True))
        for level, blend in zip(reversed(finer), self.blend, strict=True):
            merged = blend(level + F.interpolate(merged, size=level.shape[2:]))
        features: Tensor = merged.float()
        return features


class Overview(nn.Module):
    """The first look: heat maps of the whole image, and the logit of facing right."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder, self.heat, self.facing = decoder, nn.Conv2d(WIDTH, POINTS, 1), nn.Linear(WIDTH, 1)

    def forward(self, images: Tensor) -> tuple[Look, Tensor]:
        features = self.decoder(F.adaptive_avg_pool2d(images, self.decoder.side))
        with full_precision(images):
            heat = self.heat(features)
            return Look(heat, heat.new_zeros(1, 1, 2), 1.0), self.facing(features.mean((2, 3)))


def _blended(sighting: Sighting) -> Tensor:
    overview, close_up = sighting.looks
    return torch.lerp(close_up.points(), overview.points(), _OVERVIEW_SHARE)


class LandmarkNetwork(Network):
    """Returns x and y of each point in [-1, 1], then the logit of facing right. In training, a `Sighting`."""

    def __init__(self, backbone: nn.Module, image_size: int) -> None:
        shallow = copy.deepcopy(Stages(backbone[:_WINDOW_LEVELS]) if isinstance(backbone, Stages) else backbone)
        overview = Overview(Decoder(backbone, max(_LEAST_SIDE, image_size // _OVERVIEW_REDUCTION)))
        close_up = Decoder(shallow, max(_LEAST_SIDE, image_size // _WINDOW_REDUCTION))
        super().__init__(close_up, nn.Conv2d(WIDTH, POINTS, 1))
        self.overview, self.window = overview, close_up.side
        self.reach = self.window / image_size

    def forward(self, images: Tensor) -> Tensor | Sighting:  # type: ignore[override]
        if self.training:
            return self.sight(images)
        # Training sees both facings, so the mirror image is a second opinion whose errors differ.
        direct, mirrored = self.sight(images), self.sight(images.flip(3))
        x, y = _blended(mirrored).unbind(2)
        points = (_blended(direct) + torch.stack([-x, y], dim=2)) / 2
        return torch.cat([points.flatten(1), (direct.facing - mirrored.facing) / 2], dim=1)

    def pretrained_layers(self) -> list[nn.Module]:
        return [layer for part in self.modules() if isinstance(part, Decoder) for layer in part.backbone.modules()]

    def sight(self, images: Tensor) -> Sighting:
        first, facing = self.overview(images)
        centers = first.points().detach()
        if self.training:
            centers = centers + torch.empty_like(centers).uniform_(-_JITTER * self.reach, _JITTER * self.reach)
        features = self.body(self.windows(images, centers))
        with full_precision(images):
            maps = self.head(features).unflatten(0, (-1, POINTS))
        heat = torch.stack([maps[:, point, point] for point in range(POINTS)], dim=1)
        return Sighting((first, Look(heat, centers, self.reach)), facing)

    def windows(self, images: Tensor, centers: Tensor) -> Tensor:
        """[image × point, channel, y, x]"""
        steps = cell_centers(self.window, images) * self.reach
        offsets = torch.stack([steps.expand(self.window, -1), steps[:, None].expand(-1, self.window)], dim=2)
        strips = F.grid_sample(images, (centers[:, :, None, None] + offsets).flatten(1, 2), align_corners=False)
        return strips.permute(0, 2, 3, 1).reshape(-1, self.window, self.window, 3).contiguous().permute(0, 3, 1, 2)
