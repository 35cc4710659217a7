"""SCAFFOLD (Karimireddy et al., 2020): each SGD step follows ∇ − c_k + c, which cancels a site's drift."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fedwright.strategies.fedavg import Aggregator, AnchoredLearner, Array, Arrays, Upload, average

if TYPE_CHECKING:
    from torch import Tensor


_CHANGE = "control_change/"


class Server(Aggregator):
    def broadcast(self) -> Arrays:
        return self.state

    def enroll(self, images: int) -> None:
        """c stays the mean of all sites' controls, of which a new site's is zero."""
        if images != self.enrolled_images:
            self.state = {name: np.asarray(c * (self.enrolled_images / images)) for name, c in self.state.items()}
        super().enroll(images)

    def extra_uploads(self) -> dict[str, str]:
        return {_CHANGE + name: name for name in self.trainable}

    def aggregate(self, names: list[str], current: Arrays, uploads: list[Upload]) -> dict[str, Array]:
        for name in self.trainable:
            change = average(_CHANGE + name, uploads, self.enrolled_images)
            self.state[name] = np.asarray(self.state[name] + change) if name in self.state else change
        return super().aggregate(names, current, uploads)


class Site(AnchoredLearner):
    def setup(self) -> None:
        super().setup()
        self.state = {name: weight.detach().clone().zero_() for name, weight in self.shared.items()}
        self.corrections = [control.clone() for control in self.state.values()]

    def initialize(self) -> None:
        for control in self.state.values():
            control.zero_()

    def begin(self, received: Mapping[str, Tensor]) -> None:
        super().begin(received)
        for name, correction in zip(self.shared, self.corrections, strict=True):
            (correction.copy_(received[name]) if received else correction.zero_()).sub_(self.state[name])

    def regularize(self) -> float:
        from fedwright.strategies import tensors

        tensors.add_to_gradients(self.shared.values(), self.corrections)
        return 0.0

    def end(self, summed_rates: float) -> dict[str, Tensor]:
        changes = {}
        for (name, weight), anchor, correction in zip(self.shared.items(), self.anchors, self.corrections, strict=True):
            server_control = correction + self.state[name]
            changes[_CHANGE + name] = (anchor - weight.detach()) / summed_rates - server_control
            self.state[name] += changes[_CHANGE + name]
        return changes
