"""One run's training and evaluation at one site. It knows a task, a network and a strategy only by their interfaces."""

import hashlib
import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fedwright.api.calibration import Calibration
from fedwright.api.images import Split
from fedwright.api.plan import Run
from fedwright.models.network import Network, channels_last
from fedwright.results.counts import Evaluation
from fedwright.site import compiler, graph, optimizers, sampling
from fedwright.site.device import Device, untuned
from fedwright.site.images import Images, Indices
from fedwright.strategies.fedavg import Learner
from fedwright.tasks import create_task
from fedwright.tasks.augment import Augmenter
from fedwright.tasks.task import Batch
from fedwright.tasks.view import View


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
        self.task = create_task(run.head, images.standard, self._class_weights())
        self.learner = strategy(self.network, self.task, run.settings, len(run.trainers))
        self.view = View(run.preprocessing)
        self.augment = Augmenter(self.view, run.augmentation).to(device.torch)

        # Equal batches: one shape to capture and tune, and no last batch so small that it upsets BatchNorm.
        self.steps_per_epoch = sampling.steps_per_epoch(self.training_rows, self.steps)
        self.batch_size = max(2, math.ceil(len(self.training_rows) / self.steps_per_epoch))
        self._rows = torch.zeros(self.batch_size, dtype=torch.int64, device=device.torch)
        self._pixels = torch.zeros((self.batch_size, *images.shape), dtype=torch.uint8, device=device.torch)
        self._rate, self._loss = torch.zeros((), device=device.torch), torch.zeros((), device=device.torch)
        self._optimizer = optimizers.Optimizer(self.learner.parameters(), self.steps, self._rate)
        self._wants_graph = graphs and device.is_gpu
        self._may_compile, self.compiled = True, False
        self.seconds = 0.0
        """Spent in the last round's epochs."""
        self._replay: Callable[[], None] | None = None

    @property
    def uses_graph(self) -> bool:
        return self._replay is not None and self._replay != self._step

    def train(self, round: int, received: Mapping[str, Tensor]) -> Outcome:
        """One round's local epochs, from the weights that the network holds."""
        self.network.train()
        self.learner.predictor.train()
        if self._wants_graph:
            self._capture(round)
        started, rates = time.perf_counter(), self.rates(round)
        self._optimizer.reset()
        self.learner.begin(received)
        self._loss.zero_()
        loss = self._epochs(round, torch.from_numpy(rates).to(self._rate))
        self.seconds = time.perf_counter() - started
        return Outcome(loss, self.learner.end(float(rates.sum())))

    def _epochs(self, round: int, rates: Tensor) -> float:
        """Take a step at each learning rate. Returns the mean loss."""
        step, batches = self._replay or self._step, self.batches(round)
        batches_there = torch.from_numpy(batches).to(self.device.torch)
        torch.manual_seed(round_seed(self.run.seed, self.site, round))
        for rows, rows_there, rate in zip(batches, batches_there, rates, strict=True):
            self.images.pixels(rows, rows_there, out=self._pixels)
            self._rows.copy_(rows_there)
            self._rate.copy_(rate)
            step()
        return self._loss.item() / len(batches)

    def _capture(self, round: int) -> None:
        """Capture the step before the first round, and once more, compiled, if the last round's time calls for it."""
        state = [*self.network.state_dict().values(), *self.learner.state.values()]
        left = self.seconds * (self.run.rounds - round + 1)
        if self._replay is None:
            self._replay = graph.capture(self._step, state)
        elif self._may_compile and self.uses_graph and compiler.repays(left, len(self.learner.parameters())):
            self._may_compile = False
            if compiler.present() and (replay := graph.capture_compiled(self._step, self.learner.loss, state)):
                self._replay, self.compiled = replay, True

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
        batch = self.augment(*self.images.batch(self._pixels, self._rows))
        self._optimizer.zero_grad()
        with self._autocast(True):
            loss = (loss_of or self.learner.loss)(batch)
        loss.backward()
        with torch.no_grad():
            self._loss += loss + self.learner.regularize()
            self._optimizer.step()
            self.learner.after_step(self._rate)

    @torch.no_grad()
    def evaluate(
        self,
        split: Split,
        model: nn.Module,
        calibration: Calibration | None = None,
        rows: Indices | None = None,
        withheld: Collection[int] = (),
    ) -> Evaluation:
        """Count a model's predictions on a split, or on some `rows` of it. The test is in float32, as `predict` is."""
        model.eval()
        rows = self.images.indices(split, self.run.fold, self.run.folds) if rows is None else rows
        rows_there = torch.from_numpy(rows).to(self.device.torch)
        size = self.batch_size * (4 if self.device.is_gpu else 1)
        outputs = []
        for start in range(0, len(rows), size):
            there = rows_there[start : start + size]
            stored, extents = self.images.batch(self.images.pixels(rows[start : start + size], there), there)
            inputs = self.view(stored.images, extents)
            with self._autocast(split != "test"), untuned():
                outputs.append(model(inputs))
        output, (targets, _) = torch.cat(outputs), self.images.batch(self._pixels, rows_there)
        return self.task.evaluate(output, targets, self.images.patients[rows], calibration, withheld)

    def _autocast(self, wanted: bool) -> torch.autocast:
        enabled = wanted and self.device.bfloat16 and self.run.precision == "auto"
        return torch.autocast(self.device.torch.type, torch.bfloat16, enabled, cache_enabled=False)

    def _class_weights(self) -> Tensor | None:
        if self.run.class_weights == "none":
            return None
        counts = np.bincount(self.images.labels[self.training_rows], minlength=len(self.run.classes))
        weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
        return torch.tensor(weights, dtype=torch.float32, device=self.device.torch)
