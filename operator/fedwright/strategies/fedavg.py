"""FedAvg (McMahan et al., 2017), and with it the two interfaces that every other strategy refines.

The server imports this module and holds no torch, which would triple its memory.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fedwright.models.network import Network
    from fedwright.tasks.interface.objective import Batch, Objective

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Settings = Mapping[str, float]

_BLOCK = 1 << 15  # float64 sums of this length stay in the processor's cache


@dataclass(frozen=True)
class Upload:
    images: int
    tensors: Arrays
    """Read from disk one at a time, so that the server's memory does not grow with the sites."""


class Aggregator:
    """The server's half."""

    def __init__(self, settings: Settings, trainable: list[str], enrolled_images: int) -> None:
        self.settings = settings
        self.trainable = trainable
        """The shared tensors that are parameters, not buffers."""
        self.enrolled_images = enrolled_images
        self.state: dict[str, Array] = {}
        """Checkpointed every round."""

    def enroll(self, images: int) -> None:
        """Learn the training images of all known sites, answering or not. A site that joins late adds to them."""
        self.enrolled_images = images

    def broadcast(self) -> Arrays:
        """What the sites get beside the model."""
        return {}

    def extra_uploads(self) -> dict[str, str]:
        """What a site sends beside its model: each tensor's name, and the model tensor whose shape it has."""
        return {}

    def aggregate(self, names: list[str], current: Arrays, uploads: list[Upload]) -> dict[str, Array]:
        """The next global model. `uploads` are checked, and in the order of the sites' names."""
        return {name: self.combine(name, uploads) for name in names}

    def combine(self, name: str, uploads: list[Upload]) -> Array:
        """One tensor from the sites' values of it. BatchNorm's statistics are measured through this too."""
        return average(name, uploads)


def average(name: str, uploads: list[Upload], images: int | None = None) -> Array:
    """One tensor's mean, weighted by training images (out of `images`) and summed in float64; integers' maximum."""
    images = images or sum(upload.images for upload in uploads)
    first = uploads[0].tensors[name]
    if len(uploads) == 1 and uploads[0].images == images:
        return np.asarray(first)
    if first.dtype.kind != "f":
        for upload in uploads[1:]:
            first = np.maximum(first, upload.tensors[name])
        return np.asarray(first)
    total = np.multiply(first.reshape(-1), uploads[0].images, dtype=np.float64)
    for upload in uploads[1:]:
        values = upload.tensors[name].reshape(-1)
        for start in range(0, len(total), _BLOCK):
            block = slice(start, start + _BLOCK)
            total[block] += np.multiply(values[block], upload.images, dtype=np.float64)
    return np.divide(total, images, out=np.empty(total.shape, first.dtype), casting="same_kind").reshape(first.shape)


class Learner:
    """The site's half.

    `loss`, `regularize` and `after_step` run inside a captured CUDA graph. They must not wait for the device, and the
    tensors that they read must be made in `setup` and changed only in place.
    """

    personal: ClassVar[bool] = False
    """Whether a site predicts with something of its own."""

    def __init__(self, network: Network, objective: Objective, settings: Settings, sites: int) -> None:
        self.network, self.objective, self.settings, self.sites = network, objective, settings, sites
        private = self.private_names(network)
        self.shared: dict[str, Tensor] = {
            name: p for name, p in network.named_parameters() if name not in private and p.requires_grad
        }
        self.predictor = self.personalize(network)
        self.state: dict[str, Tensor] = {}
        """Private tensors outside the network. They stay at the site, across rounds and restarts."""
        self.setup()

    def setup(self) -> None:
        """Make the strategy's own tensors."""

    @classmethod
    def adapt(cls, network: Network) -> None:
        """Change the architecture, before its first weights are stored. Raise InputError if it cannot work."""

    @classmethod
    def private_names(cls, network: Network) -> set[str]:
        """The tensors of the network that are never uploaded."""
        return set()

    @classmethod
    def personalize(cls, network: Network) -> nn.Module:
        """The module that a site predicts with, and keeps as its own model."""
        return network

    def parameters(self) -> list[Tensor]:
        """What the optimiser steps."""
        return [*self.network.parameters()]

    def initialize(self) -> None:
        """Set `state` for the first round. The network holds the first global model."""

    def begin(self, received: Mapping[str, Tensor]) -> None:
        """Start a round. The network holds the global model; `received` is the server's broadcast."""

    def loss(self, batch: Batch) -> Tensor:
        return self.objective.loss(self.network(batch.images), batch.targets)

    def regularize(self) -> Tensor | float:
        """Add to the gradients what autograd would be slower at. Returns what that adds to the loss."""
        return 0.0

    def after_step(self, rate: Tensor) -> None:
        """Update what the optimiser does not."""

    def end(self, summed_rates: float) -> dict[str, Tensor]:
        """End a round. Returns what is uploaded beside the model."""
        return {}


class AnchoredLearner(Learner):
    """Keeps the shared weights as the round began with them, in `anchors`."""

    def setup(self) -> None:
        self.anchors = [weight.detach().clone() for weight in self.shared.values()]

    def begin(self, received: Mapping[str, Tensor]) -> None:
        for anchor, weight in zip(self.anchors, self.shared.values(), strict=True):
            anchor.copy_(weight.detach())
