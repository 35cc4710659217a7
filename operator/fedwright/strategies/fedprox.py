"""FedProx (Li et al., 2020): the loss gains (μ/2) ‖w − g‖², anchored at the round's global model."""

from torch import Tensor

from fedwright.strategies import tensors
from fedwright.strategies.fedavg import AnchoredLearner


class Site(AnchoredLearner):
    def regularize(self) -> Tensor:
        return tensors.pull_towards([*self.shared.values()], self.anchors, self.settings["mu"])
