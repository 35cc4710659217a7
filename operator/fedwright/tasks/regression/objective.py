"""Regression's objective: a linear head that answers in the targets' own units, and a loss on scaled targets."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from fedwright.api.planning.plan import Run
from fedwright.models.build import Encoder
from fedwright.models.network import Network
from fedwright.tasks.interface.objective import Accumulator, Form, Mean, Objective, Tensors, finite
from fedwright.tasks.interface.scoring import Calibration
from fedwright.tasks.regression.histogram import Floats
from fedwright.tasks.regression.tally import ValueCounter, ValueTally


class ScaledHead(nn.Linear):
    """Its weights predict each target's distance from `mean`, in units of `scale`. The server sets those once."""

    mean: Tensor
    scale: Tensor
    constants = ("mean", "scale")

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias
        self.register_buffer("mean", torch.zeros(self.out_features))
        self.register_buffer("scale", torch.ones(self.out_features))

    def forward(self, input: Tensor) -> Tensor:
        return self.mean + self.scale * super().forward(input)


class ValueObjective(Objective[Calibration]):
    forms: ClassVar[Mapping[str, Form]] = {"values": "plain"}
    head: ScaledHead

    @classmethod
    def network(cls, encoder: Encoder) -> Network:
        network = encoder.with_linear_head()
        assert isinstance(network.head, nn.Linear)
        network.head = ScaledHead(network.head)
        return network

    def prepare(self, run: Run, network: Network, targets: Mapping[str, NDArray[Any]]) -> None:
        assert isinstance(network.head, ScaledHead)
        self.head = network.head

    def losses(self, output: Tensor, targets: Tensors) -> Tensor:
        """Huber's: squared within one scale and linear beyond, so that a mistyped target cannot swamp a batch."""
        errors = (output - targets["values"]) / self.head.scale
        return F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none").mean(1)

    def predict(self, output: Tensor, calibration: Calibration | None) -> dict[str, Tensor]:
        return {"values": output}

    def accumulator(
        self, calibration: Calibration | None = None, withheld: Collection[int] = (), min_count: int = 0
    ) -> Accumulator:
        return _Accumulator(self, bool(withheld), min_count)


class _Accumulator(Accumulator):
    def __init__(self, objective: ValueObjective, withheld: bool, min_count: int) -> None:
        self._objective, self._withheld, self._min_count, self._loss = objective, withheld, min_count, Mean()
        self._counter = ValueCounter(_on_host(objective.head.mean), _on_host(objective.head.scale))

    def add(self, output: Tensor, targets: Tensors, patients: NDArray[np.int64]) -> None:
        self._loss.add(self._objective.losses(finite(output), targets))
        self._counter.add(_on_host(output), _on_host(targets["values"]), patients)

    def tally(self) -> ValueTally:
        return self._counter.tally(self._loss.value, self._withheld, self._min_count)


def _on_host(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy().astype(np.float64)


OBJECTIVE = ValueObjective
