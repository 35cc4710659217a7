"""What turns a network's outputs into probabilities and a class. It is fitted on validation data, and stored with the
model."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from fedwright.api.base import Document
from fedwright.api.resources.task import OperatingPoint

_Share = Annotated[float, Field(gt=0, lt=1)]


class Curve(Document):
    """Platt scaling of one class's log-odds against all other classes."""

    slope: float = Field(1.0, gt=0, lt=1e6)
    intercept: float = Field(0.0, gt=-1e6, lt=1e6)


class Calibration(Document):
    """The default changes nothing: the probabilities are the network's, and the most probable class is predicted."""

    curves: list[Curve] = Field([], max_length=100)
    """One per class. The healthy class's gives its probability, and the others divide the rest."""
    shares: list[_Share] = Field([], max_length=100)
    """How common each class is. The class whose probability is the largest multiple of its share is predicted."""
    healthy: NonNegativeInt = 0
    """The index of the class without disease."""
    threshold: _Share | None = None
    """If set, the healthy class is predicted exactly when the other classes' probabilities sum to less."""
    threshold_site: str | None = None
    """The site that fitted the threshold for itself, afterwards."""
    operating_point: OperatingPoint | None = None
    """What the threshold was fitted to reach. Without one, all classes count alike."""
    patients: NonNegativeInt = 0
    """The validation patients that the threshold rests on."""
    angle_error: NonNegativeFloat | None = None
    """A landmark model's root mean square error of the ANB angle in degrees, which is all of its calibration."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.curves) != len(self.shares):
            raise ValueError("there must be a share for each curve")
        return self

    def fits(self, classes: int) -> bool:
        return len(self.curves) in (0, classes) and self.healthy < classes
