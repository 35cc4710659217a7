"""FedMRI as published: D = Σ ‖w − u_k‖₁ over last round's uploads, differentiated through w.

Every site receives the others' weights, so only local runs may use it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedwright.strategies import fedmri
from fedwright.strategies.fedavg import Aggregator, Array, Arrays, Upload

if TYPE_CHECKING:
    from torch import Tensor


class Server(Aggregator):
    def broadcast(self) -> Arrays:
        return self.state

    def aggregate(self, names: list[str], current: Arrays, uploads: list[Upload]) -> dict[str, Array]:
        self.state = {f"{k}/{name}": u.tensors[name] for k, u in enumerate(uploads) for name in self.trainable}
        return super().aggregate(names, current, uploads)


class Site(fedmri.Site):
    def setup(self) -> None:
        super().setup()
        self.uploads = [[anchor.clone().zero_() for anchor in self.anchors] for _ in range(self.sites)]
        self.present = self.weight.new_zeros(self.sites)

    def begin(self, received: Mapping[str, Tensor]) -> None:
        from fedwright.strategies import tensors

        super().begin(received)
        for k, upload in enumerate(self.uploads):
            sent = [received[f"{k}/{name}"] for name in self.shared if f"{k}/{name}" in received]
            self.present[k] = bool(sent)
            if sent:
                tensors.assign(upload, sent)

    def regularize(self) -> Tensor:
        from fedwright.strategies import tensors

        parameters = [*self.shared.values()]
        distance = self.weight.new_zeros(())
        for present, upload in zip(self.present, self.uploads, strict=True):
            distance += present * tensors.l1_norm(tensors.differences(parameters, upload))
        inverse = (distance >= fedmri.LEAST_DISTANCE) / distance.clamp_min(fedmri.LEAST_DISTANCE)
        penalty = tensors.pull_towards_l1(parameters, self.anchors, self.settings["mu"] * inverse)
        for present, upload in zip(self.present, self.uploads, strict=True):  # the quotient rule's second term
            tensors.pull_towards_l1(parameters, upload, -present * penalty * inverse)
        return penalty
