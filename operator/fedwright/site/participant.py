"""A site's model in one run: which tensors are shared and which private, and how each gets in and out.

Frozen tensors come as a file of their own, and then do not go back. A run that release 0.1 began has no such file.
"""

from typing import NamedTuple

import safetensors.numpy
import torch
from torch import Tensor, nn

from fedwright.api.messages.protocol import Stamp, Train
from fedwright.api.planning.plan import Run
from fedwright.api.resources.privacy import NoisySteps, Spent
from fedwright.common.errors import InputError, SiteCode, SiteError, refuse
from fedwright.models import weights
from fedwright.models.adaptation import frozen_names
from fedwright.privacy.differential.budget import Budget
from fedwright.storage.state_volume import Volume
from fedwright.strategies import site_half
from fedwright.strategies.assemble import assemble
from fedwright.strategies.batch_norm import pairs
from fedwright.strategies.newcomer import newcomer_to
from fedwright.tasks.interface.objective import Objective
from fedwright.training import batch_norm
from fedwright.training.device import Device
from fedwright.training.images import Images
from fedwright.training.trainer import Outcome, Trainer

PRIVATE_FORMAT = {"format": "1"}
_LOSS = "loss"


class _Round(NamedTuple):
    inputs: tuple[int, Stamp | None, bytes, bytes | None, bytes | None]
    loss: float
    upload: bytes


