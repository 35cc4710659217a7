"""What a schedule does next, from what exists and what time it is. Pure functions."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import cast

from pydantic import ValidationError

from fedwright.api.resources.schedule import BLOCKED, ScheduleCondition, ScheduleSpec, ScheduleStatus, State
from fedwright.common.errors import InputError
from fedwright.controller.runtime.conditions import next_condition, spec_errors
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.events import Event
from fedwright.controller.runtime.objects import Object, Owner, timestamp
from fedwright.controller.schedules import history, template
from fedwright.controller.schedules.clock import Clock
from fedwright.controller.schedules.ledger import Ledger

_RETRY = timedelta(seconds=30)


@dataclass
class Plan:
    """To be carried out in this order."""

    stop: list[Object] = field(default_factory=list)
    start: Object | None = None
    status: ScheduleStatus = field(default_factory=ScheduleStatus)
    events: list[Event] = field(default_factory=list)
    prune: list[Object] = field(default_factory=list)
    wake: list[datetime] = field(default_factory=list)
    """When to look again, even if nothing has changed."""


def stored(schedule: Object) -> ScheduleStatus:
    return ScheduleStatus.model_validate(schedule.get("status") or {})


def plan(schedule: Object, runs: list[Object], config: Config, now: datetime, refusal: str | None = None) -> Plan:
    """`refusal` is what the API server has just said to the run that an earlier plan wanted."""
    old = stored(schedule)
    try:
        spec = ScheduleSpec.model_validate(schedule["spec"])
    except ValidationError as error:  # the CRD is another release's
        return _conclude(Plan(status=old), schedule, "InvalidTemplate", "; ".join(spec_errors(error)), now)
    owner, given = Owner.of(schedule), schedule["spec"]["template"]
    ledger = Ledger(schedule, template.settle(old, owner, given, config))
    clock, problem = None, None
    try:
        clock = Clock(spec.schedule, spec.time_zone)
        run_spec = template.run_spec(ledger.status, given, config)
    except InputError as error:
        problem = cast(State, error.reason) if clock else "InvalidSchedule", str(error)

    has_started = any(ledger.enter(run, clock, now) for run in runs)
    ledger.set_clock(spec, now)
    ticking = None if spec.suspend else clock
    due = ticking and ledger.due(ticking, spec.starting_deadline_seconds, now)
    upcoming = ticking and ticking.after(max(now, ledger.due_after))
    status, ends = history.record(
        ledger.status, runs, is_replacing=has_started and spec.concurrency_policy == "Replace"
    )
    status = status.model_copy(update={"next_schedule_time": upcoming and timestamp(upcoming)})
    result = Plan(status=status, events=[*ends, *ledger.events], wake=[upcoming] if upcoming else [])
    if due and spec.starting_deadline_seconds:
        result.wake.append(due + timedelta(seconds=spec.starting_deadline_seconds + 1))
    for run, since in history.surplus(spec, runs):
        result.prune += [run] if since <= now else []
        result.wake += [since] if since > now else []

    active, is_wanted = ", ".join(status.active), due or ledger.request
    if problem:
        return _conclude(result, schedule, *problem, now)
    if is_wanted and active and spec.concurrency_policy == "Forbid":
        message = f"A run is due, and waits for {active} to finish, since concurrencyPolicy is Forbid."
        return _conclude(result, schedule, "Delayed", message, now)
    if is_wanted and refusal:
        result.wake.append(now + _RETRY)
        message = f"A run cannot be created, and is tried again until that is fixed: {refusal}"
        return _conclude(result, schedule, "CreationRefused", message, now)
    if is_wanted and not has_started:  # the last run goes on record first, and that write brings the next pass
        result.start = template.manifest(owner, given, run_spec, due or ledger.next_request, ledger.request)
        result.stop = history.unfinished(runs) if spec.concurrency_policy == "Replace" else []
    if active:
        return _conclude(result, schedule, "Running", f"Under way: {active}.", now)
    if ticking and upcoming:
        return _conclude(result, schedule, "Idle", f"The next run is due {ticking.local(upcoming)}.", now)
    return _conclude(result, schedule, "Suspended", "The clock starts no run until spec.suspend is false.", now)


def _conclude(result: Plan, schedule: Object, reason: State, message: str, now: datetime) -> Plan:
    old, generation = stored(schedule), schedule["metadata"]["generation"]
    ready = ScheduleCondition(
        **dict(next_condition(old.conditions, "Ready", reason not in BLOCKED, reason, message, generation, now))
    )
    update = {"reason": reason, "message": message, "observed_generation": generation, "conditions": [ready]}
    result.status = result.status.model_copy(update=update)
    if reason != old.reason and reason in ("Delayed", *BLOCKED):
        result.events.append(Event(reason, message, is_warning=True))
    if old.registry and result.status.registry not in (None, old.registry):
        moved = f"Runs now use the registry {result.status.registry}. To go on with {old.registry}, name it in "
        result.events.append(
            Event("RegistryChanged", moved + "spec.template.spec.promotion.registry.", is_warning=True)
        )
    return result
