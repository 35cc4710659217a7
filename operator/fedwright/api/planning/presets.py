"""What each preset chooses where the spec is silent."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from fedwright.api.base import Document
from fedwright.api.catalog import HALF_RANGE, IMAGENET, MODELS, traits, whole_patches
from fedwright.api.images import Canvas, Preprocessing
from fedwright.api.planning.timm_models import Family, Scaling
from fedwright.api.resources.privacy import Layers
from fedwright.api.resources.task import Head, Task
from fedwright.api.resources.training import ScheduleName

_FINE_TUNING: dict[Family, float] = {"batchNorm": 1.0, "other": 0.2, "transformer": 0.04}
"""The share of a preset's learning rate that a family's pretrained weights stand."""
_PAPER_CENTER_CROP = 224 / 256
_CEPHALOGRAM_ASPECT = 1.25


class Augmentation(Document):
    """Random changes to each training image. The defaults change nothing."""

    degrees: float = 0.0
    shift: float = 0.0
    """As a share of the side."""
    scale: tuple[float, float] = (1.0, 1.0)
    flip: float = 0.0
    elastic: float = 0.0
    gamma: float = 0.0
    """The exponent's largest natural logarithm."""
    resized_crop: bool = False
    in_statistics: bool = False
    """Whether BatchNorm's statistics are measured with these changes, or on images as they are predicted."""


@dataclass(frozen=True)
class Recipe:
    image_size: int
    channels: Literal[1, 3]
    fit: Literal["stretch", "pad"]
    scaling: Scaling
    augmentation: Augmentation
    rounds: int = 20
    local_epochs: int = 1
    batch_size: int = 32
    learning_rate: float = 5e-4
    sgd_learning_rate: float = 0.05
    """Without momentum, which lengthens the steps by 1 / (1 − momentum)."""
    schedule: ScheduleName = "cosine"
    warmup: float = 0.0
    patience: int = 10


_OCT = Recipe(
    128, 1, "stretch", HALF_RANGE, Augmentation(degrees=4.6, shift=0.03, scale=(0.98, 1.02), flip=0.25, elastic=0.3)
)
# Never flipped: left and right may be what the classes differ in.
_GENERIC = Recipe(224, 3, "pad", IMAGENET, Augmentation(degrees=10, shift=0.05, scale=(0.9, 1.1), gamma=0.2))
# Only changes that keep angles, since an angle defines the class. Flipping teaches both facings, which
# the statistics must then cover too.
_RIGID = Augmentation(degrees=11, shift=0.06, scale=(0.85, 1.12), flip=0.5, gamma=0.4, in_statistics=True)
_CEPHALOGRAM = Recipe(224, 1, "pad", IMAGENET, _RIGID, rounds=10, local_epochs=5, batch_size=20, learning_rate=1e-3)
# With milder changes and more rounds, the head overfits: its validation loss rises again.
_BOLD = Augmentation(degrees=18, shift=0.08, scale=(0.78, 1.2), flip=0.5, gamma=0.7, in_statistics=True)
_LANDMARKS = replace(_CEPHALOGRAM, augmentation=_BOLD, image_size=768, rounds=8, batch_size=10, warmup=0.1, patience=0)


def recipe(task: Task, head: Head) -> Recipe:
    chosen = {"oct": _OCT, "generic": _GENERIC, "cephalogram": _LANDMARKS if head == "landmarks" else _CEPHALOGRAM}
    preset = chosen[task.preset]
    if task.augmentation == "none":
        return replace(preset, augmentation=Augmentation())
    if task.augmentation == "paper" and task.preset == "cephalogram":
        return replace(preset, augmentation=Augmentation(resized_crop=True, flip=0.5, in_statistics=True))
    return preset


def with_noise(preset: Recipe, head: Head, layers: Layers) -> Recipe:
    """Under differential privacy: large batches, which average the noise, and longer steps the fewer weights train."""
    rate = {"head": 0.03, "norms": 0.01, "all": 0.002}[layers] if head == "class" else 0.002
    return replace(preset, batch_size=128, learning_rate=rate, sgd_learning_rate=0.3)


def for_pretrained(preset: Recipe, model: str) -> Recipe:
    share = _FINE_TUNING[traits(model).family]
    return replace(
        preset, learning_rate=share * preset.learning_rate, sgd_learning_rate=share * preset.sgd_learning_rate
    )


def preprocessing(task: Task, preset: Recipe, model: str) -> Preprocessing:
    """For a random start."""
    entry = MODELS.get(model)
    size = task.image_size or (entry and entry.image_size) or whole_patches(model, preset.image_size)
    mean, std = entry.scaling if entry and entry.scaling and entry.keeps_scaling else preset.scaling
    center_crop = _PAPER_CENTER_CROP if preset.augmentation.resized_crop else None
    # Crops are cut from the canvas, so it keeps enough pixels for the central one to need no enlarging.
    side = math.ceil(size / center_crop * _CEPHALOGRAM_ASPECT) if center_crop else size
    canvas = Canvas(size=side, channels=preset.channels, fit=preset.fit, crop=task.crop, window=task.window)
    return Preprocessing(canvas=canvas, size=size, center_crop=center_crop, mean=mean, std=std)


def choose_head(task: Task, has_landmarks: bool) -> Head:
    """The head that a site's table calls for. The paper's crops move landmarks out of view, so they get classes."""
    return task.head or ("landmarks" if has_landmarks and task.augmentation != "paper" else "class")
