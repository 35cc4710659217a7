"""What the trainer and the strategies know of a task."""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from fedwright.common.errors import SiteCode, SiteError
from fedwright.tasks.classification.calibration import Calibration
from fedwright.tasks.classification.counts import Evaluation, count
from fedwright.tasks.classification.decisions import calibrated, decide


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    points: Tensor | None = None
    """[batch, (N, A, B), (x, y)] in the image's [-1, 1] coordinates."""
    facing: Tensor | None = None
    """+1 right, -1 left."""


class Task:
    """Plain classification: the network's output is one logit per class."""

    def __init__(self, class_weights: Tensor | None = None) -> None:
        self.class_weights = class_weights

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        losses = self.losses(output, batch)
        return (losses if self.class_weights is None else losses * self.class_weights[batch.labels]).mean()

    def losses(self, output: Tensor, batch: Batch) -> Tensor:
        """One loss per image."""
        return F.cross_entropy(output, batch.labels, reduction="none")

    def angle_error(self, output: Tensor, batch: Batch) -> float | None:
        """The root mean square error that calibrates `logits`, for a task that predicts an angle."""
        return None

    def logits(self, output: Tensor, calibration: Calibration) -> Tensor:
        return calibrated(output, calibration)

    def evaluate(
        self,
        output: Tensor,
        batch: Batch,
        patients: ArrayLike,
        calibration: Calibration | None = None,
        withheld: Collection[int] = (),
    ) -> Evaluation:
        """Count a whole split's predictions. Without a calibration, the counts are those that one is fitted on."""
        _require_finite(output.abs().max().item())
        angle_error = self.angle_error(output, batch)
        used = calibration or Calibration(angle_error=angle_error)
        logits = self.logits(output, used)
        loss = self._calibrated_losses(output, logits, batch).mean().item()
        _require_finite(loss)
        counted = count(
            logits.cpu().numpy(),
            batch.labels.cpu().numpy(),
            patients,
            loss=loss,
            angle_error=angle_error,
            withheld=withheld,
            decide=lambda rows: decide(torch.from_numpy(rows), used).numpy(),
        )
        return counted.model_copy(update={"rarest_share": min(used.shares, default=None)})

    def _calibrated_losses(self, output: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        return self.losses(logits, batch)


def _require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise SiteError(SiteCode.DIVERGED, "the model's outputs on the evaluated images are not finite")
