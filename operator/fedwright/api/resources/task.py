"""What an experiment learns."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal

from pydantic import Field, create_model

from fedwright.api.base import Document, one_of
from fedwright.api.planning.recipe import PRESETS
from fedwright.tasks import KINDS
from fedwright.tasks.interface.spec import Fields

SPECS = tuple(kind.spec for kind in KINDS.values())

Head = Annotated[str, one_of(head for spec in SPECS for head in spec.heads)]


def with_fields(added: Iterable[type[Fields]]) -> Callable[[type[Document]], type[Document]]:
    """Adds the kinds' fields to a class. Type checkers do not see them, so only `Fields.of` can read them."""
    bases = reversed(dict.fromkeys(added))  # pydantic lists the fields of the last base first
    return lambda common: create_model(
        common.__name__, __base__=(*bases, common), __doc__=common.__doc__, __module__=common.__module__
    )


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


@with_fields(fields for spec in SPECS for fields in spec.task_fields)
class Task(Document):
    """What is predicted, and how images are prepared."""

    kind: Annotated[str, one_of(spec.name for spec in SPECS)] = SPECS[0].name
    """The kind of task. Each has fields of its own, here and in a site's `data`."""
    preset: Annotated[str, one_of([*PRESETS, *(name for spec in SPECS for name in spec.presets)])] = "generic"
    """Chooses preprocessing, augmentation, image size and the training defaults."""
    image_size: int | None = Field(None, ge=32, le=1024)
    """The side of the model's square input, in pixels. The preset sets the default."""
    augmentation: Literal["default", "paper", "none"] = "default"
    """`paper` is the published recipe: for cephalograms, random resized crops, which distort angles."""
    crop: Crop | None = None
    """Keeps only this part of every image, in training and in prediction."""
    window: Window | None = None
    """Shows every grey image of more than 8 bits through this window, in training and in prediction, whatever window
    its file has."""
