"""FedMRI (Feng et al., 2022): a shared encoder, a private head, and a loss that gains μ ‖w − g‖₁ / D.

D is the summed L1 distance from g to last round's uploads. The server sends that one number, since sending the
uploads themselves would hand every site the others' weights.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fedwright.common.errors import InputError
from fedwright.strategies.fedavg import Aggregator, AnchoredLearner, Array, Arrays, Upload

if TYPE_CHECKING:
    from torch import Tensor

    from fedwright.models.network import Network

LEAST_DISTANCE = 1e-12


class Server(Aggregator):
    def broadcast(self) -> Arrays:
        return self.state

    def aggregate(self, names: list[str], current: Arrays, uploads: list[Upload]) -> dict[str, Array]:
        merged = super().aggregate(names, current, uploads)
        gaps = (np.abs(merged[name] - upload.tensors[name]) for upload in uploads for name in self.trainable)
        self.state = {"distance": np.asarray(sum(float(gap.sum(dtype=np.float64)) for gap in gaps), np.float32)}
        return merged


class Site(AnchoredLearner):
    personal = True

    def setup(self) -> None:
        super().setup()
        self.weight = self.anchors[0].new_zeros(())

    @classmethod
    def adapt(cls, network: Network) -> None:
        if set(network.head.parameters()) & set(network.body.parameters()):
            raise InputError(
                "spec.strategy: fedmri keeps the head private, but this model ties the head's weights to a shared "
                "layer's; untie them, or choose another strategy"
            )

    @classmethod
    def private_names(cls, network: Network) -> set[str]:
        return set(network.head.state_dict(prefix="head."))

    def begin(self, received: Mapping[str, Tensor]) -> None:
        super().begin(received)
        distance = float(received.get("distance", 0.0))
        self.weight.fill_(self.settings["mu"] / distance if distance >= LEAST_DISTANCE else 0.0)

    def regularize(self) -> Tensor:
        from fedwright.strategies import tensors

        return tensors.pull_towards_l1([*self.shared.values()], self.anchors, self.weight)
