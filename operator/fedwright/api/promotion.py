"""The promotion gate: what a new model must show to become the current one."""

from typing import Literal

from pydantic import ConfigDict, Field

from fedwright.api.base import Document


class Promotion(Document):
    """Keeps the model as a new version in a registry, and makes it the current one only if it passes the gate."""

    registry: str | None = Field(None, min_length=1, max_length=512)
    """An `s3://` prefix, or in `fedwright run` also a folder. A schedule's default is its name below `storage.url`."""
    margin: float = Field(0.02, ge=0, le=1)
    """How much worse than the current model the new one may be at any one site."""
    warm_start: bool = True
    """Starts from the current model, if there is one."""
    skip_unchanged: bool = True
    """Trains nothing if no site's data has changed since the registry's last run."""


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
