"""Classification's objective: one logit for each class, trained with cross-entropy."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fedwright.api.planning.plan import Run
from fedwright.models.network import Network
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.counts import ClassCounter, ClassTally
from fedwright.tasks.classification.decisions import calibrated, decide
from fedwright.tasks.interface.objective import Accumulator, Form, Mean, Objective, Tensors, finite


class ClassObjective(Objective[ClassCalibration]):
    forms: ClassVar[Mapping[str, Form]] = {"label": "plain"}
    class_weights: Tensor | None = None

    def prepare(self, run: Run, network: Network, targets: Mapping[str, NDArray[Any]]) -> None:
        if run.class_weights == "balanced":
            counts = np.bincount(targets["label"], minlength=len(run.classes))
            weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
            self.class_weights = torch.tensor(weights, dtype=torch.float32, device=next(network.parameters()).device)

    def loss(self, output: Tensor, targets: Tensors) -> Tensor:
        losses = self.losses(output, targets)
        return (losses if self.class_weights is None else losses * self.class_weights[targets["label"]]).mean()

    def losses(self, output: Tensor, targets: Tensors) -> Tensor:
        return F.cross_entropy(output, targets["label"], reduction="none")

    def category(self, targets: Tensors) -> Tensor:
        return targets["label"]

    def predict(self, output: Tensor, calibration: ClassCalibration | None) -> dict[str, Tensor]:
        calibration = calibration or ClassCalibration()
        logits = calibrated(output, calibration)
        return {"probabilities": logits.softmax(1), "prediction": decide(logits, calibration)}

    def accumulator(
        self, calibration: ClassCalibration | None = None, withheld: Collection[int] = (), min_count: int = 0
    ) -> Accumulator:
        return _Accumulator(self, calibration or ClassCalibration(), withheld)


class _Accumulator(Accumulator):
    def __init__(self, objective: ClassObjective, calibration: ClassCalibration, withheld: Collection[int]) -> None:
        self._objective, self._calibration, self._loss = objective, calibration, Mean()
        self._counter = ClassCounter(withheld, lambda logits: decide(torch.from_numpy(logits), calibration).numpy())

    def add(self, output: Tensor, targets: Tensors, patients: NDArray[np.int64]) -> None:
        logits = calibrated(finite(output), self._calibration)
        self._loss.add(self._objective.losses(logits, targets))
        self._counter.add(logits.cpu().numpy(), targets["label"].cpu().numpy(), patients)

    def tally(self) -> ClassTally:
        return self._counter.tally(self._loss.value, rarest_share=min(self._calibration.shares, default=None))


OBJECTIVE = ClassObjective
