"""FedProx (Li et al., 2020): the loss gains (μ/2) ‖w − g‖², anchored at the round's global model."""

from collections.abc import Mapping

from torch import Tensor

from fedwright.models.network import Network
from fedwright.strategies import tensors
from fedwright.strategies.fedavg import Learner, Settings
from fedwright.tasks.interface.objective import Objective


class Site(Learner):
    def __init__(self, network: Network, objective: Objective, settings: Settings, sites: int) -> None:
        super().__init__(network, objective, settings, sites)
        self.anchors = tensors.zeros_like(self.shared.values())

    def begin(self, received: Mapping[str, Tensor]) -> None:
        tensors.assign(self.anchors, self.shared.values())

    def regularize(self) -> Tensor:
        return tensors.pull_towards([*self.shared.values()], self.anchors, self.settings["mu"])
