"""The FederatedSchedule resource."""

from typing import Annotated, Literal

from pydantic import Field

from fedwright.api.affinity import Text
from fedwright.api.base import GROUP, Document
from fedwright.api.crd import experiment_spec_schema
from fedwright.api.cron import CRON_RULES, ZONE_RULES
from fedwright.api.experiment import ExperimentSpec
from fedwright.api.kind import AGE, Kind, Schema, column
from fedwright.api.placement import LabelValue
from fedwright.api.schedule_status import ScheduleStatus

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
_KEY_RULES: list[Schema] = [
    {"rule": f"self.all(key, key.matches('{_KEY}'))", "message": "a key is not valid; write one like example.com/team"},
    {
        "rule": f"!self.exists(key, key.startsWith('{GROUP}/'))",
        "message": f"the operator sets {GROUP}/* itself; use other keys",
    },
]
_TEMPLATE_RULES: list[Schema] = [
    {
        "rule": "!self.?suspend.orValue(false)",
        "message": "a suspended run would never finish; set the schedule's own spec.suspend instead",
        "fieldPath": ".suspend",
    },
    {
        "rule": "!has(self.ttlSecondsAfterFinished)",
        "message": "a schedule deletes its own runs; set successfulJobsHistoryLimit and failedJobsHistoryLimit instead",
        "fieldPath": ".ttlSecondsAfterFinished",
    },
]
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
        keys[rules] = _KEY_RULES
    experiment = template["spec"] = experiment_spec_schema() | {"description": template["spec"]["description"]}
    experiment[rules] = [*experiment[rules], *_TEMPLATE_RULES]
    # The API server fills in defaults before it validates, so the gate's rules hold for every template.
    experiment["properties"]["promotion"]["default"] = {}
    return spec


SCHEDULE = Kind(
    KIND,
    "fsch",
    "Retrains a model by the clock, and promotes each new one only if it passes the gate.",
    ScheduleSpec,
    ScheduleStatus,
    _COLUMNS,
    refine=_refine,
    embedded=("template.spec",),
)
KINDS: tuple[Kind, ...] = (SCHEDULE,)
