"""Skeletal class from predicted landmarks: the class is a threshold on the angle ANB."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedwright.api.task import CLASS_I_DEGREES, AnbStandard
from fedwright.tasks.task import Batch, Task

_ROUNDING = 0.05  # angles are rounded to 0.1° before they meet the thresholds
_LOGISTIC_PER_NORMAL = 1.702  # the logistic curve closest to the normal distribution's
_LEAST_ERROR = 0.1


def anb(points: Tensor, facing: Tensor) -> Tensor:
    """Signed ANB in degrees, from [batch, (N, A, B), (x, y)] with y pointing down."""
    a, b = points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]
    cross, dot = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0], (a * b).sum(1)
    return facing * torch.rad2deg(torch.atan2(cross, dot + 1e-12))


def predicted_points(output: Tensor) -> Tensor:
    return output[:, :6].reshape(-1, 3, 2)


def predicted_angle(output: Tensor) -> Tensor:
    return anb(predicted_points(output), torch.where(output[:, 6] >= 0, 1.0, -1.0))


class LandmarkTask(Task):
    def __init__(self, standard: AnbStandard, class_weights: Tensor | None = None) -> None:
        super().__init__(class_weights)
        self.standard = standard

    def losses(self, output: Tensor, batch: Batch) -> Tensor:
        assert batch.points is not None and batch.facing is not None
        points = predicted_points(output)
        distance = (points - batch.points).abs().mean((1, 2))
        angle = F.smooth_l1_loss(anb(points, batch.facing), anb(batch.points, batch.facing), reduction="none")
        facing = F.softplus(-batch.facing * output[:, 6])
        return 20 * distance + 0.02 * angle + 0.1 * facing

    def angle_error(self, output: Tensor, batch: Batch) -> float:
        assert batch.points is not None and batch.facing is not None
        return float((predicted_angle(output) - anb(batch.points, batch.facing)).square().mean().sqrt())

    def logits(self, output: Tensor, angle_error: float | None) -> Tensor:
        """Log-odds of II and III against I: the angle's distance past each threshold, in units of its error.

        The most probable class is therefore always the one that the angle falls in.
        """
        assert angle_error is not None
        low, high = CLASS_I_DEGREES[self.standard]
        angle = predicted_angle(output)
        past = torch.stack([torch.zeros_like(angle), angle - (high + _ROUNDING), (low - _ROUNDING) - angle], dim=1)
        return past * (_LOGISTIC_PER_NORMAL / max(angle_error, _LEAST_ERROR))
