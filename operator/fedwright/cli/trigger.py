"""`fedwright trigger`: annotate a schedule, and wait for the operator's answer."""

import secrets
import sys
import time

from fedwright.api.resources.schedule import BLOCKED, KIND, TRIGGER, ScheduleStatus
from fedwright.common.errors import FedwrightError
from fedwright.outputs.kubectl import Kubectl, Object

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.3


def _status(schedule: Object) -> ScheduleStatus:
    """Empty until it describes the spec as it now is."""
    status = ScheduleStatus.model_validate(schedule.get("status") or {})
    return status if status.observed_generation == schedule["metadata"]["generation"] else ScheduleStatus()


def trigger_command(name: str, namespace: str | None, context: str | None) -> None:
    cluster = Kubectl(namespace, context)
    status = _status(cluster.get(KIND, name))
    if status.reason in BLOCKED:
        raise FedwrightError(f"schedule {name} can start no run: {status.message}")
    cluster.merge(KIND, name, {"metadata": {"annotations": {TRIGGER: secrets.token_hex(8)}}})
    stays = f"The request stays until `kubectl annotate -n {cluster.namespace} fsch {name} {TRIGGER}-` withdraws it."
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        schedule = cluster.get(KIND, name)
        status = _status(schedule)
        # If someone else has asked since, one run serves both.
        if status.last_trigger and status.last_trigger.request == schedule["metadata"].get("annotations", {}).get(
            TRIGGER
        ):
            run = status.last_trigger.run
            print(run, flush=True)
            print(f"Started. To follow it: fedwright watch -n {cluster.namespace} {run}", file=sys.stderr)
            return
        if status.reason == "Delayed":
            print(status.message, stays, file=sys.stderr)
            return
        if status.reason in BLOCKED:
            raise FedwrightError(f"schedule {name} can start no run: {status.message}\n{stays}")
        time.sleep(_POLL_SECONDS)
    raise FedwrightError(f"the operator has not answered in {_PATIENCE_SECONDS} s; check that it runs.\n{stays}")
