"""`fedwright approve`, `deny` and `stop`. Each writes a FederatedRequest's spec, as kubectl could."""

import math
import sys
from datetime import UTC, datetime, timedelta
from typing import Literal

from fedwright.api.resources.request import REQUEST, WITH_JOB, Ground, RequestStatus
from fedwright.common.errors import InputError
from fedwright.common.machine import login
from fedwright.controller.runtime.objects import timestamp
from fedwright.outputs.kubectl import Kubectl

_OVER, _REFUSED = ("Succeeded", "Ended"), ("Denied", "Stopped", "Failed")


class Decision:
    def __init__(self, request: str, by: str | None, namespace: str | None, context: str | None) -> None:
        self._wanted, self._kubectl, self._by = request, Kubectl(namespace, context), by or login()

    def approve(self, days: float, whole_schedule: bool, digest: str | None) -> None:
        name, status = self._find()
        if math.isnan(days):
            raise InputError("--days is not a number")
        if not status.ask:
            raise InputError(f"the operator has not described {name} yet; try again in a moment")
        if status.phase == "Denied" and status.reason != Ground.DENIED:
            raise InputError(f"nobody can approve {name}: {status.message}")
        if whole_schedule and not status.ask.schedule:
            raise InputError(f"{status.requester} is not a schedule's run; leave out --schedule")
        if status.phase in _OVER and not whole_schedule:
            raise InputError(f"{status.requester} is over; `kubectl get freq` lists the requests that wait")
        expires = timestamp(datetime.now(UTC) + timedelta(days=days))
        what = f"every run of the schedule {status.ask.schedule} with this spec" if whole_schedule else status.requester
        print(f"{status.summary}\nDigest: {status.digest}", file=sys.stderr)
        if digest is None:
            _confirm(f"Approve {what} until {expires}? [y/N] ")
        elif digest != status.digest:
            raise InputError("that is not this request's digest; read it again, since the hub may have changed it")
        self._write(name, decision="Approve", digest=status.digest, expires=expires, wholeSchedule=whole_schedule)
        print(f"Approved {what} until {expires}.")

    def refuse(self, decision: Literal["Deny", "Stop"]) -> None:
        name, status = self._find(is_stop=decision == "Stop")
        self._write(name, decision=decision, digest=None, expires=None, wholeSchedule=None)
        print(f"{'Denied' if decision == 'Deny' else 'Stopped'} {status.requester or name}.")

    def _write(self, name: str, **spec: object) -> None:
        self._kubectl.merge(REQUEST, name, {"spec": spec | {"by": self._by}})

    def _find(self, *, is_stop: bool = False) -> tuple[str, RequestStatus]:
        listed = self._kubectl.find(REQUEST)
        known = {each["metadata"]["name"]: RequestStatus.model_validate(each.get("status", {})) for each in listed}
        if not (name := choose(self._wanted, known, is_stop=is_stop)):
            where = f"{self._wanted!r} in the namespace {self._kubectl.namespace}"
            raise InputError(f"there is no request for {where}; see `kubectl get freq -A`")
        return name, known[name]


def choose(wanted: str, known: dict[str, RequestStatus], *, is_stop: bool) -> str | None:
    if wanted in known:  # first, so that the hub cannot name an experiment after another's request
        return wanted
    named = [name for name, s in known.items() if s.ask and wanted in (s.ask.experiment, s.ask.requester)]
    for past in (_OVER, _REFUSED):  # an experiment that was made again has several requests
        named = [name for name in named if known[name].phase not in past] or named
    if is_stop:  # a namesake that only waits must not hold a stop up
        named = [name for name in named if known[name].phase in WITH_JOB] or named
    if len(named) > 1:
        choices = ", ".join(f"{name} ({known[name].requester}, {known[name].phase})" for name in sorted(named))
        raise InputError(f"several requests are for {wanted}; name one of {choices}")
    return next(iter(named), None)


def _confirm(question: str) -> None:
    print(question, end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was approved; answer y, or in a script pass --digest")
