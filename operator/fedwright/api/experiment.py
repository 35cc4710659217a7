"""The FederatedExperiment resource."""

from pydantic import Field

from fedwright.api.base import Document, ObjectName
from fedwright.api.sites import Placement, Site
from fedwright.api.task import Task
from fedwright.api.training import Model, Strategy, Training

KIND = "FederatedExperiment"
PLURAL = "federatedexperiments"


class Storage(Document):
    """Where checkpoints and results go. `fedwright run` uses `--out` instead."""

    url: str = Field(max_length=512, pattern=r"^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^\s?#]*)?$")
    """An S3 bucket and prefix. Each experiment gets a folder of its own below it, which status names."""
    secret_name: ObjectName | None = None
    """A Secret in the experiment's namespace with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and optionally
    `AWS_ENDPOINT_URL`, `AWS_REGION`, `AWS_SESSION_TOKEN` and `ca.crt`. The chart may set a default."""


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
    storage: Storage | None = None
    """The bucket. Required in a cluster whose chart sets no default."""
    server: Placement = Placement()
    """Where the server's pod runs."""

    def site(self, name: str) -> Site:
        return next(site for site in self.sites if site.name == name)
