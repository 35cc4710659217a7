"""Turning stored bytes into a model's input, a whole batch at once, on the model's device."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.api.images import Preprocessing


class View(nn.Module):
    """The input without augmentation. A `theta` [batch, 2, 3] maps the input's coordinates to the canvas's."""

    gain: Tensor
    offset: Tensor
    grid: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.size, self.center_crop = preprocessing.size, preprocessing.center_crop
        mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
        self.register_buffer("gain", 1 / std)
        self.register_buffer("offset", -mean / std)
        centers = (torch.arange(self.size) * 2 + 1) / self.size - 1
        y, x = torch.meshgrid(centers, centers, indexing="ij")
        self.register_buffer("grid", torch.stack([x, y, torch.ones_like(x)], dim=2).view(-1, 3))

    def forward(self, pixels: Tensor, extents: Tensor) -> Tensor:
        if self.center_crop is None:
            return self.normalize(pixels / 255)
        return self.normalize(self.sample(pixels, self.locations(self.crop(extents, self.center_crop))))

    def crop(self, extents: Tensor, share: float) -> Tensor:
        """The `theta` of a central square, whose side is this share of each image's shorter one."""
        return (extents.amin(1) * share)[:, None, None] * torch.eye(2, 3, device=extents.device)

    def locations(self, theta: Tensor) -> Tensor:
        return (self.grid @ theta.mT).view(-1, self.size, self.size, 2)

    def sample(self, pixels: Tensor, locations: Tensor) -> Tensor:
        return F.grid_sample(pixels / 255, locations, align_corners=False)

    def normalize(self, images: Tensor) -> Tensor:
        """Scale, and repeat grey to three channels, in one pass that leaves the result channels-last."""
        return torch.addcmul(self.offset, images.permute(0, 2, 3, 1), self.gain).contiguous().permute(0, 3, 1, 2)
