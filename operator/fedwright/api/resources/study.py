"""A comparison of many runs on the same splits."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.resources.training import Model, Strategy

SEARCH_FIELD_PATTERN = (
    r"^(training\.(localEpochs|batchSize|optimizer\.(learningRate|weightDecay|beta1|beta2|momentum))"
    r"|strategy\.settings\.[A-Za-z0-9]+)$"
)


class Range(Document):
    """The values that a search tries for one field: a list, or in a random search an interval."""

    field: str = Field(max_length=64, pattern=SEARCH_FIELD_PATTERN)
    """`training.localEpochs`, `training.batchSize`, `training.optimizer.<number>` or `strategy.settings.<name>`.
    A site's own settings still win."""
    values: Annotated[list[float], Field(min_length=1, max_length=32)] | None = None
    """The values to try."""
    min: float | None = None
    """The interval's lower end."""
    max: float | None = None
    """The interval's upper end."""
    scale: Literal["linear", "log"] = "linear"
    """How the interval is sampled."""


class Search(Document):
    """Tries several settings for each arm, model, strategy and fold. Only the best on validation data is tested."""

    method: Literal["grid", "random"] = "grid"
    """`grid` tries every combination; `random` draws `trials` of them, from `training.seed`."""
    trials: int = Field(10, ge=1, le=1000)
    """How many settings a random search draws."""
    over: list[Range] = Field(min_length=1, max_length=8)
    """The fields to vary."""


class Study(Document):
    """What to compare. All arms share splits and first weights."""

    baselines: list[Literal["local", "centralized"]] = Field([], max_length=2)
    """`local` trains each site alone. `centralized` pools the images, so only `fedwright run` can do it."""
    models: list[Model] = Field([], max_length=16)
    """The models to compare. The default is `spec.model`."""
    strategies: list[Strategy] = Field([], max_length=16)
    """The strategies to compare. The default is `spec.strategy`."""
    folds: int | None = Field(None, ge=2, le=20)
    """Cross-validates by patient, instead of using each site's kept split."""
    repeats: int | None = Field(None, ge=2, le=100)
    """Repeats on the kept split, adding 1 to `training.seed` each time."""
    search: Search | None = None
    """A search over settings."""
    newcomers: bool = False
    """For strategies whose global model is incomplete, also tests each site as a newcomer: left out of training,
    then fitting only its private part. This trains once more per site."""
