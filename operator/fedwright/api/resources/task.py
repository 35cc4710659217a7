"""What an experiment learns."""

import unicodedata
from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document

ClassName = Annotated[str, Field(min_length=1, max_length=64)]
AnbStandard = Literal["isbi", "dicle"]
Head = Literal["class", "landmarks"]

_NORMAL = {"normal", "healthy", "control", "negative", "benign", "no", "none", "false", "0", "no finding", "no disease"}
SKELETAL_CLASSES = ("I", "II", "III")
CLASS_I_DEGREES: dict[AnbStandard, tuple[float, float]] = {"isbi": (3.2, 5.7), "dicle": (0.0, 4.0)}
"""The closed interval of ANB, rounded to 0.1°, that is class I. Above it is II, below it III."""


def class_key(name: str) -> str:
    """Class names match without regard to case, surrounding spaces, or how accents are coded, which macOS changes."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def is_normal(name: str) -> bool:
    """Whether a class's name says that there is no disease."""
    return class_key(name).replace("_", " ").replace("-", " ") in _NORMAL


def normal_class(classes: list[str]) -> int | None:
    """The class without disease, if exactly one is named so. Of the skeletal classes, it is I."""
    named = [index for index, name in enumerate(classes) if is_normal(name)]
    if set(classes) == set(SKELETAL_CLASSES):
        return classes.index("I")
    return named[0] if len(named) == 1 else None


class Crop(Document):
    """The part of every image to keep, as shares of its width and height from the top left corner."""

    left: float = Field(0.0, ge=0, lt=1)
    """The left edge."""
    top: float = Field(0.0, ge=0, lt=1)
    """The top edge."""
    right: float = Field(1.0, gt=0, le=1)
    """The right edge."""
    bottom: float = Field(1.0, gt=0, le=1)
    """The bottom edge."""


class Window(Document):
    """The range of physical values, such as Hounsfield units, that is shown from black to white."""

    center: float = Field(ge=-1e9, le=1e9)
    """The value that is middle grey."""
    width: float = Field(gt=0, le=1e9)
    """From black to white."""


class OperatingPoint(Document):
    """One target for the threshold between the healthy class and all others. It counts images."""

    sensitivity: float | None = Field(None, gt=0, lt=1)
    """The share of diseased images that must be flagged."""
    specificity: float | None = Field(None, gt=0, lt=1)
    """The share of healthy images that must not be flagged."""

    @property
    def target(self) -> float:
        return self.sensitivity or self.specificity or 0.0

    def __str__(self) -> str:
        return f"a {'sensitivity' if self.sensitivity else 'specificity'} of {self.target:g}"


class Task(Document):
    """The classes, and how images are prepared."""

    preset: Literal["oct", "cephalogram", "generic"] = "generic"
    """Chooses preprocessing, augmentation, image size and the training defaults."""
    classes: list[ClassName] = Field(min_length=2, max_length=100)
    """The classes, in the order of the model's outputs. With two, the second is the positive one."""
    image_size: int | None = Field(None, ge=32, le=1024)
    """The side of the model's square input, in pixels. The preset sets the default."""
    augmentation: Literal["default", "paper", "none"] = "default"
    """`paper` is the published recipe: for cephalograms, random resized crops, which distort the ANB angle."""
    crop: Crop | None = None
    """Keeps only this part of every image, in training and in prediction."""
    window: Window | None = None
    """Shows every grey image of more than 8 bits through this window, in training and in prediction, whatever window
    its file has."""
    anb_standard: AnbStandard | None = None
    """Which ANB angles are class I: `isbi` 3.2° to 5.7°, `dicle` 0° to 4°. Needed to label from landmarks."""
    head: Head | None = None
    """`landmarks` predicts N, A and B and computes the class from their angle; `class` predicts the class directly.
    The default is `landmarks` for cephalograms whose tables have landmarks, and otherwise `class`."""
    operating_point: OperatingPoint | None = None
    """Sets the model's threshold for a sensitivity or a specificity on validation data. The healthy class is the one
    with a name like `normal`, or else the first. Without it, every class counts alike, however rare."""
