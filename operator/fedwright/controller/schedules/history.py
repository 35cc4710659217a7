"""How a schedule's runs ended, and which of them to keep. Pure functions."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from fedwright.api.resources.schedule import FinishedRun, ScheduleSpec, ScheduleStatus
from fedwright.api.resources.status import ExperimentStatus
from fedwright.controller.runtime.events import Event
from fedwright.controller.runtime.objects import Object, is_leaving

_FAREWELL = timedelta(seconds=30)
"""The least that a finished run is kept, so that its sites can tidy their state volumes."""


def ending(run: Object) -> FinishedRun | None:
    """None while it runs, and again from the moment at which someone retries it."""
    status, metadata = ExperimentStatus.model_validate(run.get("status") or {}), run["metadata"]
    if not status.is_final or (status.phase == "Failed" and status.observed_generation != metadata["generation"]):
        return None
    name, ended = metadata["name"], status.completion_time or metadata["creationTimestamp"]
    if status.phase == "Failed" or not status.promotion:
        message = status.message or "It ended without a verdict of the gate."
        return FinishedRun(name=name, outcome="Failed", message=message, completion_time=ended)
    results = None if status.promotion.outcome == "Skipped" else status.results
    return FinishedRun(name=name, results=results, completion_time=ended, **status.promotion.model_dump())


def unfinished(runs: list[Object]) -> list[Object]:
    return [run for run in runs if not is_leaving(run) and not ending(run)]


def _finished(runs: list[Object]) -> list[tuple[FinishedRun, Object]]:
    """The oldest first."""
    ended = [(end, run) for run in runs if (end := ending(run))]
    return sorted(ended, key=lambda pair: (pair[0].completion_time, pair[0].name))


def record(status: ScheduleStatus, runs: list[Object], *, is_replacing: bool) -> tuple[ScheduleStatus, list[Event]]:
    """Note the end of each run that `status` still has as active, so that each is announced once."""
    active = sorted(run["metadata"]["name"] for run in unfinished(runs))
    ended = [end for end, _ in _finished(runs) if end.name in status.active]
    update: dict[str, object] = {"active": active}
    events = []
    for end in ended:
        update["last_run"] = end
        if end.outcome != "Failed":
            update["last_successful_time"] = end.completion_time
        if end.outcome == "Promoted":
            update["last_promotion_time"] = end.completion_time
        events.append(Event(end.outcome, f"Run {end.name}: {end.message}", end.outcome in ("HeldBack", "Failed")))
    for name in sorted({*status.active} - {*active} - {end.name for end in ended}):
        how = ("Replaced", "deleted to make way for the next") if is_replacing else ("Deleted", "deleted")
        events.append(Event(how[0], f"Run {name} was {how[1]} before it finished.", is_warning=True))
    return status.model_copy(update=update), events


def surplus(spec: ScheduleSpec, runs: list[Object]) -> Iterator[tuple[Object, datetime]]:
    """The finished runs beyond the limits, each with the time from which it may be deleted."""
    limits = {
        "trained": spec.successful_jobs_history_limit,
        "Failed": spec.failed_jobs_history_limit,
        "Skipped": spec.skipped_jobs_history_limit,
    }
    seen: Counter[str] = Counter()
    for end, run in reversed(_finished([run for run in runs if not is_leaving(run)])):
        group = end.outcome if end.outcome in limits else "trained"
        seen[group] += 1
        if seen[group] > limits[group]:
            yield run, datetime.fromisoformat(end.completion_time) + _FAREWELL
