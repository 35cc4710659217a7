"""Metrics about the resources, read from their statuses at each scrape, so that a deleted one leaves no series.

Labels are resources' names and fixed words, never a message.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from fedwright.api.resources import experiment, schedule
from fedwright.api.resources.member import MEMBER
from fedwright.api.resources.request import REQUEST
from fedwright.common.metrics import Samples, gauge
from fedwright.controller.runtime.controllers import Cache
from fedwright.controller.runtime.objects import Object, dig

_RECENT = timedelta(days=1)
_EXPERIMENT = ("namespace", "experiment")


def _statuses(resources: list[Object]) -> dict[tuple[str, str], Object]:
    return {(obj["metadata"].get("namespace", ""), obj["metadata"]["name"]): obj.get("status", {}) for obj in resources}


def _times(statuses: dict[tuple[str, str], Object], *path: str) -> Samples:
    found = ((name, dig(status, *path)) for name, status in statuses.items())
    return [(name, datetime.fromisoformat(time).timestamp()) for name, time in found if time]


def experiments(resources: list[Object], now: datetime) -> Iterator[Metric]:
    """Finished experiments pile up, so they are only counted, except those that have just failed."""
    statuses = _statuses(resources)
    phases = Counter((namespace, status.get("phase", "Pending")) for (namespace, _), status in statuses.items())
    yield gauge("experiments", "Experiments in each phase.", ("namespace", "phase"), phases.items())
    active = {name: status for name, status in statuses.items() if not status.get("completionTime")}
    sites = Counter((*name, site["state"]) for name, status in active.items() for site in status.get("sites", []))
    yield gauge("experiment_sites", "An unfinished experiment's sites.", (*_EXPERIMENT, "state"), sites.items())
    problems = [((*name, status["reason"]), 1) for name, status in active.items() if status.get("reason")]
    yield gauge("experiment_problem", "1 for what holds an experiment up.", (*_EXPERIMENT, "reason"), problems)
    failed = {name: status for name, status in statuses.items() if status.get("phase") == "Failed"}
    recent = [(name, time) for name, time in _times(failed, "completionTime") if time > (now - _RECENT).timestamp()]
    yield gauge(
        "experiment_failed_timestamp_seconds",
        "When an experiment failed, for a day afterwards.",
        (*_EXPERIMENT, "reason"),
        [((*name, failed[name[0], name[1]].get("reason", "")), time) for name, time in recent],
    )


def schedules(resources: list[Object]) -> Iterator[Metric]:
    statuses, labels = _statuses(resources), ("namespace", "schedule")
    for name, field, meaning in (
        ("last_success", "lastSuccessfulTime", "When a run last ended without failing."),
        ("last_promotion", "lastPromotionTime", "When a model was last promoted."),
        ("next_run", "nextScheduleTime", "When the next run is due."),
    ):
        yield gauge(f"schedule_{name}_timestamp_seconds", meaning, labels, _times(statuses, field))
    outcomes = {name: dig(status, "lastRun", "outcome") for name, status in statuses.items()}
    for name, outcome in (("held_back", "HeldBack"), ("last_run_failed", "Failed")):
        samples = [(each, last == outcome) for each, last in outcomes.items()]
        yield gauge(f"schedule_{name}", f"1 if the last run's outcome is {outcome}.", labels, samples)
    states = [((*name, status["reason"]), 1) for name, status in statuses.items() if status.get("reason")]
    yield gauge("schedule_state", "1 for what a schedule is doing, or why it cannot.", (*labels, "state"), states)


def consortium(members: list[Object], requests: list[Object]) -> Iterator[Metric]:
    statuses = _statuses(members)
    contacts = [(name[1:], time) for name, time in _times(statuses, "lastContact")]
    yield gauge("member_last_contact_timestamp_seconds", "When a member last called.", ("member",), contacts)
    connected = [(name[1:], status.get("phase") == "Connected") for name, status in statuses.items()]
    yield gauge("member_connected", "1 while a member keeps calling.", ("member",), connected)
    phases = Counter((name[0], status.get("phase", "Pending")) for name, status in _statuses(requests).items())
    yield gauge("requests", "At a hospital, the requests in each phase.", ("namespace", "phase"), phases.items())


class ResourceMetrics(Collector):
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def collect(self) -> Iterator[Metric]:
        if self._cache.is_ready:  # half a list would look like resources that have gone
            resources = self._cache.resources
            yield from experiments(resources(experiment.KIND), datetime.now(UTC))
            yield from schedules(resources(schedule.KIND))
            yield from consortium(resources(MEMBER), resources(REQUEST))
