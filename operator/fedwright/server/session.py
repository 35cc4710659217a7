"""What all parts of a running server share."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from flwr.app import Message

from fedwright.api.images import DataSummary
from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.messages.protocol import EVALUATE, Evaluate, Evaluated, Instruction, Trained
from fedwright.results.lineage import TrainedOn
from fedwright.server.checkpoints.state import Beginning, Descriptions, State
from fedwright.server.checkpoints.store import Checkpoints
from fedwright.server.federation import Federation, Reply
from fedwright.server.initial import InitialModels
from fedwright.server.progress import Tracker
from fedwright.server.refusals import Refusal
from fedwright.tasks import kind_of, kind_with
from fedwright.tasks.interface.scoring import Scoring
from fedwright.transport import records

_MAX_WARNINGS = 100
_LEAKS = {
    "leftOut": "Site {} left out of its test the patients that an earlier model trained on.",
    "all": "Earlier models trained on all of site {}'s test patients, so its test figures are too good.",
    "unknown": "Site {} has lost its record of whom earlier models trained on, so its test figures may be too good.",
}


@dataclass
class Session:
    launch: ServerLaunch
    federation: Federation
    checkpoints: Checkpoints
    initial: InitialModels
    tracker: Tracker
    state: State
    _described: set[str] = field(default_factory=set)

    @property
    def beginning(self) -> Beginning:
        return self.state.beginning or Beginning()

    @property
    def sites(self) -> list[str]:
        """The spec's, in name order."""
        return sorted(site.name for site in self.launch.spec.sites)

    @property
    def summaries(self) -> dict[str, DataSummary]:
        return {site: each.data for site, each in self.federation.descriptions.items()}

    @cached_property
    def scoring(self) -> Scoring:
        """Known once the sites have described their data, and agree on the head."""
        return kind_with(next(iter(self.federation.descriptions.values())).head).scoring

    def commit(self) -> None:
        if self._described != self.federation.descriptions.keys():
            described = Descriptions(sites=self.federation.descriptions)
            self.state.descriptions = self.checkpoints.put(described.model_dump_json().encode(), "sites.json")
            self._described = set(described.sites)
        self.state.seconds = time.monotonic() - self.federation.started
        self.checkpoints.commit(self.state)

    def warn(self, warning: str) -> None:
        if warning not in self.state.warnings and len(self.state.warnings) < _MAX_WARNINGS:
            self.state.warnings.append(warning)
            self.tracker.update(warnings=list(self.state.warnings))

    def frozen(self, run: int) -> bytes | None:
        blob = self.state.group.frozen.get(run)
        return self.checkpoints.get_frozen(blob) if blob else None

    def instruct(self, site: str, kind: str, order: Instruction, **tensors: bytes | None) -> Message:
        """Adds the model's scaling, and the run's frozen tensors, which cross only if the site's stream lacks them."""
        stored = self.beginning.rival if isinstance(order, Evaluate) and order.variant == "current" else None
        order = order.model_copy(update={"scaling": (stored or self.beginning).scaling})
        content = records.content(order, **tensors, frozen=self.frozen(order.run))
        return self.federation.message(site, kind, content, order.round)

    def evaluate(self, orders: Mapping[str, Evaluate], least: int, what: str, **tensors: bytes) -> dict[str, Evaluated]:
        def compose(site: str) -> Message:
            return self.instruct(site, EVALUATE, orders[site], **tensors)

        replies = self.federation.ask(sorted(orders), compose, Evaluated, self._check_tally, least)
        for site, refusal in self.federation.refusals.items():
            self.warn(f"Site {site} is missing from {what}, because {refusal}.")
        self.note_spent(replies)
        return {site: reply.answer for site, reply in replies.items()}

    def note_spent(self, replies: Mapping[str, Reply[Trained] | Reply[Evaluated]]) -> None:
        self.state.privacy |= {site: each.answer.privacy for site, each in replies.items() if each.answer.privacy}

    def test(self, orders: Mapping[str, Evaluate], weights: bytes, least: int) -> dict[str, Evaluated]:
        """Every test is on the same patients: those that no earlier model in the experiment has trained on."""
        earlier = self.beginning.trained_on
        elsewhere = self.trained_elsewhere(earlier)
        orders = {
            site: order.model_copy(update={"trained_on": earlier.get(site, []), "trained_elsewhere": elsewhere})
            for site, order in orders.items()
        }
        answers = self.evaluate(orders, least, "a test", weights=weights)
        for site, answer in answers.items():
            if answer.leakage != "none":
                self.state.leakage[site] = answer.leakage
                self.warn(_LEAKS[answer.leakage].format(site))
        return answers

    def trained_elsewhere(self, trained_on: TrainedOn) -> list[str]:
        """The training sets of the sites that the spec no longer has."""
        return sorted({name for site in trained_on.keys() - self.sites for name in trained_on[site]})

    def _check_tally(self, reply: Reply[Evaluated]) -> None:
        task = self.launch.spec.task
        if not self.scoring.accepts(reply.answer.evaluation, len(kind_of(task).spec.outputs(task))):
            raise Refusal.malformed("it counts other classes than the spec's")
