"""How an image becomes a model's input, and what a site says of its images."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from fedwright.api.base import Document
from fedwright.api.resources.task import Crop, Window
from fedwright.tasks.interface.document import KindDocument

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
DECODING = 2
"""The version of the way from a file to its pixels. A change to any file's pixels raises it."""


class Canvas(Document):
    """What an image is decoded to: it is cropped, then resized bicubically."""

    size: int = Field(ge=32, le=2048)
    channels: Literal[1, 3]
    fit: Literal["stretch", "pad"]
    """`pad` keeps the aspect ratio and centres the image on black."""
    crop: Crop | None = None
    window: Window | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one decoded image, channels first."""
        return self.channels, self.size, self.size

    @property
    def dtype(self) -> str:
        """NumPy's name for the type of its values."""
        return "uint8"


class Preprocessing(Document):
    """All that lies between a file and the model's input when nothing is augmented."""

    canvas: Canvas
    size: int = Field(ge=32, le=1024)
    """The side of the model's input."""
    center_crop: float | None = Field(None, gt=0, le=1)
    """If set, the input shows a central square of this share of the image's short side, not the whole canvas."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class Details(KindDocument):
    """What a task kind adds to a site's summary."""

    part = "targets"


class DataSummary(Document):
    """A site's data in counts. It goes to the hub, so it names no file and no patient."""

    images: NonNegativeInt
    """Images in use, after unreadable files and duplicates are removed."""
    unreadable: NonNegativeInt
    duplicates: NonNegativeInt
    """Copies removed, including all copies of a picture whose labels conflict."""
    patients: NonNegativeInt
    splits: dict[Split, list[NonNegativeInt | None]]
    """Images in the task kind's columns, such as its classes. None is a count that `data.minCount` withholds."""
    withheld_images: dict[Split, NonNegativeInt] = {}
    """The images of all withheld columns together."""
    histogram: list[float] = Field(min_length=256, max_length=256)
    """The mean of the images' normalised grey histograms."""
    fingerprint: str = Field(pattern=r"^[0-9a-f]{64}$")
    """Changes when any image, target or split does."""
    shared_pictures: NonNegativeInt = 0
    """Pictures with copies under several patients. Those patients count as one."""
    annotated: bool = Field(False, alias="landmarks")
    """Whether the targets lie on the images, as points do. Release 0.1 gave it its stored name."""
    synthetic: bool = False
    decoding: int = Field(1, ge=1, le=DECODING)
    """The first version of decoding that gives all of these images as they are now."""
    details: Details | None = Field(None, exclude_if=lambda details: details is None)

    @property
    def withheld(self) -> list[int]:
        """The columns whose counts stay at the site."""
        return [index for index, count in enumerate(self.class_images) if count is None]

    @property
    def class_images(self) -> list[int | None]:
        """Over all splits."""
        columns = zip(*self.splits.values(), strict=True)
        return [None if None in column else sum(filter(None, column)) for column in columns]

    def size(self, split: Split) -> int:
        """A split's images, of the withheld columns too."""
        return sum(filter(None, self.splits.get(split, []))) + self.withheld_images.get(split, 0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({tuple(count is None for count in row) for row in self.splits.values()}) > 1:
            raise ValueError("the splits differ in their classes, or in which are withheld")
        return self
