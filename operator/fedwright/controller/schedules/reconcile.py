"""One schedule's reconcile: start what is due, then one status write, then events, then the history."""

from datetime import UTC, datetime

from fedwright.api.base import API_VERSION
from fedwright.api.resources.experiment import KIND
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.events import emit
from fedwright.controller.runtime.kube import Kube
from fedwright.controller.runtime.objects import SCHEDULE, Object, Owner, is_leaving, is_owned_by
from fedwright.controller.schedules.plan import Plan, plan, stored
from fedwright.controller.schedules.template import label
from fedwright.transport.kube_api import ApiError

_LONGEST_SLEEP_SECONDS = 60.0
"""Timers do not follow the wall clock when it is set, or while the machine is paused."""


class ScheduleReconciler:
    def __init__(self, kube: Kube, config: Config, schedule: Object) -> None:
        self._kube, self._config, self._owner = kube, config, Owner.of(schedule)
        self._unrecorded: Object | None = None

    def __call__(self, schedule: Object, cached: list[Object]) -> float | None:
        if is_leaving(schedule):
            return None
        next_step = plan(schedule, cached, self._config, datetime.now(UTC))
        if next_step.start or next_step.prune or next_step.status != stored(schedule):
            # The watches may lag, so they only ever show that there is nothing to do.
            live = self._kube.get(schedule)
            if not live or live["metadata"]["uid"] != self._owner.uid or is_leaving(live):
                return None
            if self._unrecorded and self._unrecorded["metadata"]["name"] in stored(live).active:
                self._unrecorded = None  # only the answer to the write was lost
            next_step = self._act(live, self._runs(cached))
        waits = [(moment - datetime.now(UTC)).total_seconds() for moment in next_step.wake]
        return max(0.0, min(*waits, _LONGEST_SLEEP_SECONDS)) if waits else None

    def _runs(self, cached: list[Object]) -> list[Object]:
        selector = f"{SCHEDULE}={label(self._owner)}"
        runs = self._kube.find(API_VERSION, KIND, self._owner.namespace, labelSelector=selector)
        listed = {run["metadata"]["uid"] for run in runs}
        runs += filter(None, (self._kube.get(run) for run in cached if run["metadata"]["uid"] not in listed))
        if self._unrecorded:  # it counts as started even if someone has deleted it since
            names = {run["metadata"]["name"] for run in runs}
            runs += [] if self._unrecorded["metadata"]["name"] in names else [self._unrecorded]
        return [run for run in runs if is_owned_by(run, self._owner.uid)]

    def _act(self, schedule: Object, runs: list[Object]) -> Plan:
        now = datetime.now(UTC)
        step = plan(schedule, runs, self._config, now)
        if step.start:
            for run in step.stop:
                self._kube.delete(run)
            refusal = self._create(step.start)
            runs = [run for run in runs if run not in step.stop] + ([self._unrecorded] if self._unrecorded else [])
            step = plan(schedule, runs, self._config, now, refusal)
        if step.status != stored(schedule):
            self._kube.write_status(schedule, step.status.model_dump(mode="json", exclude_none=True))
            self._unrecorded = None
            emit(self._kube, self._owner, step.events)
        for run in step.prune:
            self._kube.delete(run, if_unchanged=True)  # someone may just have retried it
        return step

    def _create(self, manifest: Object) -> str | None:
        """Returns why the run is refused, if it is."""
        try:
            run = self._kube.get_or_create(manifest)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return str(error)
        if not is_owned_by(run, self._owner.uid):
            return f"another experiment has the name {manifest['metadata']['name']}; delete it"
        self._unrecorded = run
        return None
