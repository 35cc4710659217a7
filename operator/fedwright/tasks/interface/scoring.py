"""A kind's part in judging a model, from what the sites tally. The server runs it, so it imports no torch."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, cast

from pydantic import Field
from pydantic.alias_generators import to_camel
from typing_extensions import TypeVar

from fedwright.api.base import Document
from fedwright.common.text import sentences
from fedwright.tasks import KINDS
from fedwright.tasks.interface.document import KindDocument

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fedwright.api.images import DataSummary
    from fedwright.api.planning.plan import Run
    from fedwright.api.resources.task import Task
    from fedwright.tasks.interface.comparison import AnyComparer

# Far above any real data set's, and low enough that no sum over sites overflows.
MAX_COUNT, MAX_FIGURE = 10**12, 1e100


class Tally(KindDocument):
    """One model on one split of one site, or the sum of several. It names no image and no patient."""

    loss: float = Field(gt=-MAX_FIGURE, lt=MAX_FIGURE)
    """The mean over images."""
    withheld_images: int = Field(0, ge=0, le=MAX_COUNT, strict=True)
    """The images that `data.minCount` withholds. They are in the loss, and in no count."""

    @property
    def size(self) -> int:
        """The images, with those that are withheld."""
        raise NotImplementedError

    @property
    def outputs(self) -> int:
        """How many outputs the model has."""
        raise NotImplementedError

    @property
    def has_counts(self) -> bool:
        return self.size > self.withheld_images

    @classmethod
    def pool(cls, tallies: Sequence[Self]) -> Self:
        """The sum of one or more tallies of different patients."""
        raise NotImplementedError


class Calibration(KindDocument):
    """What turns a network's outputs into answers. It is fitted to validation tallies, and stored with the model."""

    def fits(self, outputs: int) -> bool:
        return True


class _Named:
    def figure(self, name: str) -> float | None:
        """The loss, or one of the kind's `Metric`s, per image. None if it is undefined or not among these."""
        return next((value for key, value in vars(self).items() if to_camel(key) == name), None)


class Validation(KindDocument, _Named):
    """One round's figures on the validation images."""

    loss: float
    sites: dict[str, float | None]
    """Each site's figure in the kind's first metric."""
    patients: list[int] = []
    """Of each stratum, without those that are withheld. Empty in a result of release 0.1."""


class Metrics(KindDocument, _Named):
    """A model's test figures and their intervals, at one site or at all."""

    loss: float
    counts: Tally
    """What they were computed from."""


_Tally = TypeVar("_Tally", bound=Tally, default=Tally)
_Metrics = TypeVar("_Metrics", bound=Metrics, default=Metrics, covariant=True)


class Scores(Document, Generic[_Metrics]):
    pooled: _Metrics | None
    """None if every site withheld all of its counts."""
    sites: dict[str, _Metrics]
    """Those that gave counts."""
    withheld: list[str] = []
    """The sites that were tested, and withheld some of their counts or all."""
    uncounted: dict[str, Tally] = {}
    """What those that gave no counts at all did send, such as their loss."""

    @property
    def tested(self) -> list[str]:
        return list(dict.fromkeys([*self.sites, *self.withheld]))


Outcome = Literal["works", "fails", "unproven", "unknown"]
"""`unproven` is not shown to beat chance. `unknown` has too few counts to go by."""

_HEADLINES: dict[Outcome, str] = {
    "works": "The model works",
    "fails": "The model does not work",
    "unproven": "The model is not shown to work",
    "unknown": "Whether the model works cannot be told",
}
_MOST_CLAUSES = 4


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """Whether a model works. The gate, the commands, status and the report all say what this says.

    Its texts are clauses, with no capital and no full stop.
    """

    outcome: Outcome
    evidence: str
    """What the pooled patients show about chance, or why they show nothing."""
    site_lines: dict[str, str]
    """How it did at each site that gave counts."""
    pooled_faults: list[str] = field(default_factory=list)
    site_faults: dict[str, str] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    """Weaknesses and blind spots that do not decide the outcome."""
    weak_sites: list[str] = field(default_factory=list)
    """Where it is often wrong."""

    @property
    def works(self) -> bool:
        return self.outcome == "works"

    @property
    def headline(self) -> str:
        return _HEADLINES[self.outcome]

    @property
    def qualified_headline(self) -> str:
        """So that a large site's patients do not hide how the model does at a small one."""
        if not (self.works and self.weak_sites):
            return self.headline
        where = " and ".join(self.weak_sites) if len(self.weak_sites) < 3 else f"{len(self.weak_sites)} sites"
        return f"{self.headline} overall, but is often wrong at {where}"

    @property
    def faults(self) -> list[str]:
        return [*self.site_faults.values(), *self.pooled_faults]

    @property
    def why(self) -> str:
        return sentences(self.faults or [self.evidence], _MOST_CLAUSES)

    @property
    def message(self) -> str:
        """The headline, why, and the cautions."""
        return f"{self.headline}. {self.why} {sentences(self.cautions, _MOST_CLAUSES)}".rstrip()


