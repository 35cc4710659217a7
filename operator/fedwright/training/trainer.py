"""One run's training and evaluation at one site. It knows a task, a network and a strategy by their interfaces."""

import hashlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedwright.api.images import Split
from fedwright.api.planning.plan import Run
from fedwright.common.devices import within_memory
from fedwright.models.network import Network, channels_last
from fedwright.strategies import tensors
from fedwright.strategies.fedavg import Learner
from fedwright.tasks.interface.objective import Batch, Objective
from fedwright.tasks.interface.scoring import Calibration, Tally
from fedwright.training import graph, optimizers, sampling
from fedwright.training.augment import Augmenter
from fedwright.training.device import Device, untuned
from fedwright.training.images import Images, Indices
from fedwright.training.view import View

_TRIAL_RATES = (0.05, 0.1, 0.15)  # shares of the peak learning rate, for the steps that check a graph
_EVALUATION_PIXELS = 1 << 22  # a GPU evaluates up to four training batches at once, while they stay within this

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    loss: float
    extra_uploads: dict[str, Tensor]


def round_seed(seed: int, site: str, round: int) -> int:
    """All of a round's randomness comes from this, so a round that is repeated after a crash gives the same result."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{site}/{round}".encode()).digest()[:7])


class Trainer:
    def __init__(
        self,
        run: Run,
        site: str,
        network: Network,
        objective: Objective,
        strategy: type[Learner],
        images: Images,
        device: Device,
        *,
        graphs: bool = True,
    ) -> None:
        self.run, self.site, self.images, self.device = run, site, images, device
        self.steps = run.steps.get(site) or next(iter(run.steps.values()))  # a site only tests the centralised arm
        self.network = channels_last(network.to(device.torch))
        self.training_rows = sampling.training_rows(run, images)
        self.objective = objective
        objective.prepare(run, self.network, {name: each[self.training_rows] for name, each in images.targets.items()})
        self.learner = strategy(self.network, objective, run.settings, len(run.trainers))
        self.augment = Augmenter(View(run.preprocessing), run.augmentation, objective.forms).to(device.torch)

        # Equal batches: one shape to capture and tune, and no last batch so small that it upsets BatchNorm.
        self.steps_per_epoch = sampling.steps_per_epoch(self.training_rows, self.steps)
        self.batch_size = max(2, math.ceil(len(self.training_rows) / self.steps_per_epoch))
        self._rows = torch.zeros(self.batch_size, dtype=torch.int64, device=device.torch)
        self._pixels = torch.zeros((self.batch_size, *images.shape), dtype=torch.uint8, device=device.torch)
        self._rate, self._loss = torch.zeros((), device=device.torch), torch.zeros((), device=device.torch)
        self._optimizer = optimizers.Optimizer(self.learner.parameters(), self.steps, self._rate)
        self._parts = 1
        """How many passes a batch takes, if the GPU has no room for all of it."""
        most = min(4 * self.batch_size, _EVALUATION_PIXELS // run.preprocessing.size**2) if device.is_gpu else 0
        self._evaluation_size = max(self.batch_size, most)
        self.room: int | None = None
        """The most images in a pass without gradients, once more have run out of memory."""
        self._wants_graph = graphs and device.is_gpu
        self._may_compile, self.compiled = True, False
        self.seconds = 0.0
        """Spent in the last round's epochs."""
        self._replay: graph.Step | None = None

    @property
    def uses_graph(self) -> bool:
        return self._replay is not None and self._replay != self._step

    def train(self, round: int, received: Mapping[str, Tensor]) -> Outcome:
        """One round's local epochs, from the weights that the network holds."""
        self.network.train()
        self.learner.predictor.train()
        if not self.device.is_gpu:
            return self._round(round, received)
        start = [tensor.clone() for tensor in self._state()]

        def attempt() -> Outcome:
            if self._wants_graph:
                self._capture(round, partial(self._trial, received, start))
            tensors.assign(self._state(), start)
            return self._round(round, received)

        return within_memory(attempt, self._shrink_training)

    def _round(self, round: int, received: Mapping[str, Tensor]) -> Outcome:
        started, rates = time.perf_counter(), self.rates(round)
        self._begin(received)
        loss = self._epochs(round, torch.from_numpy(rates).to(self._rate))
        self.seconds = time.perf_counter() - started
        return Outcome(loss, self.learner.end(float(rates.sum())))

    def _begin(self, received: Mapping[str, Tensor]) -> None:
        self._optimizer.reset()
        self.learner.begin(received)
        self._loss.zero_()

    def _epochs(self, round: int, rates: Tensor) -> float:
        """Take a step at each learning rate. Returns the mean loss."""
        self._take_steps(self._replay or self._step, round, self.batches(round), rates)
        return self._loss.item() / len(rates)

    def _take_steps(self, step: graph.Step, round: int, batches: np.ndarray, rates: Tensor) -> None:
        batches_there = torch.from_numpy(batches).to(self.device.torch)
        torch.manual_seed(round_seed(self.run.seed, self.site, round))
        for rows, rows_there, rate in zip(batches, batches_there, rates, strict=True):
            self.images.pixels(rows, rows_there, out=self._pixels)
            self._rows.copy_(rows_there)
            self._rate.copy_(rate)
            step()

    def _state(self) -> list[Tensor]:
        """All that a round changes and the next one keeps."""
        return [*self.network.state_dict().values(), *self.learner.state.values()]

    def _capture(self, round: int, trial: graph.Trial) -> None:
        """Capture the step before the first round, and once more, compiled, if the last round's time calls for it."""
        left = self.seconds * (self.run.rounds - round + 1)
        if self._may_compile and self.uses_graph and graph.repays(left, len(self.learner.parameters())):
            self._may_compile = False
            if graph.present():
                self._drop_graph()
                self._replay = graph.capture_compiled(self._step, self.learner.loss, trial)
                self.compiled = self._replay is not None
        if self._replay is None:
            self._clear_gradients()
            self._replay = graph.capture(self._step, trial)

    def _trial(self, received: Mapping[str, Tensor], start: list[Tensor], step: graph.Step) -> list[Tensor]:
        """What a few steps from `start` give: their loss, the change of the weights, and that of all other state."""
        state = self._state()
        tensors.assign(state, start)
        self._begin(received)
        batches = np.stack([self.batches(number)[0] for number in range(len(_TRIAL_RATES))])
        self._take_steps(step, 0, batches, self._rate.new_tensor(_TRIAL_RATES) * self.steps.learning_rate)
        weights = {parameter.data_ptr() for parameter in self.learner.parameters()}
        changes: defaultdict[tuple[bool, bool], list[Tensor]] = defaultdict(list)
        for now, before in zip(state, start, strict=True):
            kind = (now.data_ptr() in weights, now.is_floating_point())
            changes[kind].append((now.float() - before.float()).flatten())
        return [self._loss.clone(), *map(torch.cat, changes.values())]

    def _clear_gradients(self) -> None:
        self._optimizer.zero_grad()
        self.learner.predictor.zero_grad()

    def _drop_graph(self) -> bool:
        """Free the graph's memory, which holds the gradients too. The next round captures a new one."""
        had_one = self.uses_graph
        self._clear_gradients()
        if had_one:
            self._replay, self.compiled = None, False
        return had_one

    def _shrink_training(self) -> bool:
        self._drop_graph()
        return self._unload_images() or self._split_batches()

    def _unload_images(self) -> bool:
        if unloaded := self.images.unload():
            log.warning("the GPU is short of memory, so the images now stream from the host")
        return unloaded

    def _split_batches(self) -> bool:
        parts = min(2 * self._parts, self.batch_size // 2)  # BatchNorm needs two images
        if parts == self._parts:
            return False
        self._parts = parts
        log.warning(
            "the GPU is short of memory, so each batch of %d images now adds up its gradient from %d parts, "
            "which BatchNorm normalises separately",
            self.batch_size,
            parts,
        )
        return True

    def shrink_evaluation(self) -> bool:
        """Make a pass without gradients need less memory, or leave it more. Returns whether there was a way."""
        if self._evaluation_size == 1:
            return self._drop_graph() or self._unload_images()
        self.room = self._evaluation_size = self._evaluation_size // 2
        return True

    def batches(self, round: int) -> np.ndarray:
        """[step, image]. Each epoch shows every image, and a few twice to fill its last batch."""
        shuffle = np.random.default_rng(round_seed(self.run.seed, self.site, round))
        shape = (self.steps_per_epoch, self.batch_size)
        epochs = [np.resize(shuffle.permutation(self.training_rows), shape) for _ in range(self.steps.local_epochs)]
        return np.concatenate(epochs)

    def rates(self, round: int) -> np.ndarray:
        length = self.steps_per_epoch * self.steps.local_epochs
        steps = range((round - 1) * length, round * length)
        shares = optimizers.factors(self.run.schedule, self.run.warmup, steps, self.run.rounds * length)
        return self.steps.learning_rate * shares

    def _step(self, loss_of: Callable[[Batch], Tensor] | None = None) -> None:
        loss_of = loss_of or self.learner.loss
        self._optimizer.zero_grad()
        if self._parts == 1:
            loss = self._backward(loss_of, self._pixels, self._rows)
        else:
            parts = zip(self._pixels.tensor_split(self._parts), self._rows.tensor_split(self._parts), strict=True)
            loss = torch.stack([self._backward(loss_of, *part) for part in parts]).sum()
        with torch.no_grad():
            self._loss += loss + self.learner.regularize()
            self._optimizer.step()
            self.learner.after_step(self._rate)

    def _backward(self, loss_of: Callable[[Batch], Tensor], pixels: Tensor, rows: Tensor) -> Tensor:
        """Add these images' share of the batch's gradient. Returns their share of its loss."""
        batch = self.augment(*self.images.batch(pixels, rows))
        with self._autocast(True):
            loss = loss_of(batch)
        if len(rows) < self.batch_size:
            loss = loss * (len(rows) / self.batch_size)
        loss.backward()
        return loss.detach()

    @torch.no_grad()
    def evaluate(
        self,
        split: Split,
        model: nn.Module,
        calibration: Calibration | None = None,
        rows: Indices | None = None,
        withheld: Collection[int] = (),
        min_count: int = 0,
    ) -> Tally:
        """Tally a model's predictions on a split, or on some `rows` of it. The test is in float32, as `predict` is."""
        model.eval()
        rows = self.images.indices(split, self.run.fold, self.run.folds) if rows is None else rows

        def attempt() -> Tally:
            accumulator, size = self.objective.accumulator(calibration, withheld, min_count), self._evaluation_size
            for batch in np.split(rows, range(size, len(rows), size)):
                accumulator.add(*self._output(split, model, batch), self.images.patients[batch])
            return accumulator.tally()

        return within_memory(attempt, self.shrink_evaluation)

    def _output(self, split: Split, model: nn.Module, rows: Indices) -> tuple[Tensor, Mapping[str, Tensor]]:
        batch = self.augment.unaugmented(*self.images.read(rows))
        with self._autocast(split != "test"), untuned():
            return model(batch.images), batch.targets

    def _autocast(self, wanted: bool) -> torch.autocast:
        enabled = wanted and self.device.bfloat16 and self.run.precision == "auto"
        return torch.autocast(self.device.torch.type, torch.bfloat16, enabled, cache_enabled=False)
