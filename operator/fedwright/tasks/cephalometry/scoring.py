"""A landmark model is scored as a classifier, and by the error of its ANB angle, which is all of its calibration."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.planning.plan import Run
from fedwright.api.resources.task import Task
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.counts import ClassTally
from fedwright.tasks.classification.metrics import ClassMetrics, ClassValidation
from fedwright.tasks.classification.scoring import ClassScoring
from fedwright.tasks.interface.scoring import MAX_FIGURE


class _WithAngle(Document):
    kind: str = "cephalometry"
    angle_error: float = Field(ge=0, lt=MAX_FIGURE)
    """The root mean square, in degrees. Like the loss, it includes the images that are withheld."""

    @classmethod
    def of(cls, classification: Document, angle_error: float) -> Self:
        return cls.model_validate(dict(classification, kind="cephalometry", angle_error=angle_error))


class AngleTally(_WithAngle, ClassTally):
    @property
    def guessing_loss(self) -> None:
        """The loss is no cross-entropy."""

    @classmethod
    def pool(cls, tallies: Sequence[Any]) -> "AngleTally":
        if len(tallies) == 1:
            return cls.model_validate(tallies[0])
        squared = np.average([each.angle_error**2 for each in tallies], weights=[each.size for each in tallies])
        return cls.of(super().pool(tallies), float(squared**0.5))


class AngleCalibration(_WithAngle, ClassCalibration):
    pass


class AngleValidation(_WithAngle, ClassValidation):
    pass


class AngleMetrics(_WithAngle, ClassMetrics):
    counts: AngleTally


class AngleScoring(ClassScoring):
    tally = AngleTally

    def validate(self, tallies: Mapping[str, ClassTally]) -> AngleValidation:
        pooled: Any = self.pool(tallies)
        return AngleValidation.of(super().validate(tallies), pooled.angle_error)

    def calibrate(self, tallies: Mapping[str, ClassTally], run: Run, task: Task) -> AngleCalibration:
        pooled: Any = self.pool(tallies)
        return AngleCalibration(angle_error=pooled.angle_error, patients=pooled.patients.total)

    def uncalibrated(self, measured: Any) -> AngleCalibration:
        return AngleCalibration(angle_error=measured.angle_error)

    def measure(self, tallies: Mapping[str, ClassTally]) -> tuple[dict[str, ClassMetrics], ClassMetrics]:
        def extended(metrics: Any) -> AngleMetrics:
            return AngleMetrics.of(metrics, metrics.counts.angle_error)

        sites, pooled = super().measure(tallies)
        return {site: extended(each) for site, each in sites.items()}, extended(pooled)


SCORING = AngleScoring()
