"""What a classifier answers: each class's probability, and the class that its calibration decides on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fedwright.common.errors import InputError
from fedwright.common.text import spreadsheet_cell
from fedwright.tasks import kind_of
from fedwright.tasks.classification import threshold
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.spec import ClassificationTask
from fedwright.tasks.interface.prediction import Count, Prediction, Predictions, Threshold
from fedwright.tasks.interface.spec import class_key

if TYPE_CHECKING:
    import numpy as np

    from fedwright.api.resources.task import Task
    from fedwright.data.readers.decode import Decoded


@dataclass(frozen=True, kw_only=True)
class ClassPrediction(Prediction):
    label: str
    probabilities: dict[str, float]


class ClassPredictions(Predictions):
    answer: ClassVar[type[Prediction]] = ClassPrediction
    output_advice = "Its class is the output `prediction`, which need not be the most probable."

    @property
    def calibration(self) -> ClassCalibration:
        assert isinstance(self.card.calibration, ClassCalibration)
        return self.card.calibration

    @classmethod
    def from_format_1(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"calibration": ClassCalibration()}

    def contradiction(self) -> str | None:
        if len(self.card.classes) < 2:
            return "classes"
        calibration = self.card.calibration
        if not (isinstance(calibration, ClassCalibration) and calibration.fits(len(self.card.classes))):
            return "calibration"
        return None

    def read(self, path: Path, picture: Decoded, outputs: Mapping[str, np.ndarray]) -> ClassPrediction:
        classes = self.card.classes
        by_class = dict(zip(classes, outputs["probabilities"].tolist(), strict=True))
        return ClassPrediction(path, picture.frame, label=classes[outputs["prediction"]], probabilities=by_class)

    def columns(self) -> list[str]:
        return ["prediction", *(f"p_{name}" for name in self.card.classes)]

    def cells(self, prediction: Prediction) -> list[str]:
        return [spreadsheet_cell(prediction.label), *(f"{value:.6f}" for value in prediction.probabilities.values())]

    def notes(self) -> list[str]:
        if self.calibration.threshold is None:
            return []
        healthy = self.card.classes[self.calibration.healthy]
        return [f"This model predicts {healthy} only where p_{healthy} is above {1 - self.calibration.threshold:.6g}."]

    def tolerance(self, output: str, expected: np.ndarray) -> float:
        return 0 if output == "prediction" else 1e-3

    def threshold_fitter(
        self, task: Task, site: str, sensitivity: float | None, specificity: float | None
    ) -> Callable[[Count], Threshold]:
        classes = self.card.classes
        if [*map(class_key, classes)] != [*map(class_key, kind_of(task).spec.outputs(task))]:
            raise InputError(f"the model's classes are {', '.join(classes)}; give the spec that it was trained with")
        point = threshold.operating_point(sensitivity, specificity) or ClassificationTask.of(task).operating_point
        return lambda count: threshold.fit(count, classes, self.calibration, site, point)


PREDICTIONS = ClassPredictions
