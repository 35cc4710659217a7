"""A site's answers to the server. One worker lasts the whole experiment, so its data and graphs stay warm."""

import gc
import math
import platform
import time

import torch

from fedwright import __version__
from fedwright.api.images import SPLITS, Canvas, DataSummary
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.messages.protocol import (
    Ancestry,
    Answer,
    Description,
    Evaluate,
    Evaluated,
    Instruction,
    OptOuts,
    Train,
    Trained,
)
from fedwright.api.model_card import ModelCard, with_hash
from fedwright.api.planning.plan import POOLED, Run, is_masked, participants
from fedwright.common.machine import usable_cpus
from fedwright.data.dataset import SiteData
from fedwright.models import weights
from fedwright.privacy.differential.budget import Budget
from fedwright.privacy.secure_aggregation.reseed import Seeds
from fedwright.promotion.trained_patients import TrainedPatients
from fedwright.site.dataset import SiteDataset
from fedwright.site.guard import Guard
from fedwright.site.participant import Participant
from fedwright.storage.state_volume import Volume
from fedwright.tasks import kind_with
from fedwright.tasks.interface.scoring import Calibration, scoring_of
from fedwright.training.device import open_device
from fedwright.training.images import Images


class Worker:
    def __init__(self, launch: SiteLaunch, datasets: list[SiteDataset]) -> None:
        self._launch, self._datasets = launch, datasets
        self._device = open_device(launch.device, launch.threads or usable_cpus(), launch.index)
        self._data = None if launch.site == POOLED else launch.spec.site(launch.site).data
        self._least = launch.spec.site(datasets[0].site).data.min_count or 0
        data, folds = datasets[0].check(), launch.spec.study.folds if launch.spec.study else None
        self._summary = data.summary_to_send(self._least, folds)
        if launch.spec.privacy.differential and self._summary.details:
            self._summary = _with_validation_details(self._summary, data)
        self._volume = Volume(launch.state, launch.uid)
        self._trained = TrainedPatients(data, self._volume)
        if launch.site != POOLED:
            self._trained.record(folds)
        self._guard = Guard(launch.spec, datasets[0].head, launch.site, self._volume)
        pictures = {picture for _, picture in data.identities}.union(*data.former.values())
        self._budget = Budget(launch, pictures, data.summary.decoding)
        self._seeds = Seeds(launch, self._volume)
        self._images: dict[Canvas, Images] = {}
        self._current: Participant | None = None
        self._fingerprint = self._summary.fingerprint

    def warm_up(self) -> None:
        """Build a first model before dialling, since that imports seconds' worth of modules."""
        self._participant(
            next(group.first for group in self._guard.groups if self._launch.site in group.first.trainers)
        )

    def describe(self) -> Description:
        fast = self._device.bfloat16 and self._launch.spec.training.precision == "auto"
        return Description(
            fingerprint=self._fingerprint,
            head=self._datasets[0].head,
            data=self._summary,
            device=self._device.name,
            precision="bfloat16" if fast else "float32",
            versions={"fedwright": __version__, "python": platform.python_version(), "torch": str(torch.__version__)},
        )

    def train(
        self, order: Train, received: bytes, broadcast: bytes | None, frozen: bytes | None = None
    ) -> tuple[Trained, bytes]:
        participant = self._participant(self._guard.train(order))
        loss, upload = participant.train(order, received, broadcast, frozen)
        trainer = participant.trainer
        answer = Trained(
            fingerprint=self._fingerprint,
            images=len(trainer.training_rows),
            loss=loss if math.isfinite(loss) else None,
            seconds=trainer.seconds,
            privacy=participant.spent,
        )
        return answer, upload

    def opt_outs(self, ancestry: Ancestry) -> OptOuts:
        self._guard.opt_outs()
        return OptOuts(fingerprint=self._fingerprint, trained_on=self._trained.opted_out(ancestry))

    def measure(self, order: Instruction, received: bytes, frozen: bytes | None) -> tuple[int, bytes]:
        """Returns the number of training images, and BatchNorm's moments under the weights received."""
        participant = self._participant(self._guard.measure(order))
        return len(participant.trainer.training_rows), participant.moments(received, frozen, order.state, order.round)

    def masked_run(self, order: Instruction) -> Run | None:
        """The order's run, if this site's own copy of the spec has it masked."""
        run = self._guard.run_of(order)
        return run if is_masked(self._launch.spec, run) else None

    def evaluate(self, order: Evaluate, received: bytes, frozen: bytes | None) -> Evaluated:
        run = self._guard.evaluate(order)
        if order.variant == "newcomer":  # fitted in one round, over which the whole schedule passes
            run = run.model_copy(update={"rounds": 1})
        participant = self._participant(run)
        participant.load(received, frozen, order.state if order.variant == "own" else None)
        if order.split == "test":  # only now, so that a model that cannot be loaded does not use the test up
            self._guard.claim_test(order, received, frozen)
        if order.variant == "newcomer":
            participant.fit_private_part()
        model = participant.model if order.variant == "own" else participant.trainer.network
        started = time.perf_counter()
        everyone = participant.trainer.images.indices(order.split, run.fold, run.folds)
        rows, leakage = self._trained.unseen(everyone, order)
        withheld = self._summary.withheld
        if leakage == "leftOut" and self._trained.too_few(everyone, rows, self._least):
            withheld = list(range(len(self._summary.splits["test"])))
        tally = participant.trainer.evaluate(order.split, model, order.calibration, rows, withheld, self._least)
        seconds = time.perf_counter() - started
        if (order.split, order.variant, run.fold) == ("test", "own", 0) and participant.trainer.learner.personal:
            self._keep_own_model(participant, order.calibration or scoring_of(tally).uncalibrated(tally))
        return Evaluated(
            fingerprint=self._fingerprint,
            evaluation=tally,
            seconds=seconds,
            leakage=leakage,
            privacy=participant.spent,
        )

    def share(self, order: Instruction, frozen: bytes | None) -> tuple[Answer, bytes]:
        participant = self._participant(self._guard.share(order))
        assert order.state is not None
        return Answer(fingerprint=self._fingerprint), participant.local_baseline(order.state, frozen)

    def _participant(self, run: Run) -> Participant:
        run = run.model_copy(update={"seed": self._seeds.of(run)})
        if self._current is None or self._current.run != run:
            if self._current is not None:  # free the last run's model and graph before making the next
                self._current = None
                gc.collect()
            canvas = run.preprocessing.canvas
            if canvas not in self._images:
                parts = [dataset.data(canvas) for dataset in self._datasets]
                # A pod has a GPU to itself, but the sites of a local run may all be on one.
                share = 1 if self._launch.parent is None else 1 / len(participants(self._launch.spec))
                self._images[canvas] = Images(parts, self._device.torch, share=share)
            objective = kind_with(run.head).objective.of_site(self._launch.spec.task, self._data)
            self._current = Participant(
                run, self._launch.site, objective, self._images[canvas], self._device, self._volume, self._budget
            )
        return self._current

    def _keep_own_model(self, participant: Participant, calibration: Calibration | None) -> None:
        card = ModelCard.of(participant.run, self._launch.spec, calibration, site=self._launch.site)
        group = self._guard.group_of(participant.run)
        label = f"{group.model} {group.strategy or participant.run.arm}" if self._launch.spec.study else None
        data = with_hash(weights.to_bytes(participant.model.state_dict(), card.metadata()))
        self._volume.write(self._volume.model_file(label), data)


def _with_validation_details(summary: DataSummary, data: SiteData) -> DataSummary:
    """Details can enter the first weights without noise, so under differential privacy no training image gives them."""
    rows = data.splits == SPLITS.index("validation")
    targets = {name: each[rows] for name, each in data.targets.items()}
    return summary.model_copy(update={"details": data.kind.details(targets, len(set(data.patients[rows])))})
