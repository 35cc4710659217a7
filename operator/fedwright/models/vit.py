"""The AMD paper's vision transformer: a SimpleViT, with fixed positions and no class token."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.api.catalog import MODELS

PATCH = MODELS["vit"].patch
WIDTH, DEPTH, HEADS, HEAD_WIDTH, HIDDEN = 256, 6, 8, 64, 512


def positions(side: int) -> Tensor:
    """[sin xω, cos xω, sin yω, cos yω] for each patch, row by row."""
    y, x = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    omega = 10_000 ** -torch.linspace(0, 1, WIDTH // 4)
    across, down = x.reshape(-1, 1) * omega, y.reshape(-1, 1) * omega
    return torch.cat([across.sin(), across.cos(), down.sin(), down.cos()], dim=1)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * HEADS * HEAD_WIDTH, bias=False))
        self.merge = nn.Linear(HEADS * HEAD_WIDTH, WIDTH, bias=False)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(2, (3, HEADS, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.merge(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        change: Tensor = self.mlp(tokens)
        return torch.add(tokens, change)


class SimpleViT(nn.Module):
    positions: Tensor

    def __init__(self, classes: int, side: int) -> None:
        super().__init__()
        self.side = side
        values = 3 * PATCH * PATCH
        self.embed = nn.Sequential(nn.LayerNorm(values), nn.Linear(values, WIDTH), nn.LayerNorm(WIDTH))
        self.register_buffer("positions", positions(side), persistent=False)
        self.blocks = nn.Sequential(*(Block() for _ in range(DEPTH)))
        self.norm = nn.LayerNorm(WIDTH)
        self.classifier = nn.Linear(WIDTH, classes)

    def forward(self, images: Tensor) -> Tensor:
        grid = images.reshape(-1, 3, self.side, PATCH, self.side, PATCH)
        patches = grid.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)
        tokens = self.blocks(self.embed(patches) + self.positions)
        logits: Tensor = self.classifier(self.norm(tokens.mean(1)))
        return logits


def vit(classes: int, image_size: int) -> nn.Module:
    return SimpleViT(classes, image_size // PATCH)
