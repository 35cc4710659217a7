"""Where a model comes from and how the gate judged it, as `result.json` and the registry both record it."""

from typing import Literal

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.images import DataSummary
from fedwright.api.messages.protocol import Leakage, TrainingSet
from fedwright.api.resources.promotion import Verdict

TrainedOn = dict[str, list[TrainingSet]]
"""By site."""
GateFigures = dict[str, float | None]
"""By metric, or as `<metric>/<output>` for one of several outputs. None where it is undefined or withheld."""


def joined(*parts: TrainedOn) -> TrainedOn:
    sites = sorted({site for part in parts for site in part})
    return {site: sorted({each for part in parts for each in part.get(site, ())}) for site in sites}


class Lineage(Document):
    started_from: str | None = None
    """The stored model that training began with."""
    start_sha256: str | None = None
    trained_on: TrainedOn = {}
    """By this model and all that it descends from. Only the site itself can tell which patients these were."""
    traced: bool = True
    """False if it descends from a model file that came without this record."""


class SiteTest(Document):
    """The new model and the current one, on the same test patients."""

    patients: int | None = None
    candidate: GateFigures | None = None
    """None if the site did not test it."""
    current: GateFigures | None = None
    candidate_loss: float | None = None
    current_loss: float | None = None
    withheld: bool = False
    """Whether `data.minCount` kept images out of the figures. The losses are of all images."""
    leakage: Leakage = Field("none", alias="exposure")
    passed: bool = True


class Version(Document):
    """A model in a registry, promoted or not. Format 2 added `works`."""

    format: Literal[1, 2] = 2
    number: int
    experiment: str
    uid: str
    finished: str
    results: str
    """Where its experiment stored the report."""
    model: str
    classes: list[str]
    sha256: str
    spec_digest: str
    parent: int | None
    """The version that it started from."""
    judged_against: int | None
    lineage: Lineage
    data: dict[str, DataSummary]
    sites: dict[str, SiteTest]
    outcome: Literal["Promoted", "HeldBack"]
    """At the gate. `fedwright promote` does not change it."""
    reasons: list[str]
    """Why it was held back."""
    works: bool | None = None
    """Whether nothing spoke against it but floors and the current model's figures."""
    notes: list[str]
    """What the gate could not look at."""
    conclusive: bool
    """False if the same data and spec could get another verdict, as when a site was away."""
    current: int | None
    """The registry's current version once this one was in it."""


class Milestone(Document):
    """What the trend shows of a version."""

    number: int
    finished: str
    outcome: Literal["Promoted", "HeldBack"]
    figures: dict[str, GateFigures]
    """By site, on the test patients of its day."""


class Judgement(Document):
    registry: str
    verdict: Verdict
    version: Version
    trend: list[Milestone]
    """The latest versions, ending with this one."""
    earlier: int | None
    """The version that drift is measured from: the one judged against, or else the one before."""
    earlier_classes: list[str]
    earlier_data: dict[str, DataSummary]
