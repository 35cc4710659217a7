"""The FederatedRequest resource: one experiment asking for a hospital's data, and the hospital's answer."""

import hashlib
import json
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import DnsLabel, Document, ObjectName, Stored
from fedwright.api.resources.member import Sha256, Time
from fedwright.api.resources.status import Condition

REQUEST = "FederatedRequest"
UID_PATTERN = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
HUB_FIELDS = ("storage", "server", "deadlines", "suspend", "ttlSecondsAfterFinished")
"""The parts of a spec that concern only the hub. They are not sent, and may change without a new approval."""
ELSEWHERE = "elsewhere"
"""Stands for the data of every other site."""

Uid = Annotated[str, Field(pattern=f"^{UID_PATTERN}$")]
RequestPhase = Literal[
    "AwaitingApproval",
    "Approved",
    "Queued",
    "Denied",
    "Stopped",
    "Pending",
    "Blocked",
    "Running",
    "Restarting",
    "Finished",
    "Failed",
    "Succeeded",
    "Ended",
]


WITH_JOB = ("Pending", "Blocked", "Running", "Restarting", "Finished")
"""The phases in which a request has a Job."""


def request_name(uid: str) -> str:
    """Jobs and labels are named after it, so it holds no text of the hub's."""
    return f"request-{hashlib.sha256(uid.encode()).hexdigest()[:12]}"


class Ground(StrEnum):
    """Why a hospital does not run a request. Only this word reaches the hub."""

    DENIED = "DeniedByHospital"
    STOPPED = "StoppedByHospital"
    EXPIRED = "ApprovalExpired"
    SPEC_CHANGED = "SpecChanged"
    SPEC_REFUSED = "SpecRefused"
    DATASET_UNKNOWN = "DatasetUnknown"
    DATASET_UNFIT = "DatasetUnfit"
    PLUGIN_REFUSED = "PluginRefused"
    NEEDS_MASKING = "SecureAggregationRequired"
    NEEDS_DIFFERENTIAL = "DifferentialPrivacyRequired"
    PAST_CAP = "PrivacyCapExceeded"
    HUB_REFUSED = "CertificateNotIssued"


class Ask(Stored):
    """What the hub asks for, in the hub's own words."""

    namespace: DnsLabel
    """The experiment's namespace at the hub."""
    experiment: ObjectName
    """The experiment's name."""
    uid: Uid
    """The experiment's UID, which names its folder on the state volume."""
    schedule: ObjectName | None = None
    """The FederatedSchedule whose run it is."""
    schedule_uid: Uid | None = None
    """That schedule's UID."""
    site: DnsLabel
    """This hospital's name in the experiment."""
    spec: str = Field(max_length=200_000)
    """The spec as JSON, without what concerns only the hub or other sites."""

    @property
    def digest(self) -> str:
        """The same for all runs of a schedule while its template is unchanged."""
        who = [self.schedule, self.schedule_uid] if self.schedule and self.schedule_uid else [self.experiment, self.uid]
        return hashlib.sha256(
            json.dumps([self.namespace, bool(self.schedule), *who, self.site, self.spec]).encode()
        ).hexdigest()

    @property
    def requester(self) -> str:
        return f"{self.namespace}/{self.experiment}"


class RequestSpec(Document):
    """The hospital's decision. Without one, its policy decides or the request waits."""

    decision: Literal["Approve", "Deny", "Stop"] | None = None
    """`Deny` and `Stop` outrank any standing approval, and end a running Job."""
    digest: Sha256 | None = None
    """What is approved: a copy of `status.digest`. If the hub changes the spec, the approval no longer holds."""
    expires: Time | None = None
    """When the approval ends, such as `2030-01-31T12:00:00Z`. A Job that still runs then is ended."""
    whole_schedule: bool = False
    """Also approves the same schedule's other runs with this digest."""
    by: Annotated[str, Field(max_length=128)] | None = None
    """Who decided, for the audit log. It stays at the hospital."""


class Consent(Stored):
    """The approval that holds."""

    digest: str
    """What it approves."""
    basis: str
    """Who approved, or which policy did."""
    time: str
    """When the operator first saw it."""
    expires: str
    """When it ends."""


class RequestStatus(Stored):
    """Written by the operator alone."""

    phase: RequestPhase = "AwaitingApproval"
    """`Approved` waits for the other hospitals, `Queued` for `maxJobs`, and `Finished` for the hub's outcome. `Ended`
    means that the hub gave the experiment up, or went on without this hospital."""
    reason: str | None = None
    """A fixed word for what is wrong. The hub learns this and the phase, and nothing else of this status."""
    message: str | None = None
    """What is wrong, and the fix."""
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    requester: str | None = None
    """The experiment, as the hub's namespace and name."""
    dataset: str | None = None
    """The data set that it asks for."""
    summary: str | None = None
    """In plain words: who asks, what will run and what will leave."""
    digest: str | None = None
    """The SHA-256 of `ask`, by which it is approved."""
    ask: Ask | None = None
    """What the hub asks for, in the hub's own words."""
    approval: Consent | None = None
    """The approval that holds, or last held."""
    attempt: int = 0
    """How often the hub has resumed or retried the experiment."""
    started: str | None = None
    """Set once a Job has been made: the digest of what can no longer change."""
    image: str | None = None
    """The chart's runtime image when the Job first ran, which an upgrade leaves. The FederatedSite's outranks it."""
    stopping_since: str | None = None
    """When the hub said that the experiment is over."""
    state_claim: str | None = None
    """The claim that holds the audit log and the results."""
    results: str | None = None
    """The folder on that claim with the final model and the report, unless a schedule's run was skipped."""
    audit_log: str | None = None
    """The audit log's path on that claim."""
    audit_head: str | None = None
    """The log's last entry when the Job ended, for `fedwright audit --head`."""
    conditions: list[Condition] = []
    """`Approved` and `Succeeded`, for `kubectl wait`."""
