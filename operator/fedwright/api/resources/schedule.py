"""The FederatedSchedule resource, and what the operator reports about it."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.base import GROUP, Document, Stored
from fedwright.api.codegen.crd import experiment_spec_schema
from fedwright.api.resources.affinity import Text
from fedwright.api.resources.definition import AGE, ResourceKind, Schema, column, validate
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.placement import LabelValue
from fedwright.api.resources.status import Condition
from fedwright.api.rules.cron import CRON_RULES, ZONE_RULES

Outcome = Literal["Promoted", "HeldBack", "Skipped", "Failed"]
State = Literal[
    "Idle", "Running", "Delayed", "Suspended", "InvalidSchedule", "InvalidTemplate", "StorageChanged", "CreationRefused"
]
BLOCKED: tuple[State, ...] = ("InvalidSchedule", "InvalidTemplate", "StorageChanged", "CreationRefused")


class ScheduleCondition(Condition):
    """A standard Kubernetes condition."""

    type: str
    """`Ready`: nothing is wrong that keeps runs from starting."""


class FinishedRun(Stored):
    """How a run ended."""

    name: str
    """The experiment's name."""
    outcome: Outcome
    """What the gate decided, or `Failed`."""
    message: str
    """Why, with the sites and their figures."""
    version: int | None = None
    """The version that its model is kept as."""
    current: int | None = None
    """The registry's current version when it ended. `fedwright promote` may have moved it since."""
    results: str | None = None
    """The `s3://` folder of its report."""
    completion_time: str
    """When it ended."""


class Trigger(Stored):
    """A request to run now, once it is served."""

    request: str
    """The value of the annotation `fedwright.io/trigger`."""
    run: str
    """The experiment that it started."""
    count: int
    """How many requests have been served."""


class ScheduleStatus(Stored):
    """Written by the operator alone."""

    reason: State | None = None
    """`Delayed`: a run is due, and waits for another to finish. With any of the last four, no run can start."""
    message: str | None = None
    """What the schedule is doing, or what is wrong and the fix."""
    observed_generation: int = 0
    """The generation of the spec that this status describes."""
    active: list[str] = []
    """The runs that have not finished."""
    last_run: FinishedRun | None = None
    """The run that finished last."""
    last_trigger: Trigger | None = None
    """The last request to run now that was served."""
    next_schedule_time: str | None = None
    """When the next run is due. Absent while the schedule is suspended."""
    last_schedule_time: str | None = None
    """When the last run that the clock started was due."""
    last_start_time: str | None = None
    """When the last run started, by the clock or on request."""
    last_missed_time: str | None = None
    """When the last run that never started was due."""
    last_successful_time: str | None = None
    """When a run last ended without failing."""
    last_promotion_time: str | None = None
    """When a run last ended in a promotion."""
    registry: str | None = None
    """The `s3://` prefix of every version, and of the pointer to the current one."""
    storage_url: str | None = None
    """The `s3://` prefix of the runs' results."""
    storage_secret: str | None = None
    """The Secret that the runs' servers read."""
    template_digest: str | None = None
    """The template for which these three were settled. The chart's defaults are read again only when it changes."""
    clock: str | None = None
    """The expression and zone that `dueAfter` belongs to."""
    due_after: str | None = None
    """Every run that was due up to this time has started or was missed."""
    conditions: list[ScheduleCondition] = []
    """For `kubectl wait`."""


KIND = "FederatedSchedule"
TRIGGER = f"{GROUP}/trigger"
"""An annotation of a schedule: each new value asks for one run now. The run that answers it carries the same."""


class TemplateMetadata(Document):
    """Given to each run, which passes it on to its pods."""

    labels: dict[Text, LabelValue] = Field({}, max_length=32)
    """Each run's labels, beside `fedwright.io/schedule`."""
    annotations: dict[Text, Annotated[str, Field(max_length=4096)]] = Field({}, max_length=32)
    """Each run's annotations."""


