"""FedSR (Nguyen et al., 2022): a probabilistic representation z, kept small and close to a reference per class."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedwright.models.network import Network, full_precision
from fedwright.strategies.fedavg import Learner
from fedwright.tasks.interface.objective import Batch

MAX_WIDTH = 512
SAMPLES = 20
_LEAST_SPREAD = 1e-12  # softplus underflows to 0, whose logarithm would end the run


class ProbabilisticHead(nn.Module):
    noise: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        width = min(features, MAX_WIDTH)
        self.encode = nn.Linear(features, 2 * width)
        self.classify = nn.Linear(width, classes)
        # One draw for every image, stored with the model, so that a prediction is repeatable and needs no batch.
        self.register_buffer("noise", torch.randn(SAMPLES, width))

    def distribution(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.encode(features).chunk(2, dim=1)
        return mean, F.softplus(spread).clamp_min(_LEAST_SPREAD)

    def forward(self, features: Tensor) -> Tensor:
        """The logarithm of the softmax, averaged over the samples, up to a constant."""
        mean, spread = self.distribution(features)
        logits: Tensor = self.classify(mean[:, None] + spread[:, None] * self.noise)
        return logits.log_softmax(2).logsumexp(1)


def divergence(mean: Tensor, spread: Tensor, reference_mean: Tensor, reference_spread: Tensor) -> Tensor:
    """KL between diagonal Gaussians, per image."""
    squares = (spread.square() + (mean - reference_mean).square()) / (2 * reference_spread.square())
    return (reference_spread.log() - spread.log() + squares - 0.5).sum(1)


class Site(Learner):
    def setup(self) -> None:
        assert isinstance(self.network.head, ProbabilisticHead)
        self.head = self.network.head
        like = self.head.classify.weight
        self.means, self.spreads = nn.Parameter(torch.zeros_like(like)), nn.Parameter(torch.ones_like(like))
        self.log_scale = nn.Parameter(like.new_zeros(()))
        self.state = {"means": self.means.data, "spreads": self.spreads.data, "log_scale": self.log_scale.data}

    @classmethod
    def adapt(cls, network: Network) -> None:
        assert isinstance(network.head, nn.Linear)
        network.head = ProbabilisticHead(network.head.in_features, network.head.out_features)

    def parameters(self) -> list[Tensor]:
        return [*self.network.parameters(), self.means, self.spreads, self.log_scale]

    def initialize(self) -> None:
        for name, tensor in self.state.items():
            tensor.fill_(name == "spreads")

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.images)
        with full_precision(features):
            mean, spread = self.head.distribution(features)
            z = mean + spread * torch.randn_like(spread)
            loss = self.objective.loss(self.head.classify(z), batch.targets)
            return loss + self.penalty(z, mean, spread, self.objective.category(batch.targets))

    def penalty(self, z: Tensor, mean: Tensor, spread: Tensor, categories: Tensor) -> Tensor:
        scale = self.log_scale.exp()
        # A product, because the backward pass of indexing adds rows in an order that varies between runs.
        own = (categories[:, None] == torch.arange(len(self.means), device=categories.device)).to(mean.dtype)
        references = own @ self.means, own @ F.softplus(self.spreads)
        kl = divergence(scale * mean, scale * spread, *references)
        penalty: Tensor = self.settings["norm"] * z.norm(dim=1).mean() + self.settings["kl"] * kl.mean()
        return penalty
