"""What the server and a site say to each other, beside tensors."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from fedwright.api.base import DnsLabel, Document
from fedwright.api.images import DataSummary
from fedwright.api.resources.privacy import Spent
from fedwright.api.resources.task import Head
from fedwright.tasks.interface.scoring import Calibration, Tally

PROTOCOL = 2
"""Raised whenever a message, or the run list that a spec gives, changes. Releases that share it train together."""

RELEASE_PATTERN = r"^[0-9][0-9A-Za-z.+-]{0,31}$"

DESCRIBE, SHARE, TRAIN, EVALUATE = "query.describe", "query.share", "train", "evaluate"
DELIVER, MEASURE, OPT_OUTS = "query.deliver", "train.measure", "query.optouts"

MALFORMED, SPOOL_FAILED = "Malformed", "SpoolFailed"
"""With a `SiteCode`, the reasons that an error reply can carry."""

Variant = Literal["own", "global", "visitor", "newcomer", "current"]
"""What is evaluated: the site's own model, the global model alone, another site's local baseline, the global model
with a private part that is fitted first, or the registry's current model."""

ScalingSource = Literal["preset", "pretrained"]
"""Whose pixel scaling a model has: the task preset's, or that of its architecture's published weights."""

Leakage = Literal["none", "leftOut", "all", "unknown"]
"""Which of a site's test patients an earlier model trained on: none, some that were left out of the test, all of
them, or the site has lost the record. With the last two, all were tested."""

OptedOut = Literal["none", "some", "unknown"]
"""Which of the patients that a model trained on at a site have since opted out."""

TrainingSet = Annotated[str, Field(pattern=r"^[0-9a-f]{64}(-[0-9]{1,2})?$")]
"""Names the patients that a site trained on: its data's fingerprint and, for the first of several folds, how many."""

_Short = Annotated[str, Field(max_length=100)]
_Count = Annotated[int, Field(ge=0, lt=10**15)]


class Release(NamedTuple):
    """What one end of a connection runs."""

    who: str
    version: str
    protocol: int | None


def mismatch(one: Release, other: Release) -> str | None:
    """Why the two cannot work together, and what to do, if so."""
    if one.protocol == other.protocol:
        return None
    older, newer = sorted((one, other), key=lambda end: end.protocol or 0)
    return (
        f"{one.who} runs fedwright {one.version} (protocol {one.protocol or '?'}) and {other.who} {other.version} "
        f"(protocol {other.protocol}); upgrade {older.who} to {newer.version}"
    )


def training_set(fingerprint: str, folds: int | None) -> TrainingSet:
    return f"{fingerprint}-{folds}" if folds else fingerprint


class Stamp(Document):
    """Names a site's private state after one round. A second server has another epoch, so it overwrites nothing."""

    epoch: _Count
    run: _Count
    round: _Count


class Instruction(Document):
    run: NonNegativeInt
    round: NonNegativeInt
    state: Stamp | None
    """The private state to start from, or None for a site that has not trained in this run."""
    scaling: ScalingSource | None = None
    """Set where the weights descend from a stored model, which keeps its scaling whatever a new one would get."""


class Train(Instruction):
    epoch: _Count
    keep: list[Stamp]
    """The private states that the server's checkpoints still refer to."""

    @property
    def stamp(self) -> Stamp:
        return Stamp(epoch=self.epoch, run=self.run, round=self.round)


class Evaluate(Instruction):
    split: Literal["validation", "test"]
    variant: Variant = "own"
    source: str | None = None
    """The site whose local baseline a visitor is."""
    calibration: Calibration | None = None
    """Of the model under test. Validation is without one."""
    trained_on: list[TrainingSet] = []
    """What earlier models trained on at this site. Those patients are left out of a test."""
    trained_elsewhere: list[TrainingSet] = []
    """The same for sites that have left, in case this is one of them under a new name."""


class Ancestry(Document):
    """What a model to start from, and its ancestors, trained on. The lists are those of `Evaluate`."""

    trained_on: list[TrainingSet]
    trained_elsewhere: list[TrainingSet]
    traced: bool


class Answer(Document):
    fingerprint: _Short
    """Of the data that the site holds now."""


class OptOuts(Answer):
    trained_on: OptedOut


class Description(Answer):
    head: Head
    data: DataSummary
    device: _Short
    precision: _Short
    versions: dict[_Short, _Short] = Field(max_length=20)


class Trained(Answer):
    images: int = Field(ge=1, le=10**9)
    loss: float | None = Field(gt=-1e100, lt=1e100)  # so that no sum of losses overflows
    """None if it was not finite."""
    seconds: float = Field(ge=0, le=10**9)
    privacy: Spent | None = None


class Evaluated(Answer):
    evaluation: Tally
    seconds: NonNegativeFloat
    leakage: Leakage = "none"
    privacy: Spent | None = None
    """It includes an update that the server refused or gave up on, which has left the site all the same."""


MASK = "train.mask"
LEAST_SITES = 3
"""Of two sites, each could subtract its own update from the sum and have the other's."""

_Hex = Annotated[str, Field(max_length=256, pattern=r"^([0-9a-f]{2})+$")]


class Change(Document):
    """The size of a site's update."""

    length: NonNegativeFloat
    """Euclidean, from the round's global model."""
    start: NonNegativeFloat
    """The length that the tensors which changed had in that model."""


class Advert(Document):
    """A site's key for one attempt at one round, signed by its identity."""

    images: int = Field(ge=1, le=10**9)
    change: Change | None = None
    """Of an update, so that every site can tell whether its own is out of proportion."""
    key: _Hex
    signature: _Hex
    certificate: str = Field(max_length=4096)


class Offer(Answer):
    """Takes the place of a site's tensors, which stay at the site until they can be masked."""

    advert: Advert


class Advertised(Trained, Offer):
    """The offer of an update."""


class PeerKeys(Document):
    run: NonNegativeInt
    round: NonNegativeInt
    adverts: dict[DnsLabel, Advert] = Field(max_length=100)
