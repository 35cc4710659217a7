"""A preset's defaults for preprocessing and training, and the presets that every task kind has."""

from dataclasses import dataclass
from typing import Literal

from fedwright.api.base import Document
from fedwright.api.catalog import HALF_RANGE, IMAGENET
from fedwright.api.planning.timm_models import Scaling

ScheduleName = Literal["constant", "cosine", "linear", "step", "oneCycle"]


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
    noisy_learning_rate: float | None = None
    """Under differential privacy. By default it goes by which layers train."""
    schedule: ScheduleName = "cosine"
    warmup: float = 0.0
    patience: int = 10


_OCT = Augmentation(degrees=4.6, shift=0.03, scale=(0.98, 1.02), flip=0.25, elastic=0.3)
# Never flipped: left and right may be what the images differ in.
_GENERIC = Augmentation(degrees=10, shift=0.05, scale=(0.9, 1.1), gamma=0.2)
PRESETS = {"oct": Recipe(128, 1, "stretch", HALF_RANGE, _OCT), "generic": Recipe(224, 3, "pad", IMAGENET, _GENERIC)}
