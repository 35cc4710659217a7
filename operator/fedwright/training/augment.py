"""Batched augmentation. All geometry is one resampling, and shapes never vary, so a CUDA graph can replay it."""

import math
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.api.planning.recipe import Augmentation
from fedwright.tasks.interface.objective import Batch, Form
from fedwright.training.view import View

ELASTIC_ALPHA, ELASTIC_SIGMA = (28.0, 30.0), (3.5, 4.0)
_CROP_AREA, _CROP_RATIO, _CROP_TRIES = (0.08, 1.0), 4 / 3, 10


def gaussian_blur_matrix(size: int, sigma: float) -> Tensor:
    """torchvision's blur along one axis, reflection at the edges included, as a matrix."""
    radius = int(8 * sigma + 1) // 2
    taps = torch.arange(-radius, radius + 1)
    kernel = (-0.5 * (taps / sigma) ** 2).softmax(0)
    sources = (size - 1) - ((torch.arange(size)[:, None] + taps).abs() - (size - 1)).abs()
    return torch.zeros(size, size).scatter_add_(1, sources, kernel.expand(size, -1))


class Augmenter(nn.Module):
    blur: Tensor
    reach: Tensor

    def __init__(self, view: View, settings: Augmentation, forms: Mapping[str, Form]) -> None:
        super().__init__()
        self.view, self.settings, self.forms = view, settings, forms
        self.draw: Callable[[Tensor, float, float], Tensor] = Tensor.uniform_
        """Uniform numbers between two ends, in the shape of a tensor that it may overwrite."""
        if settings.elastic:
            self.register_buffer("blur", torch.stack([gaussian_blur_matrix(view.size, s) for s in ELASTIC_SIGMA]))
            self.register_buffer("reach", torch.tensor(ELASTIC_ALPHA) / view.size)

    def forward(self, stored: Batch, extents: Tensor) -> Batch:
        """An augmented batch from one whose `images` are still bytes."""
        settings, pixels = self.settings, stored.images
        if settings == Augmentation():
            return self.unaugmented(stored, extents)
        theta = self.resized_crops(extents) if settings.resized_crop else self.rigid_motions(extents)
        mirror = torch.where(self._uniform(extents, 0, 1) < settings.flip, -1.0, 1.0)
        theta[:, :, 0] *= mirror[:, None]
        locations = self.view.locations(theta)
        if settings.elastic:
            locations = locations + self.displacements(extents)
        images = self.view.sample(pixels, locations)
        if settings.gamma:
            images = images.pow_(self._uniform(extents, -settings.gamma, settings.gamma).exp()[:, None, None, None])
        return Batch(self.view.normalize(images), self._moved(stored.targets, theta, locations, mirror))

    def unaugmented(self, stored: Batch, extents: Tensor) -> Batch:
        """The batch as it is evaluated. Its targets follow the central crop, if there is one."""
        if self.view.center_crop is None:
            return Batch(self.view(stored.images, extents), stored.targets)
        theta = self.view.crop(extents, self.view.center_crop)
        locations = self.view.locations(theta)
        images = self.view.normalize(self.view.sample(stored.images, locations))
        return Batch(images, self._moved(stored.targets, theta, locations, 1))

    def _moved(
        self, targets: Mapping[str, Tensor], theta: Tensor, locations: Tensor, mirror: Tensor | int
    ) -> dict[str, Tensor]:
        moves: dict[Form, Callable[[Tensor], Tensor]] = {
            "plain": lambda target: target,
            "points": lambda points: _undo(theta, points),
            "sign": lambda sign: sign * mirror,
            "mask": lambda mask: F.grid_sample(mask.float(), locations, "nearest", align_corners=False).to(mask.dtype),
        }
        return {name: moves[form](targets[name]) for name, form in self.forms.items()}

    def rigid_motions(self, like: Tensor) -> Tensor:
        limit, shift = math.radians(self.settings.degrees), 2 * self.settings.shift
        angle, scale = self._uniform(like, -limit, limit), self._uniform(like, *self.settings.scale)
        cos, sin = angle.cos() / scale, angle.sin() / scale
        x, y = self._uniform(like, -shift, shift, 2).unbind(1)
        return torch.stack([cos, -sin, x, sin, cos, y], dim=1).view(-1, 2, 3)

    def resized_crops(self, extents: Tensor) -> Tensor:
        """torchvision's RandomResizedCrop of each image inside its canvas: the first of ten draws that fits."""
        area = self._uniform(extents, *_CROP_AREA, _CROP_TRIES) * extents.prod(1, keepdim=True)
        ratio = self._uniform(extents, -math.log(_CROP_RATIO), math.log(_CROP_RATIO), _CROP_TRIES).exp()
        draws = torch.stack([area * ratio, area / ratio], dim=2).sqrt()
        fallback = torch.minimum(extents, extents.flip(1) * _CROP_RATIO)
        draws = torch.cat([draws, fallback[:, None]], dim=1)
        first = (draws <= extents[:, None]).all(2).int().argmax(1)
        half = draws.gather(1, first[:, None, None].expand(-1, 1, 2))[:, 0]
        center = self._uniform(extents, -1, 1, 2) * (extents - half) * (first < _CROP_TRIES)[:, None]
        return torch.cat([torch.diag_embed(half), center[:, :, None]], dim=2)

    def displacements(self, like: Tensor) -> Tensor:
        """torchvision's elastic field for the images that draw one, and zero for the others."""
        size, (across, down) = self.view.size, self.blur.unbind()
        chosen = self._uniform(like, 0, 1) < self.settings.elastic
        fields = like.new_zeros(len(like), size, size, 2)
        # A GPU makes every field, to keep shapes fixed. A CPU gains more from skipping the unused ones.
        rows = chosen if like.is_cpu else slice(None)
        noise = self._uniform(like[rows], -1, 1, 2, size, size)
        fields[rows] = (down @ noise @ across.T).permute(0, 2, 3, 1) * (chosen[rows, None, None, None] * self.reach)
        return fields

    def _uniform(self, like: Tensor, low: float, high: float, *shape: int) -> Tensor:
        return self.draw(like.new_empty(len(like), *shape), low, high)


def _undo(theta: Tensor, points: Tensor) -> Tensor:
    """Where points of the canvas lie in the input. Written out, since torch's inverse waits for the device."""
    a, b, x, c, d, y = theta.flatten(1)[:, :, None].unbind(1)
    across, down = points[..., 0] - x, points[..., 1] - y
    return torch.stack([d * across - b * down, a * down - c * across], dim=2) / (a * d - b * c)[..., None]
