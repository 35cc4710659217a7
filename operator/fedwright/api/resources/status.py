"""What the operator reports about an experiment."""

from enum import StrEnum
from typing import Literal

from fedwright.api.base import Stored
from fedwright.api.resources.model_summary import ModelSummary
from fedwright.api.resources.promotion import Verdict

Phase = Literal[
    "Pending", "AwaitingApproval", "Waiting", "Training", "Testing", "Storing", "Suspended", "Succeeded", "Failed"
]
SiteState = Literal[
    "AwaitingApproval",
    "Approved",
    "Queued",
    "Denied",
    "Pending",
    "Blocked",
    "Starting",
    "Connected",
    "Restarting",
    "Finished",
    "Stopped",
    "Dropped",
    "Failed",
]


class Reason(StrEnum):
    """What the operator itself can find wrong. The server and the sites add reasons of their own."""

    INVALID_SPEC = "InvalidSpec"
    CLAIM_MISSING = "ClaimMissing"
    CLAIM_UNBOUND = "ClaimUnbound"
    GPU_UNAVAILABLE = "GpuUnavailable"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    SECRET_MISSING = "SecretMissing"
    MOUNT_FAILED = "MountFailed"
    START_FAILED = "StartFailed"
    OOM_KILLED = "OOMKilled"
    SERVER_CRASHED = "ServerCrashed"
    SERVER_UNREACHABLE = "ServerUnreachable"
    JOB_SUSPENDED = "JobSuspended"
    REFUSED = "CreationRefused"
    NAME_TAKEN = "NameTaken"
    MEMBER_UNAVAILABLE = "MemberUnavailable"
    MEMBER_REMOVED = "MemberRemoved"
    MEMBER_SILENT = "MemberSilent"


class Condition(Stored):
    """A standard Kubernetes condition."""

    type: str
    """`Running` (every site is connected and nothing is wrong), `Suspended` (and no pod is left), `Succeeded` or
    `Failed`."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """A fixed word for the cause."""
    message: str
    """The cause, and the fix."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int
    """The generation of the spec that it describes."""


class SiteStatus(Stored):
    """One site."""

    name: str
    """The site's name."""
    state: SiteState
    """`Blocked` needs someone to act, `Starting` is reading its images, `Stopped` ended with the experiment, and
    `Dropped` failed while `minSites` others went on. A member that has `Approved` waits for the others, and one that
    is `Queued` for its hospital's other experiments. In this cluster, `Queued` waits for a queue such as Kueue."""
    node: str | None = None
    """The node of its latest pod."""
    reason: str | None = None
    """A fixed word for what is wrong."""
    message: str | None = None
    """What is wrong, and the fix."""


class Best(Stored):
    """The best round so far."""

    metric: str
    """The figure's name, as in `training.selection`."""
    value: float
    """The pooled validation figure."""
    round: int
    """The round that reached it."""


class Columns(Stored):
    """The text that `kubectl get` shows."""

    run: str | None = None
    """A study's run, out of all."""
    round: str | None = None
    """Finished rounds, out of all."""
    sites: str | None = None
    """Sites that are connected or finished, out of all."""
    best: str | None = None
    """The best validation figure."""
    left: str | None = None
    """The time left."""
    warnings: str | None = None
    """How many warnings there are."""


class ExperimentStatus(Stored):
    """Written by the operator alone."""

    phase: Phase = "Pending"
    """`AwaitingApproval` until enough members have approved, `Pending` until the server answers, then `Waiting` until
    the sites have joined."""
    reason: str | None = None
    """A fixed word for what is wrong now, or why the experiment failed."""
    message: str | None = None
    """What is wrong, and the fix."""
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    spec_digest: str | None = None
    """Set until a round has been stored. Until then the whole spec can be corrected, which starts it again."""
    corrected_uid: str | None = None
    """After a correction, what stands for `metadata.uid` in the results' folder, at the sites and at the hospitals."""
    attempt: int = 0
    """How often it has been resumed or retried."""
    approved: bool | None = None
    """With members: whether enough sites are ready for their Jobs to start."""
    run: int = 0
    """The run under way, from 1. A study has several."""
    runs: int = 0
    """How many runs there are."""
    title: str | None = None
    """The model, strategy and fold of the run under way."""
    seconds_left: int | None = None
    """For all runs, estimated after each round. Stopping early makes it shorter."""
    round: int = 0
    """The run's rounds that are finished and checkpointed."""
    rounds: int = 0
    """The most rounds that will be trained."""
    best: Best | None = None
    """The best round so far."""
    model: ModelSummary | None = None
    """Whether the stored model works."""
    promotion: Verdict | None = None
    """What the promotion gate decided."""
    results: str | None = None
    """The `s3://` folder of `model.safetensors`, `result.json` and `report.html`."""
    storage_secret: str | None = None
    """The Secret that the server reads."""
    image: str | None = None
    """The runtime image. It never changes once the experiment has started."""
    release: str = "0.1.0"
    """The release that chose that image."""
    protocol: int = 1
    """Its training protocol, which each site's must equal."""
    start_time: str | None = None
    """When the server first answered."""
    completion_time: str | None = None
    """When the experiment succeeded or failed."""
    sites: list[SiteStatus] = []
    """Each site's state."""
    warnings: list[str] = []
    """What the server noticed and carried on from."""
    columns: Columns = Columns()
    """The text that `kubectl get` shows."""
    conditions: list[Condition] = []
    """For `kubectl wait`."""

    @property
    def is_final(self) -> bool:
        return self.phase in ("Succeeded", "Failed")
