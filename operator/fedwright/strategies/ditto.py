"""Ditto (Li et al., 2021): FedAvg, plus a private model v trained on its loss + (λ/2) ‖v − g‖²."""

import copy

from torch import Tensor, nn

from fedwright.models import weights
from fedwright.models.network import Network
from fedwright.strategies import tensors
from fedwright.strategies.fedavg import AnchoredLearner
from fedwright.tasks.interface.objective import Batch


class Site(AnchoredLearner):
    personal = True

    def setup(self) -> None:
        super().setup()
        self.state = self.predictor.state_dict()
        self.own: list[Tensor] = [self.predictor.get_parameter(name) for name in self.shared]

    @classmethod
    def personalize(cls, network: Network) -> nn.Module:
        return copy.deepcopy(network)

    def parameters(self) -> list[Tensor]:
        return [*self.network.parameters(), *self.own]

    def initialize(self) -> None:
        weights.fill(self.state, self.network.state_dict())

    def loss(self, batch: Batch) -> Tensor:
        # The two terms share no parameter, so one backward pass and one optimiser train each on its own.
        return super().loss(batch) + self.objective.loss(self.predictor(batch.images), batch.targets)

    def regularize(self) -> Tensor:
        return tensors.pull_towards(self.own, self.anchors, self.settings["lambda"])
