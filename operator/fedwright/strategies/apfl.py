"""APFL (Deng et al., 2020): a site predicts with α z_v + (1 − α) z_g, and learns its model v and its share α."""

import copy

import torch
from torch import Tensor, nn

from fedwright.models import weights
from fedwright.models.network import Network
from fedwright.strategies.fedavg import Learner
from fedwright.tasks.interface.objective import Batch


class Mixture(nn.Module):
    def __init__(self, shared: Network) -> None:
        super().__init__()
        self.shared = shared
        self.own = copy.deepcopy(shared)
        self.alpha = nn.Parameter(torch.zeros((), device=next(shared.parameters()).device))

    def forward(self, images: Tensor) -> Tensor:
        return self.mix(images, self.shared(images))

    def mix(self, images: Tensor, shared_output: Tensor) -> Tensor:
        return torch.lerp(shared_output, self.own(images), self.alpha)


class Site(Learner):
    personal = True
    predictor: Mixture

    def setup(self) -> None:
        self.state = {name: t for name, t in self.predictor.state_dict().items() if not name.startswith("shared.")}

    @classmethod
    def personalize(cls, network: Network) -> nn.Module:
        return Mixture(network)

    def parameters(self) -> list[Tensor]:
        return [*self.network.parameters(), *self.predictor.own.parameters()]

    def initialize(self) -> None:
        weights.fill(self.predictor.own.state_dict(), self.network.state_dict())
        self.state["alpha"].fill_(self.settings["alpha"])

    def loss(self, batch: Batch) -> Tensor:
        shared = self.network(batch.images)
        loss = self.objective.loss(shared, batch.targets)
        return loss + self.objective.loss(self.predictor.mix(batch.images, shared.detach()), batch.targets)

    def after_step(self, rate: Tensor) -> None:
        gradient, self.predictor.alpha.grad = self.predictor.alpha.grad, None
        assert gradient is not None
        self.state["alpha"].sub_((self.settings["alphaRate"] or rate) * gradient).clamp_(0, 1)
