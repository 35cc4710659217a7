"""What the operator reports about a schedule."""

from typing import Literal

from fedwright.api.status import Condition, Stored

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
