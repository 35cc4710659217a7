"""The promotion gate: what a new model must show to become the current one."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, create_model
from pydantic.alias_generators import to_snake

from fedwright.api.base import Document, Stored, one_of
from fedwright.api.resources.task import SPECS, Task
from fedwright.tasks import kind_of

METRICS = {metric.name: metric for kind in SPECS for metric in kind.metrics}
"""Of all task kinds. Kinds that share a name mean the same by it."""


class _Floors(Document):
    @property
    def stated(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


if TYPE_CHECKING:
    Floors = _Floors
else:
    Floors = create_model(
        "Floors",
        __base__=_Floors,
        __doc__="The worst that a new model may reach at any site, per test image. For an error, that is the most.",
        **{
            to_snake(name): (
                float | None,
                Field(None, ge=each.bounds[0], le=each.bounds[1], description=each.description),
            )
            for name, each in METRICS.items()
        },
    )


class Promotion(Document):
    """Keeps the model as a new version in a registry, and makes it the current one only if it passes the gate."""

    registry: str | None = Field(None, min_length=1, max_length=512)
    """An `s3://` prefix, or in `fedwright run` also a folder. A schedule's default is
    `<storage.url>/schedules/<namespace>/<name>`."""
    margin: float = Field(0.02, ge=0, le=1)
    """How much worse than the current model the new one may be at any one site. For a figure that has a unit, such as
    an error in years, it is a share of the current model's."""
    metrics: list[Annotated[str, one_of(METRICS)]] = Field(
        [*SPECS[0].gate_metrics], min_length=1, max_length=len(METRICS)
    )
    """The figures that are compared. Each task kind has its own, and its own default."""
    floors: Floors = Floors()
    """Figures that must hold at every site, also for the first model."""
    warm_start: bool = True
    """Starts from the current model, if there is one and nobody it trained on has opted out. Otherwise `startFrom` or
    `model` says where to start."""
    skip_unchanged: bool = True
    """Trains nothing if neither the spec nor any site's data has changed since the registry's last run."""

    def with_defaults(self, task: Task) -> "Promotion":
        """It changes only what differs for this task's kind, since approvals hash the fields that are set."""
        metrics = [*kind_of(task).spec.gate_metrics]
        if "metrics" in self.model_fields_set or metrics == self.metrics:
            return self
        return self.model_copy(update={"metrics": metrics})

    def margin_for(self, metric: str) -> str:
        return f"{100 * self.margin:g}%" if METRICS[metric].has_unit else f"{self.margin:g}"


class Verdict(Stored):
    """What the gate decided."""

    outcome: Literal["Promoted", "HeldBack", "Skipped"]
    """`Skipped` trained nothing, and stored no results."""
    message: str
    """Why, with the sites and their figures."""
    version: int | None = None
    """The version that the new model is kept as."""
    current: int | None = None
    """The registry's current version after this run."""
