"""A small ConvMixer."""

from torch import Tensor, nn

WIDTH, DEPTH, KERNEL, PATCH = 256, 8, 9, 7


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.layers(maps)
        return maps + change


def _activated(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.GELU(), nn.BatchNorm2d(WIDTH)]


def convmixer(classes: int, image_size: int) -> nn.Module:
    blocks = [
        nn.Sequential(
            _Residual(*_activated(nn.Conv2d(WIDTH, WIDTH, KERNEL, padding=KERNEL // 2, groups=WIDTH))),
            *_activated(nn.Conv2d(WIDTH, WIDTH, 1)),
        )
        for _ in range(DEPTH)
    ]
    patches = _activated(nn.Conv2d(3, WIDTH, PATCH, stride=PATCH))
    return nn.Sequential(*patches, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, classes))