class Participant:
    def __init__(
        self, run: Run, site: str, objective: Objective, images: Images, device: Device, volume: Volume, budget: Budget
    ) -> None:
        strategy = site_half(run.strategy)
        try:
            network = assemble(run)
        except InputError as error:
            raise SiteError(SiteCode.MODEL_UNAVAILABLE, str(error)) from error
        self.run, self._volume, self._budget = run, volume, budget
        self._frozen = frozen_names(network)  # before a newcomer freezes more
        learner = newcomer_to(strategy) if run.newcomer == site else strategy
        self._cost: NoisySteps | None = None
        """Of a round, under differential privacy."""
        self.trainer: Trainer
        if run.differential:
            from fedwright.privacy.differential.dp_sgd import PrivateTrainer

            noise = budget.noise(run.head, images)
            self.trainer = PrivateTrainer(run, site, network, objective, learner, images, device, noise)
            self._cost = self.trainer.cost
        else:
            self.trainer = Trainer(run, site, network, objective, learner, images, device)
        self._all: dict[str, Tensor] = network.state_dict()
        private = strategy.private_names(network)
        self._shared = {name: tensor for name, tensor in self._all.items() if name not in private}
        self._private_layers = {name: self._all[name] for name in private}
        self._private = {f"network/{name}": tensor for name, tensor in self._private_layers.items()}
        self._private |= {f"strategy/{name}": tensor for name, tensor in self.trainer.learner.state.items()}
        self._holds: tuple[bytes, bytes | None, Stamp | None] | None = None
        self._trained: _Round | None = None
        """The round whose outcome the network holds."""

    @property
    def spent(self) -> Spent | None:
        """By the whole experiment so far, if it is differentially private."""
        return self._budget.spent

    @property
    def model(self) -> nn.Module:
        return self.trainer.learner.predictor

    def load(self, received: bytes, frozen: bytes | None, state: Stamp | None) -> None:
        """Make the model that the site is judged by."""
        self._take(received, frozen, state)
        if state:
            self._refit(state)

    def moments(self, received: bytes, frozen: bytes | None, state: Stamp | None, round: int) -> bytes:
        """What the statistics of the shared BatchNorm layers are worked out from."""
        self._take(received, frozen, state)
        return safetensors.numpy.save(batch_norm.moments(self.trainer, self._shared, round))

    def _refit(self, state: Stamp) -> None:
        """Private statistics are stored as training left them, before the shared weights were averaged."""
        if pairs(self._private_layers) and not self.run.differential:
            self._holds = self._trained = None
            batch_norm.refit(self.trainer, self._private_layers, state.round)

    def _take(self, received: bytes, frozen: bytes | None, state: Stamp | None) -> None:
        """Take the global model and a stored private state. Without a state, the files must make a whole model."""
        if self._holds and self._holds[0] is received and self._holds[1:] == (frozen, state):
            return
        held, self._holds, self._trained = self._holds, None, None
        targets = self._shared if state else self._all  # a state holds the frozen tensors of its private layers too
        try:
            given = weights.from_bytes(received)
            if frozen is not None:
                if (fixed := weights.from_bytes(frozen)).keys() != self._frozen:
                    raise ValueError("its frozen tensors are not those that the spec freezes")
                given |= {name: tensor for name, tensor in fixed.items() if name in targets}
            weights.fill(targets, given)
        except ValueError as error:
            raise refuse(f"it carries another model: {error}") from error
        if state is None:
            self.trainer.learner.initialize()
        elif not held or held[2] != state:
            self._restore(state)
        self._holds = (received, frozen, state)

    def train(
        self, order: Train, received: bytes, broadcast: bytes | None, frozen: bytes | None = None
    ) -> tuple[float, bytes]:
        """Train for a round. Returns the loss and the upload, with the private state stored.

        A round that is asked for again, because its upload never arrived, is not trained twice.
        """
        inputs = (order.round, order.state, received, broadcast, frozen)
        if self._trained is None or self._trained.inputs != inputs:
            self._take(received, frozen, order.state)
            self._holds = None
            try:
                extras = weights.from_bytes(broadcast) if broadcast else {}
            except ValueError as error:
                raise refuse(f"its broadcast is malformed: {error}") from error
            outcome = self._outcome(order.round, extras)
            self._trained = _Round(inputs, outcome.loss, self._to_send(self._shared | outcome.extra_uploads, frozen))
        if self._private:
            self._volume.save_private(order.stamp, weights.to_bytes(self._private, PRIVATE_FORMAT), order.keep)
        self._holds = (self._trained.upload, frozen, order.stamp)
        return self._trained.loss, self._trained.upload

    def fit_private_part(self) -> None:
        self._holds = None
        self.trainer.train(1, {})

    def local_baseline(self, state: Stamp, frozen: bytes | None) -> bytes:
        self._holds = self._trained = None
        self._restore(state)
        self._refit(state)
        return self._to_send(self._all, frozen)

    def _to_send(self, tensors: dict[str, Tensor], frozen: bytes | None) -> bytes:
        return weights.to_bytes({name: t for name, t in tensors.items() if frozen is None or name not in self._frozen})

    def _outcome(self, round: int, extras: dict[str, Tensor]) -> Outcome:
        """Under differential privacy, the network ends as the round first left it, whatever it started from now."""
        if self._cost is None:
            return self.trainer.train(round, extras)
        held = {f"shared/{name}": tensor for name, tensor in self._shared.items() if name not in self._frozen}
        held |= self._private

        def train() -> bytes:
            loss, uploads = self.trainer.train(round, extras)
            return weights.to_bytes(held | uploads | {_LOSS: torch.tensor(loss, dtype=torch.float64)}, PRIVATE_FORMAT)

        released = self._budget.release(self.run.index, round, self._cost, train)
        try:
            stored = weights.from_bytes(released)
            weights.fill(held, {name: stored.pop(name) for name in held})
            loss = stored.pop(_LOSS).item()
            # Release 0.1 stored the frozen tensors too.
            return Outcome(loss, {name: t for name, t in stored.items() if not name.startswith("shared/")})
        except (ValueError, KeyError) as error:
            raise SiteError(SiteCode.STATE_LOST, f"the stored outcome of round {round} is damaged: {error}") from error

    def _restore(self, state: Stamp) -> None:
        if self._private:
            try:
                weights.fill(self._private, weights.from_bytes(self._volume.load_private(state)))
            except ValueError as error:
                detail = f"the private state after round {state.round} is damaged: {error}"
                raise SiteError(SiteCode.STATE_LOST, detail) from error
