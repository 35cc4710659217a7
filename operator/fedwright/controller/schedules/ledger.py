"""Which times and requests a schedule has dealt with. Pure functions.

Status holds this, and not the runs, since anyone may delete those. A run is made before status says so: if the
operator dies in between, the next one finds the run by its name and enters it.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from fedwright.api.resources.schedule import TRIGGER, ScheduleSpec, ScheduleStatus, Trigger
from fedwright.common.errors import InputError
from fedwright.controller.runtime.events import Event
from fedwright.controller.runtime.objects import Object, Owner, dig, timestamp
from fedwright.controller.schedules.clock import Clock
from fedwright.controller.schedules.template import DUE, run_name

_SECOND = timedelta(seconds=1)
_MOST_COUNTED = 100
_REQUEST_LENGTH = 253


def request_in(obj: Object) -> str | None:
    return (dig(obj, "metadata", "annotations", TRIGGER) or "")[:_REQUEST_LENGTH] or None


class Ledger:
    def __init__(self, schedule: Object, status: ScheduleStatus) -> None:
        self._schedule, self._owner = schedule, Owner.of(schedule)
        self.status = status
        self.events: list[Event] = []
        self._note(due_after=status.due_after or schedule["metadata"]["creationTimestamp"])

    @property
    def due_after(self) -> datetime:
        assert self.status.due_after
        return datetime.fromisoformat(self.status.due_after)

    @property
    def request(self) -> str | None:
        """The request to run now that is not yet served."""
        asked, served = request_in(self._schedule), self.status.last_trigger
        return None if served and served.request == asked else asked

    @property
    def next_request(self) -> int:
        return self.status.last_trigger.count + 1 if self.status.last_trigger else 1

    def enter(self, run: Object, clock: Clock | None, now: datetime) -> bool:
        """Put a run on record, and say whether it was new."""
        name, request, due = run["metadata"]["name"], request_in(run), self._due(run, now)
        if not due and name != run_name(self._owner, self.next_request):
            return False
        if due:
            if clock:
                self._miss(clock, due - _SECOND, "only the latest of several that are due starts")
            self._note(due_after=timestamp(due), last_schedule_time=timestamp(due))
        if request or not due:
            self._note(last_trigger=Trigger(request=request or "", run=name, count=self.next_request))
        self._note(active=[*self.status.active, name], last_start_time=run["metadata"]["creationTimestamp"])
        self.events.append(Event("Started", f"Started run {name} {'by the clock' if due else 'on request'}."))
        return True

    def set_clock(self, spec: ScheduleSpec, now: datetime) -> None:
        """A changed expression or zone counts from now, so that an edit starts no run for a time in the past."""
        clock = f"{spec.schedule} {spec.time_zone}"
        if self.status.clock and self.status.clock != clock:
            with suppress(InputError):  # the edit may be the fix of an expression that was never due
                self._miss(Clock(*self.status.clock.rsplit(" ", 1)), now, "schedule or timeZone was edited")
            self._note(due_after=timestamp(max(now, self.due_after)))
        self._note(clock=clock)

    def due(self, clock: Clock, deadline_seconds: int | None, now: datetime) -> datetime | None:
        """The one time whose run may start. Earlier ones are given up."""
        latest = clock.latest(self.due_after, now)
        if latest is None:
            return None
        if deadline_seconds is not None and (now - latest).total_seconds() > deadline_seconds:
            self._miss(clock, latest, f"startingDeadlineSeconds ({deadline_seconds}) has passed")
            return None
        self._miss(clock, latest - _SECOND, "only the latest of several that are due starts")
        return latest

    def _due(self, run: Object, now: datetime) -> datetime | None:
        with suppress(ValueError, TypeError):  # absent, or edited
            due = datetime.fromisoformat(dig(run, "metadata", "annotations", DUE))
            if self.due_after < due <= now and run["metadata"]["name"] == run_name(self._owner, due):
                return due
        return None

    def _miss(self, clock: Clock, until: datetime, why: str) -> None:
        last = clock.latest(self.due_after, until)
        if last is None:
            return
        times = [*islice(clock.between(self.due_after, last), _MOST_COUNTED + 1)]
        count = f"more than {_MOST_COUNTED}" if len(times) > _MOST_COUNTED else len(times)
        which = "the run due" if count == 1 else f"{count} runs due from {clock.local(times[0])} to"
        self.events.append(Event("Missed", f"Missed {which} {clock.local(last)}: {why}.", is_warning=True))
        self._note(due_after=timestamp(last), last_missed_time=timestamp(last))

    def _note(self, **update: object) -> None:
        self.status = self.status.model_copy(update=update)
