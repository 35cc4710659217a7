"""A landmark model is scored as a classifier, and by `angle_error`: the ANB angle's root mean square error, in degrees.

That error is all of its calibration.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat

from fedwright.api.planning.plan import Run
from fedwright.api.resources.task import Task
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.confusion import Margins
from fedwright.tasks.classification.counts import ClassTally
from fedwright.tasks.classification.metrics import ClassMetrics, ClassValidation, measure
from fedwright.tasks.classification.scoring import ClassScoring
from fedwright.tasks.interface.scoring import MAX_FIGURE


class AngleTally(ClassTally):
    kind: str = "cephalometry"
    angle_error: float = Field(ge=0, lt=MAX_FIGURE)
    """Like the loss, it includes the images that are withheld."""

    @classmethod
    def of(cls, tally: ClassTally, angle_error: float) -> Self:
        return cls(**dict(tally, kind="cephalometry", angle_error=angle_error))

    @property
    def guessing_loss(self) -> None:
        """The loss is no cross-entropy."""

    @classmethod
    def pool(cls, tallies: Sequence[Self]) -> Self:
        if len(tallies) == 1:
            return tallies[0]
        squared = np.average([each.angle_error**2 for each in tallies], weights=[each.size for each in tallies])
        return cls.of(ClassTally.pool(tallies), float(squared**0.5))


class AngleCalibration(ClassCalibration):
    kind: str = "cephalometry"
    angle_error: NonNegativeFloat


class AngleValidation(ClassValidation):
    kind: str = "cephalometry"
    angle_error: float


class AngleMetrics(ClassMetrics):
    kind: str = "cephalometry"
    angle_error: float
    counts: AngleTally


class AngleScoring(ClassScoring):
    tally = AngleTally

    def calibrate(self, tallies: Mapping[str, ClassTally], run: Run, task: Task) -> AngleCalibration:
        pooled: Any = self.pool(tallies)
        return AngleCalibration(angle_error=pooled.angle_error, patients=pooled.patients.total)

    def uncalibrated(self, measured: Any) -> AngleCalibration:
        return AngleCalibration(angle_error=measured.angle_error)

    def _validation(self, pooled: Any, **figures: Any) -> AngleValidation:
        return AngleValidation(**figures, angle_error=pooled.angle_error)

    def _metrics(self, tally: Any, resamples: Margins) -> AngleMetrics:
        return AngleMetrics(**measure(tally, resamples), angle_error=tally.angle_error)


SCORING = AngleScoring()
