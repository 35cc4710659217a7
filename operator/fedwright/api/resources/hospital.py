"""The FederatedSite resource: what a hospital offers, where that runs, and on what terms."""

from typing import Annotated

from pydantic import Field

from fedwright.api.base import DnsLabel, Document, Stored
from fedwright.api.resources.member import Time
from fedwright.api.resources.placement import SitePlacement
from fedwright.api.resources.privacy import Cap
from fedwright.api.resources.sites import Data, State
from fedwright.api.resources.status import Condition

HOSPITAL = "FederatedSite"
MIN_COUNT = 5

_Model = Annotated[str, Field(min_length=1, max_length=128)]


class Dataset(Document):
    """Images on offer. The hub learns only the name."""

    name: DnsLabel
    """What experiments call it."""
    data: Data
    """The images, as in an experiment's `sites[].data`. `minCount` is 5 unless it is set."""
    cap: Cap | None = None
    """The differential privacy that all experiments together may spend. With a cap, each must use it."""


class Protections(Document):
    """A request that lacks one of these is denied at once, and nobody can approve it."""

    secure_aggregation: bool = False
    """Requires `privacy.secureAggregation`."""
    differential: bool = False
    """Requires `privacy.differential`."""


class StandingApproval(Document):
    """Approves, with nobody asked, each request that meets all of it."""

    datasets: list[DnsLabel] = Field(min_length=1, max_length=50)
    """The data sets that it covers."""
    namespaces: list[DnsLabel] = Field(min_length=1, max_length=200)
    """The hub's namespaces that may ask."""
    models: list[_Model] = Field([], max_length=100)
    """The models that may be trained. By default, any."""
    max_rounds: int = Field(100, ge=1, le=10**9)
    """The most rounds of each experiment, added up over all runs of a study."""
    max_local_epochs: int = Field(10, ge=1, le=1000)
    """The most passes over the training images in a round."""
    min_sites: int = Field(2, ge=1, le=100)
    """The fewest sites that a round may have. `1` also covers a model of this hospital's images alone."""
    studies: bool = False
    """Whether it also covers a `study`, which tests many models and with `folds` trains on the test patients."""
    share_local_model: bool = False
    """Whether it also covers sending a model that was trained here alone to the other sites."""
    expires: Time
    """When it ends, such as `2030-01-31T12:00:00Z`."""


class Policy(Document):
    """What is denied, and what is approved, without anyone being asked."""

    require: Protections = Protections()
    """Protections that every experiment must use."""
    plugins: list[_Model] = Field([], max_length=100)
    """The `plugin/` models of this hospital's image that may run. Any other is denied."""
    approve: list[StandingApproval] = Field([], max_length=50)
    """Standing approvals. A request that none covers waits for a decision."""


class HospitalSpec(SitePlacement):
    """The hospital's side. Nothing in it can be set by the hub."""

    datasets: list[Dataset] = Field([], max_length=50)
    """The data sets on offer."""
    policy: Policy = Policy()
    """What is denied, and what is approved, without anyone being asked."""
    image: Annotated[str, Field(min_length=1, max_length=512)] | None = None
    """The image of its Jobs. The default is the chart's runtime image."""
    gpus: int = Field(0, ge=0, le=1)
    """`1` gives each Job an `nvidia.com/gpu`, or one `gpuResource`."""
    max_jobs: int = Field(1, ge=1, le=64)
    """How many experiments may run at once, which limits the GPUs in use. Others are queued."""
    state: State = State()
    """The volume for splits, the audit log and results. By default the operator makes `fedwright-state-hospital`."""


class HospitalStatus(Stored):
    """Written by the operator alone."""

    phase: str = "Joining"
    """`Joining`, `Connected` or `Disconnected`."""
    reason: str | None = None
    """A fixed word for what is wrong."""
    message: str | None = None
    """What is wrong, and the fix."""
    hub: str | None = None
    """The one host and port that this cluster calls."""
    key: str | None = None
    """The SHA-256 of this cluster's public key. The hub's FederatedMember shows the same."""
    certificate_expires: str | None = None
    """The certificate is renewed half a year before."""
    conditions: list[Condition] = []
    """`Connected`, for `kubectl wait`."""