_FEWEST_PATIENTS = 16
"""Stands in where the sites withhold their counts."""


class Scoring(Generic[_Tally, _Metrics]):
    """Mappings of tallies are by site, and their order does not matter."""

    tally: type[_Tally]

    @property
    def comparison(self) -> AnyComparer:
        """It is imported only when a study or the gate asks for it."""
        kind = self.tally.model_fields["kind"].default
        return cast("AnyComparer", import_module(f"fedwright.tasks.{kind}.comparison").COMPARER)

    def accepts(self, tally: Tally, outputs: int) -> bool:
        """Whether a site's tally can be pooled with those of a model with so many outputs."""
        return type(tally) is self.tally and tally.outputs == outputs

    def pool(self, tallies: Mapping[str, _Tally]) -> _Tally:
        return self.tally.pool([tallies[site] for site in sorted(tallies)])

    def first_tensors(self, summaries: Mapping[str, DataSummary]) -> dict[str, NDArray[Any]]:
        """The tensors of a new model that the sites' data decide, by name. It may raise `InputError`."""
        return {}

    def validate(self, tallies: Mapping[str, _Tally]) -> Validation:
        """The few figures that every round needs."""
        raise NotImplementedError

    def standard_error(self, metric: str, value: float, patients: list[int]) -> float:
        """Of a validation figure. This suits a mean of errors, where a patient's varies by as much as the mean."""
        return abs(value) / math.sqrt(max(sum(patients), _FEWEST_PATIENTS))

    def can_calibrate(self, tally: _Tally) -> bool:
        """Whether one site's validation is enough to calibrate its own model."""
        return False

    def calibrate(self, tallies: Mapping[str, _Tally], run: Run, task: Task) -> Calibration | None:
        """From the validation of the uncalibrated model. None for a kind whose outputs are its answers."""
        return None

    def uncalibrated(self, measured: _Tally | Validation) -> Calibration | None:
        """What a model that was never calibrated is stored with, such as one that release 0.1 tested."""
        return None

    def shortfall(self, tallies: Mapping[str, _Tally], run: Run, task: Task, model: str) -> str | None:
        """A warning, if calibrating `model` on these tallies may not reach what the task asks for."""
        return None

    def score(self, tallies: Mapping[str, _Tally]) -> Scores[_Metrics]:
        """The test figures of each site and of all together."""
        withheld = sorted(site for site, each in tallies.items() if each.withheld_images)
        counted = {site: each for site, each in tallies.items() if each.has_counts}
        sites, pooled = self.measure(counted) if counted or not withheld else ({}, None)
        uncounted: dict[str, Tally] = {site: tallies[site] for site in withheld if site not in counted}
        return Scores(pooled=pooled, sites=sites, withheld=withheld, uncounted=uncounted)

    def measure(self, tallies: Mapping[str, _Tally]) -> tuple[dict[str, _Metrics], _Metrics]:
        """Each site's metrics, and those of all together. Every tally has counts."""
        raise NotImplementedError

    def main_figures(self, metrics: Any) -> str:
        """One or two of its `Metrics` with their names, for the last lines of `fedwright run`."""
        raise NotImplementedError

    def assess(self, scores: Scores[_Metrics], outputs: Sequence[str]) -> Assessment:
        raise NotImplementedError


def scoring_of(document: KindDocument) -> Scoring:
    return KINDS[document.kind].scoring
