"""Skeletal class from predicted landmarks: the class is a threshold on the angle ANB."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fedwright.api.resources.task import CLASS_I_DEGREES, AnbStandard
from fedwright.tasks.classification.calibration import Calibration
from fedwright.tasks.classification.objective import Batch, Task

_ROUNDING = 0.05  # angles are rounded to 0.1° before they meet the thresholds
_LOGISTIC_PER_NORMAL = 1.702  # the logistic curve closest to the normal distribution's
_LEAST_ERROR = 0.1
_DISTANCE_WEIGHT, _ANGLE_WEIGHT, _HEAT_WEIGHT, _FACING_WEIGHT = 20.0, 0.05, 0.2, 0.1
_IN_VIEW = 0.9


def cell_centers(side: int, like: Tensor) -> Tensor:
    return (torch.arange(side, device=like.device) * 2 + 1) / side - 1


class Look(NamedTuple):
    """A heat map for each point, [batch, point, y, x], over a square that reaches `reach` from that point's centre."""

    heat: Tensor
    centers: Tensor
    reach: float

    def points(self) -> Tensor:
        """Each map's expected position, which is finer than its cells."""
        weights, cells = self.heat.flatten(2).softmax(2).view(self.heat.shape), self.cells()
        within = torch.stack([(weights.sum(2) * cells).sum(2), (weights.sum(3) * cells).sum(2)], dim=2)
        return self.centers + within * self.reach

    def cells(self) -> Tensor:
        return cell_centers(self.heat.shape[-1], self.heat)


class Sighting(NamedTuple):
    """A landmark network's output in training: every look, each of which has a loss of its own."""

    looks: tuple[Look, ...]
    facing: Tensor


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


class LandmarkTask(Task):
    def __init__(self, standard: AnbStandard, class_weights: Tensor | None = None) -> None:
        super().__init__(class_weights)
        self.standard = standard

    def losses(self, output: Tensor | Sighting, batch: Batch) -> Tensor:
        assert batch.points is not None and batch.facing is not None
        if isinstance(output, Sighting):
            facing = output.facing
            placing = torch.stack([_look_losses(look, batch.points, batch.facing) for look in output.looks]).sum(0)
        else:
            facing = output[:, 6:]
            placing = _point_losses(predicted_points(output), batch.points, batch.facing, torch.ones_like(facing))
        return placing + _FACING_WEIGHT * F.softplus(-batch.facing * facing[:, 0])

    def angle_error(self, output: Tensor, batch: Batch) -> float:
        assert batch.points is not None and batch.facing is not None
        return float((predicted_angle(output) - anb(batch.points, batch.facing)).square().mean().sqrt())

    def logits(self, output: Tensor, calibration: Calibration) -> Tensor:
        """Log-odds of II and III against I: the angle's distance past each threshold, in units of its error.

        The most probable class is therefore always the one that the angle falls in.
        """
        assert calibration.angle_error is not None
        low, high = CLASS_I_DEGREES[self.standard]
        angle = predicted_angle(output)
        past = torch.stack([torch.zeros_like(angle), angle - (high + _ROUNDING), (low - _ROUNDING) - angle], dim=1)
        return past * (_LOGISTIC_PER_NORMAL / max(calibration.angle_error, _LEAST_ERROR))

    def _calibrated_losses(self, output: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        return self.losses(output, batch)
