"""A small ConvMixer."""

from torch import Tensor, nn

WIDTH, DEPTH, KERNEL, PATCH = 256, 8, 9, 7


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        change: Tensor = super().forward(input)
        return input + change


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
