"""A task's preset, adapted to the model and to differential privacy."""

import math
from dataclasses import replace

from fedwright.api.catalog import MODELS, traits, whole_patches
from fedwright.api.images import Canvas, Preprocessing
from fedwright.api.planning.recipe import Augmentation, Recipe
from fedwright.api.planning.timm_models import Family
from fedwright.api.resources.privacy import Layers
from fedwright.api.resources.task import Task
from fedwright.tasks import kind_of

_FINE_TUNING: dict[Family, float] = {"batchNorm": 1.0, "other": 0.2, "transformer": 0.04}
"""The share of a preset's learning rate that a family's pretrained weights stand."""
_PAPER_CENTER_CROP = 224 / 256
_PAPER_ASPECT = 1.25


def recipe(task: Task, head: str) -> Recipe:
    preset = kind_of(task).spec.recipe(task, head)
    return replace(preset, augmentation=Augmentation()) if task.augmentation == "none" else preset


def with_noise(preset: Recipe, layers: Layers) -> Recipe:
    """Under differential privacy: large batches, which average the noise, and longer steps the fewer weights train."""
    rate = preset.noisy_learning_rate or {"head": 0.03, "norms": 0.01, "all": 0.002}[layers]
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
    side = math.ceil(size / center_crop * _PAPER_ASPECT) if center_crop else size
    canvas = Canvas(size=side, channels=preset.channels, fit=preset.fit, crop=task.crop, window=task.window)
    return Preprocessing(canvas=canvas, size=size, center_crop=center_crop, mean=mean, std=std)
