"""What the trainer and the strategies know of a task."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor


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

    def logits(self, output: Tensor, angle_error: float | None) -> Tensor:
        return output
