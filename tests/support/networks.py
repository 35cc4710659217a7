"""Models as users write them, sound and faulty, and a way to install them as plugins."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from torch import nn


def smooth(classes, image_size):
    """Nothing here has a kink or a gradient of pure rounding noise, so two implementations stay close."""
    return nn.Sequential(
        nn.Conv2d(3, 4, 2, stride=2, bias=False),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Conv2d(4, 4, 2, stride=2),
        nn.Tanh(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, classes),
    )


class Awkward(nn.Module):
    """Ties two weights, lists a BatchNorm and its head twice, freezes a bias and flattens with `view`."""

    def __init__(self, classes, image_size):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 4, 2, stride=2, bias=False), nn.BatchNorm2d(4)
        self.first, self.second = nn.Conv2d(4, 4, 2, stride=2), nn.Conv2d(4, 4, 2, stride=2)
        self.second.weight = self.first.weight
        self.second.bias.requires_grad_(False)
        self.same_norm = self.norm
        self.fc = self.classifier = nn.Linear(4 * (image_size // 8) ** 2, classes)

    def forward(self, images):
        maps = self.second(self.first(self.same_norm(self.stem(images)).tanh()).tanh()).tanh()
        return self.classifier(maps.view(len(maps), -1))


def small(classes, image_size):
    def block(before, after, kernel, stride):
        return nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()

    blocks = *block(3, 12, 7, 4), *block(12, 24, 3, 2), *block(24, 32, 3, 2)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes))


def without_norm(classes, image_size):
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, classes), nn.Linear(classes, classes))


def tied_head(classes, image_size):
    model = nn.Sequential(*without_norm(classes, image_size), nn.Linear(classes, classes))
    model[-1].weight = model[-2].weight
    return model


def softmax(classes, image_size):
    return nn.Sequential(*smooth(classes, image_size), nn.Softmax(1))


def imagenet_head(classes, image_size):
    return smooth(1000, image_size)


def grey_only(classes, image_size):
    return nn.Sequential(nn.Conv2d(1, 3, 1), *smooth(classes, image_size))


def no_module(classes, image_size):
    return smooth(classes, image_size).state_dict()


@contextmanager
def installed(folder, *factories):
    """Register factories of this file, each as `plugin/<its name>`, here and in the processes that are started."""
    info = folder / "networks-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: networks\nVersion: 1.0\n")
    entries = [f"{name} = {__name__}:{name}" for name in factories]
    (info / "entry_points.txt").write_text("\n".join(["[fedwright.models]", *entries]))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{Path(__file__).parents[2]}", prepend=os.pathsep)
        yield
