"""All that the server must remember to go on after a crash."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fedwright.api.base import Document
from fedwright.api.messages.protocol import Description, Leakage, ScalingSource, Stamp
from fedwright.api.resources.privacy import Spent
from fedwright.results.lineage import Lineage, TrainedOn, joined
from fedwright.results.schema import RoundResult, RunResult, Trial
from fedwright.tasks.interface.scoring import Tally, Validation

ALL_SITES = ""
"""The one track of a run whose sites share a model. In the local arm each site has a track under its own name."""

_T = TypeVar("_T")


class Blob(Document):
    """A stored file that the state refers to."""

    name: str
    checksum: str
    """XXH3-128, which finds damage as surely as SHA-256 in a twentieth of the time."""


class Layout(Document):
    """What the server, which holds no torch, knows of a model under a strategy."""

    shared: dict[str, tuple[str, list[int]]]
    """The safetensors type and the shape of each tensor that is averaged."""
    trainable: list[str]
    complete: bool
    """Whether the shared tensors are a whole model."""
    personal: bool


class Best(Document):
    """One round of a track."""

    round: int
    weights: Blob
    stamps: dict[str, Stamp]
    evaluations: dict[str, Tally]
    validation: Validation
    metric: str


class _Changing(Document):
    model_config = ConfigDict(frozen=False)


class Track(_Changing):
    rounds: list[RoundResult] = []
    best: Best | None = None
    """The round to keep: the latest, unless `leader` beats it."""
    leader: Best | None = None
    """The round with the best figure."""
    improved: int = 0
    """The last round whose figure or loss was better than all before."""
    stopped: bool = False


class RunState(_Changing):
    run: int
    layout: Layout
    enrolled: dict[str, int] = {}
    """The training images of each site that has joined."""
    round: int = 0
    weights: Blob
    initial: Blob | None = None
    """The first model, where it has private tensors that a late or a new site must start from."""
    aggregator: Blob | None = None
    stamps: dict[str, Stamp] = {}
    """Each site's private state after the last round that counted its update."""
    tracks: dict[str, Track]


class Finalist(Document):
    """The best trial of a track so far."""

    run: int
    layout: Layout
    rounds: list[RoundResult]
    best: Best


class GroupState(_Changing):
    tried: int = 0
    trials: dict[str, dict[int, Trial]] = {}
    """By track and run."""
    finalists: dict[str, Finalist] = {}
    newcomers: dict[str, Tally | None] = {}
    global_validation: dict[str, Tally] = {}
    """Of the global model alone, where the rounds validated the sites' own models."""
    frozen: dict[int, Blob] = {}
    """The tensors that training never changes, by run. The run's other files lack them."""
    run: RunState | None = None


class GroupResults(Document):
    runs: list[RunResult]


class FinishedGroup(Document):
    results: Blob
    weights: Blob | None
    """Kept for the first fold of each federated model and strategy: one of these is stored in the end."""
    run: int | None
    complete: bool


class Descriptions(Document):
    sites: dict[str, Description]


class Rival(Document):
    """The registry's current model when the experiment began."""

    model_config = ConfigDict(extra="ignore")  # release 0.1 stored more of its card

    number: int
    misfit: str | None
    """Why it cannot be compared with."""
    scaling: ScalingSource | None = "preset"
    trained_on: TrainedOn


class Beginning(Document):
    weights: Blob | None = None
    """A copy of the stored model to start from, whose source may change."""
    group_norm: bool = False
    scaling: ScalingSource | None = "preset"
    """Of that model, or None for the spec's own. Checkpoints of release 0.1 lack it, and all had the preset's."""
    lineage: Lineage = Lineage()
    parent: int | None = None
    rival: Rival | None = None
    barred: str | None = None
    """Why it did not start from the model that the spec calls for."""

    @property
    def trained_on(self) -> TrainedOn:
        """What no test may include."""
        return joined(self.lineage.trained_on, self.rival.trained_on if self.rival else {})


class State(_Changing):
    format: Annotated[Literal[1, 2], AfterValidator(lambda read: 2)] = 2
    """In format 1, tallies and validations do not name their task kind."""
    seconds: float = 0.0
    """Spent by all servers so far."""
    saved: str = ""
    descriptions: Blob | None = None
    warnings: list[str] = []
    privacy: dict[str, Spent] = {}
    beginning: Beginning | None = None
    leakage: dict[str, Leakage] = Field({}, alias="exposure")
    """Of the sites where it is not `none`."""
    candidate: dict[str, Tally] = {}
    """The global model's test, for the gate."""
    finished: list[FinishedGroup] = []
    group: GroupState = Field(default_factory=GroupState, alias="cell")


_LEAVES = (Tally, RoundResult, Layout, Lineage, Rival)


def blobs(state: State) -> set[Blob]:
    return set(_find(state, Blob))


def stamps(state: State) -> set[Stamp]:
    return set(_find(state.group, Stamp))


def _find(value: object, kind: type[_T]) -> Iterator[_T]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, BaseModel | dict | list) and not isinstance(value, _LEAVES):
        children = vars(value).values() if isinstance(value, BaseModel) else value
        for child in value.values() if isinstance(value, dict) else children:
            yield from _find(child, kind)
