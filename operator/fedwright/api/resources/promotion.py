"""The promotion gate: what a new model must show to become the current one."""

from typing import Literal

from pydantic import ConfigDict, Field

from fedwright.api.base import Document

GateMetric = Literal["auc", "accuracy", "balancedAccuracy", "sensitivity", "specificity"]
METRIC_NAMES: dict[GateMetric, str] = {
    "auc": "AUC",
    "accuracy": "accuracy",
    "balancedAccuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}


class Floors(Document):
    """The least that a new model must reach at every site, per test image, on the classes that the site has."""

    auc: float | None = Field(None, ge=0, le=1)
    """The area under the ROC curve."""
    accuracy: float | None = Field(None, ge=0, le=1)
    """The share that is classified correctly."""
    balanced_accuracy: float | None = Field(None, ge=0, le=1)
    """The mean of the classes' sensitivities."""
    sensitivity: float | None = Field(None, ge=0, le=1)
    """Of the second class if there are two, or else of the class where it is lowest."""
    specificity: float | None = Field(None, ge=0, le=1)
    """Of the second class if there are two, or else of the class where it is lowest."""

    @property
    def stated(self) -> dict[GateMetric, float]:
        floors = self.model_dump(exclude_none=True)
        return {metric: floors[metric] for metric in METRIC_NAMES if metric in floors}


class Promotion(Document):
    """Keeps the model as a new version in a registry, and makes it the current one only if it passes the gate."""

    registry: str | None = Field(None, min_length=1, max_length=512)
    """An `s3://` prefix, or in `fedwright run` also a folder. A schedule's default is
    `<storage.url>/schedules/<namespace>/<name>`."""
    margin: float = Field(0.02, ge=0, le=1)
    """How much worse than the current model the new one may be at any one site."""
    metrics: list[GateMetric] = Field(["auc", "balancedAccuracy"], min_length=1, max_length=5)
    """The figures that are compared. The AUC alone would miss a model that ranks well and decides badly."""
    floors: Floors = Floors()
    """Figures that must hold at every site, also for the first model."""
    warm_start: bool = True
    """Starts from the current model, if there is one and nobody it trained on has opted out. Otherwise `startFrom` or
    `model` says where to start."""
    skip_unchanged: bool = True
    """Trains nothing if neither the spec nor any site's data has changed since the registry's last run."""


class Verdict(Document):
    """What the gate decided."""

    model_config = ConfigDict(extra="ignore")

    outcome: Literal["Promoted", "HeldBack", "Skipped"]
    """`Skipped` trained nothing, and stored no results."""
    message: str
    """Why, with the sites and their figures."""
    version: int | None = None
    """The version that the new model is kept as."""
    current: int | None = None
    """The registry's current version after this run."""
