"""Skeletal class from predicted landmarks: the class is a threshold on the angle ANB."""

from collections.abc import Collection, Mapping
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.model_card import ModelCard
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.models.build import Encoder
from fedwright.tasks.cephalometry.network import LandmarkNetwork, Look, Sighting
from fedwright.tasks.cephalometry.prediction import LandmarkDetails, LandmarkPredictions
from fedwright.tasks.cephalometry.scoring import AngleCalibration, AngleTally
from fedwright.tasks.cephalometry.spec import CLASS_I_DEGREES, AnbStandard
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.counts import ClassCounter
from fedwright.tasks.classification.objective import ClassObjective
from fedwright.tasks.interface.objective import Accumulator, Form, Mean, Tensors, finite

_ROUNDING = 0.05  # angles are rounded to 0.1° before they meet the thresholds
_LOGISTIC_PER_NORMAL = 1.702  # the logistic curve closest to the normal distribution's
_LEAST_ERROR = 0.1
_DISTANCE_WEIGHT, _ANGLE_WEIGHT, _HEAT_WEIGHT, _FACING_WEIGHT = 20.0, 0.05, 0.2, 0.1
_IN_VIEW = 0.9


def anb(points: Tensor, facing: Tensor) -> Tensor:
    """Signed ANB in degrees, from [batch, (N, A, B), (x, y)] with y pointing down."""
    a, b = points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]
    cross, dot = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0], (a * b).sum(1)
    return facing * torch.rad2deg(torch.atan2(cross, dot + 1e-12))


def predicted_points(output: Tensor) -> Tensor:
    return output[:, :6].reshape(-1, 3, 2)


def predicted_angle(output: Tensor) -> Tensor:
    return anb(predicted_points(output), torch.where(output[:, 6] >= 0, 1.0, -1.0))


def _point_losses(points: Tensor, truth: Tensor, facing: Tensor, counted: Tensor) -> Tensor:
    distance = (counted * (points - truth).abs().mean(2)).mean(1)
    angle = counted.amin(1) * F.smooth_l1_loss(anb(points, facing), anb(truth, facing), reduction="none")
    return _DISTANCE_WEIGHT * distance + _ANGLE_WEIGHT * angle


def _look_losses(look: Look, truth: Tensor, facing: Tensor) -> Tensor:
    """A point outside a look teaches it nothing. Fitting each map to a one-cell Gaussian leaves it a single peak."""
    within, cells = (truth - look.centers) / look.reach, look.cells()
    in_view = (within.abs().amax(2) < _IN_VIEW).float()
    across, down = (-0.5 * ((cells - within[..., None]) * len(cells) / 2) ** 2).softmax(3).unbind(2)
    target = (down[..., None] * across[..., None, :]).flatten(2)
    spread = -(target * look.heat.flatten(2).log_softmax(2)).sum(2)
    return _point_losses(look.points(), truth, facing, in_view) + _HEAT_WEIGHT * (in_view * spread).mean(1)


class LandmarkObjective(ClassObjective):
    forms: ClassVar[Mapping[str, Form]] = {"label": "plain", "points": "points", "facing": "sign"}

    def __init__(self, standard: AnbStandard) -> None:
        self.low, self.high = CLASS_I_DEGREES[standard]

    @classmethod
    def of_site(cls, task: Task, data: Data | None) -> Self:
        return cls(LandmarkPredictions.details(task, data).standard)

    @classmethod
    def of_model(cls, card: ModelCard) -> Self:
        assert isinstance(card.details, LandmarkDetails)
        return cls(card.details.standard)

    @classmethod
    def network(cls, encoder: Encoder) -> LandmarkNetwork:
        return LandmarkNetwork(encoder.feature_maps(), encoder.image_size)

    def losses(self, output: Tensor | Sighting, targets: Tensors) -> Tensor:
        points, true_facing = targets["points"], targets["facing"]
        if isinstance(output, Sighting):
            facing = output.facing
            placing = torch.stack([_look_losses(look, points, true_facing) for look in output.looks]).sum(0)
        else:
            facing = output[:, 6:]
            placing = _point_losses(predicted_points(output), points, true_facing, torch.ones_like(facing))
        return placing + _FACING_WEIGHT * F.softplus(-true_facing * facing[:, 0])

    def logits(self, angle: Tensor, error: float) -> Tensor:
        """Log-odds of II and III against I: the angle's distance past each threshold, in units of its error.

        The most probable class is therefore always the one that the angle falls in.
        """
        past = [torch.zeros_like(angle), angle - (self.high + _ROUNDING), (self.low - _ROUNDING) - angle]
        return torch.stack(past, dim=1) * (_LOGISTIC_PER_NORMAL / max(error, _LEAST_ERROR))

    def predict(self, output: Tensor, calibration: ClassCalibration | None) -> dict[str, Tensor]:
        assert isinstance(calibration, AngleCalibration)
        points, angle = predicted_points(output), predicted_angle(output)
        logits = self.logits(angle, calibration.angle_error)
        return {"probabilities": logits.softmax(1), "points": points, "anb": angle, "prediction": logits.argmax(1)}

    def accumulator(
        self, calibration: ClassCalibration | None = None, withheld: Collection[int] = (), min_count: int = 0
    ) -> Accumulator:
        return _Accumulator(
            self, calibration.angle_error if isinstance(calibration, AngleCalibration) else None, withheld
        )


class _Accumulator(Accumulator):
    """Without a calibration, the scores depend on the whole split's error, so each image's angle waits for that."""

    def __init__(self, objective: LandmarkObjective, error: float | None, withheld: Collection[int]) -> None:
        self._objective, self._error, self._counter = objective, error, ClassCounter(withheld)
        self._loss, self._squared_error = Mean(), Mean()
        self._waiting: list[tuple[Tensor, NDArray[np.int64], NDArray[np.int64]]] = []

    def add(self, output: Tensor, targets: Tensors, patients: NDArray[np.int64]) -> None:
        angle = predicted_angle(finite(output))
        self._loss.add(self._objective.losses(output, targets))
        self._squared_error.add((angle - anb(targets["points"], targets["facing"])).square())
        self._waiting.append((angle.cpu(), targets["label"].cpu().numpy(), patients))
        if self._error is not None:
            self._count(self._error)

    def tally(self) -> AngleTally:
        error = self._squared_error.value**0.5
        self._count(error)
        return AngleTally.of(self._counter.tally(self._loss.value), error)

    def _count(self, error: float) -> None:
        for angle, labels, patients in self._waiting:
            self._counter.add(self._objective.logits(angle, error).numpy(), labels, patients)
        self._waiting.clear()


OBJECTIVE = LandmarkObjective