class Template(Document):
    """The experiment that each run is. A change applies from the next run on."""

    metadata: TemplateMetadata = TemplateMetadata()
    """Each run's labels and annotations."""
    spec: ExperimentSpec
    """An [experiment's spec](reference.md). It always has `promotion`, and never `suspend` or
    `ttlSecondsAfterFinished`."""


class ScheduleSpec(Document):
    """When to retrain, and what."""

    schedule: str = Field(min_length=1, max_length=256)
    """A cron expression of five fields, such as `0 2 * * SUN`, or one of `@hourly`, `@daily`, `@weekly`, `@monthly`
    and `@yearly`."""
    time_zone: str = Field("UTC", min_length=1, max_length=64)
    """The IANA zone whose clocks `schedule` means, such as `Europe/Berlin`."""
    concurrency_policy: Literal["Forbid", "Replace", "Allow"] = "Forbid"
    """If a run is due while another has not finished: wait for that one, delete it, or run beside it."""
    starting_deadline_seconds: int | None = Field(None, ge=10, le=10**9)
    """A run that cannot start within this long of its time is missed. By default it starts however late."""
    suspend: bool = False
    """Stops the clock from starting runs. A run under way goes on, and `fedwright trigger` still starts one."""
    successful_jobs_history_limit: int = Field(3, ge=0, le=1000)
    """How many runs to keep that were promoted or held back. The bucket keeps every run's results."""
    failed_jobs_history_limit: int = Field(1, ge=0, le=1000)
    """How many failed runs to keep."""
    skipped_jobs_history_limit: int = Field(1, ge=0, le=1000)
    """How many runs to keep that found nothing changed, and trained nothing."""
    template: Template
    """The experiment that each run is. A change applies from the next run on."""


_KEY = "^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
_COLUMNS = [
    column("Schedule", ".spec.schedule"),
    column("Timezone", ".spec.timeZone", wide=True),
    column("State", ".status.reason"),
    column("Last run", ".status.lastStartTime", kind="date"),
    column("Outcome", ".status.lastRun.outcome"),
    column("Version", ".status.lastRun.version", kind="integer"),
    column("Next run", ".status.nextScheduleTime"),
    AGE,
    column("Registry", ".status.registry", wide=True),
    column("Message", ".status.message", wide=True),
]


def _refine(spec: Schema) -> Schema:
    rules, fields = "x-kubernetes-validations", spec["properties"]
    fields["schedule"][rules], fields["timeZone"][rules] = CRON_RULES, ZONE_RULES
    template = fields["template"]["properties"]
    for keys in template["metadata"]["properties"].values():
        validate(keys, f"self.all(key, key.matches('{_KEY}'))", "a key is not valid; write one like example.com/team")
        reserved = f"the operator sets {GROUP}/* itself; use other keys"
        validate(keys, f"!self.exists(key, key.startsWith('{GROUP}/'))", reserved)
    experiment = template["spec"] = experiment_spec_schema() | {"description": template["spec"]["description"]}
    endless = "a suspended run would never finish; set the schedule's own spec.suspend instead"
    validate(experiment, "!self.?suspend.orValue(false)", endless, fieldPath=".suspend")
    deleted = "a schedule deletes its own runs; set successfulJobsHistoryLimit and failedJobsHistoryLimit instead"
    validate(experiment, "!has(self.ttlSecondsAfterFinished)", deleted, fieldPath=".ttlSecondsAfterFinished")
    # The API server fills in defaults before it validates, so the gate's rules hold for every template.
    experiment["properties"]["promotion"]["default"] = {}
    return spec


SCHEDULE = ResourceKind(
    KIND,
    "fsch",
    "Retrains a model by the clock, and promotes each new one only if it passes the gate.",
    ScheduleSpec,
    ScheduleStatus,
    _COLUMNS,
    refine=_refine,
    embedded=("template.spec",),
)
