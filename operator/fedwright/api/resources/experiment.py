"""The FederatedExperiment resource."""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from fedwright.api.base import Document, ObjectName
from fedwright.api.resources.placement import ServerPlacement, SitePlacement
from fedwright.api.resources.privacy import Privacy
from fedwright.api.resources.promotion import Promotion
from fedwright.api.resources.sites import Site
from fedwright.api.resources.study import Study
from fedwright.api.resources.task import Task
from fedwright.api.resources.training import Model, Strategy, Training

KIND = "FederatedExperiment"
PLURAL = "federatedexperiments"
MUTABLE = (
    "suspend",
    "deadlines",
    "minSites",
    "server",
    "storage.secretName",
    "ttlSecondsAfterFinished",
    *(f"sites[].{field.alias}" for field in SitePlacement.model_fields.values()),
)
"""The only parts of a spec that may change once a round is stored. They say where and when it trains, and not what."""


class Storage(Document):
    """Where checkpoints and results go. `fedwright run` uses `--out` instead."""

    url: str = Field(max_length=512, pattern=r"^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^\s?#]*)?$")
    """An S3 bucket and prefix. Each experiment gets a folder of its own below it, which status names."""
    secret_name: ObjectName | None = None
    """A Secret in the experiment's namespace with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and optionally
    `AWS_ENDPOINT_URL`, `AWS_REGION`, `AWS_SESSION_TOKEN` and `ca.crt`. The chart may set a default."""


class Deadlines(Document):
    """How long the server waits, in seconds."""

    join_seconds: int = Field(3600, ge=1, le=10**8)
    """For a site to connect, or to come back, when the experiment cannot go on without it."""
    grace_seconds: int = Field(60, ge=0, le=10**8)
    """For an absent site, when `minSites` others are there."""
    round_seconds: int | None = Field(None, ge=1, le=10**8)
    """For the sites' answers in a round. By default a slow site is waited for as long as it stays connected."""
    experiment_seconds: int | None = Field(None, ge=1, le=10**8)
    """For the whole experiment, not counting time in which it is stopped. There is no default."""


class ExperimentSpec(Document):
    """One model, trained across sites."""

    task: Task
    """What to learn."""
    sites: list[Site] = Field(min_length=1, max_length=100)
    """The hospitals."""
    model: Model = Model()
    """The network."""
    strategy: Strategy = Strategy()
    """The federated strategy."""
    training: Training = Training()
    """Rounds, batches and the optimiser."""
    study: Study | None = None
    """Compares arms, models, strategies and settings instead of training once."""
    privacy: Privacy = Privacy()
    """Secure aggregation and differential privacy."""
    start_from: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """A stored model to start from: its file, its result folder, or a registry for its current model. An `s3://` URL,
    or in `fedwright run` also a path."""
    start_despite_opt_out: bool = False
    """Lets `startFrom` or a warm start carry on from a model that trained on a patient who has since opted out."""
    promotion: Promotion | None = None
    """Judges the new model against the current one. A FederatedSchedule always does."""
    min_sites: int | None = Field(None, ge=1, le=100)
    """The fewest sites that a round may go on with. The default is all of them."""
    deadlines: Deadlines = Deadlines()
    """When to stop waiting."""
    storage: Storage | None = None
    """The bucket. Required in a cluster whose chart sets no default."""
    server: ServerPlacement = ServerPlacement()
    """Where the server's pod runs."""
    suspend: bool = False
    """Removes every pod until it is false again; training then goes on from the last finished round. Setting and
    clearing it also retries a failed experiment. `fedwright run` ignores it."""
    ttl_seconds_after_finished: int | None = Field(None, ge=0, le=10**9)
    """Deletes the resource this long after it succeeded or failed. Its results stay in the bucket."""

    @field_validator("promotion")
    @classmethod
    def _for_the_task(cls, promotion: Promotion | None, info: ValidationInfo) -> Promotion | None:
        return promotion.with_defaults(info.data["task"]) if promotion and "task" in info.data else promotion

    def site(self, name: str) -> Site:
        return next(site for site in self.sites if site.name == name)
