"""What a landmark model answers: the points N, A and B, their angle, and the skeletal class that it falls in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from fedwright.common.errors import InputError
from fedwright.tasks.cephalometry.scoring import AngleCalibration
from fedwright.tasks.cephalometry.spec import AnbStandard, CephalometryData, CephalometryTask
from fedwright.tasks.classification.prediction import ClassPrediction, ClassPredictions
from fedwright.tasks.classification.spec import SKELETAL_CLASSES
from fedwright.tasks.interface.prediction import ModelDetails, Prediction

if TYPE_CHECKING:
    import numpy as np

    from fedwright.api.resources.sites import Data
    from fedwright.api.resources.task import Task
    from fedwright.data.readers.decode import Decoded

_POINTS = "NAB"


class LandmarkDetails(ModelDetails):
    kind: str = "cephalometry"
    standard: AnbStandard
    """Which ANB angles are class I."""


@dataclass(frozen=True, kw_only=True)
class LandmarkPrediction(ClassPrediction):
    points: dict[str, tuple[float, float]]
    """N, A and B, in the upright image's pixels."""
    anb: float
    """The signed angle, in degrees."""


class LandmarkPredictions(ClassPredictions):
    answer = LandmarkPrediction

    @classmethod
    def details(cls, task: Task, data: Data | None) -> LandmarkDetails:
        standard = (CephalometryData.of(data).anb_standard if data else None) or CephalometryTask.of(task).anb_standard
        assert standard is not None
        return LandmarkDetails(standard=standard)

    @classmethod
    def from_format_1(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "calibration": AngleCalibration.model_validate({"angleError": fields.get("angleError")}),
            "details": LandmarkDetails.model_validate({"standard": fields.get("anbStandard")}),
        }

    def contradiction(self) -> str | None:
        card = self.card
        measures_anb = isinstance(card.details, LandmarkDetails) and isinstance(card.calibration, AngleCalibration)
        return super().contradiction() if measures_anb and len(card.classes) == len(SKELETAL_CLASSES) else "head"

    def read(self, path: Path, picture: Decoded, outputs: Mapping[str, np.ndarray]) -> LandmarkPrediction:
        points = dict(zip(_POINTS, map(tuple, picture.to_image(outputs["points"]).tolist()), strict=True))
        classified = super().read(path, picture, outputs)
        return LandmarkPrediction(**vars(classified), points=points, anb=float(outputs["anb"]))

    def columns(self) -> list[str]:
        return [*super().columns(), "anb", *(f"{point}_{axis}" for point in _POINTS for axis in "xy")]

    def cells(self, prediction: Prediction) -> list[str]:
        numbers = [prediction.anb, *(value for point in prediction.points.values() for value in point)]
        return [*super().cells(prediction), *(f"{number:.1f}" for number in numbers)]

    def drawer(self) -> Callable[[Prediction, Path], Path]:
        from fedwright.tasks.cephalometry.draw import draw  # the server reads cards too, and needs no image reader

        return draw

    def tolerance(self, output: str, expected: np.ndarray) -> float:
        return 0.05 if output == "anb" else super().tolerance(output, expected)

    def threshold_fitter(self, task: Task, site: str, sensitivity: float | None, specificity: float | None) -> NoReturn:
        raise InputError("a landmark model has no threshold to fit: its class is the one that the ANB angle falls in")


PREDICTIONS = LandmarkPredictions
