"""`fedwright watch`: reads an experiment's status until it ends."""

import shlex
import time
from collections.abc import Callable, Iterator

from pydantic import ValidationError

from fedwright.api.resources.experiment import KIND
from fedwright.api.resources.status import ExperimentStatus
from fedwright.cli.board import Board, plain
from fedwright.cli.summary import print_summary
from fedwright.common.errors import FedwrightError, InputError
from fedwright.outputs.kubectl import Kubectl, Object

_POLL_SECONDS = 1.0
_OUTAGE_SECONDS = 600


def watch_command(name: str, namespace: str | None, context: str | None) -> None:
    cluster = Kubectl(namespace, context)
    with Board(name) as board:
        for experiment in _readings(cluster, name, board.say):
            status = _status(experiment)
            board.show(status)
            # A failed experiment whose spec has changed since is about to be retried.
            is_current = status.observed_generation >= experiment["metadata"]["generation"]
            if status.phase == "Succeeded" or (status.phase == "Failed" and is_current):
                break
    if status.phase == "Failed":
        raise FedwrightError(plain(f"experiment {name} failed ({status.reason}): {status.message}"))
    if status.model:
        print_summary(status.model)
    if status.promotion:
        print(plain(f"{status.promotion.outcome}: {status.promotion.message}"))
    if not status.promotion or status.promotion.outcome != "Skipped":
        flags = [*(["-n", namespace] if namespace else []), *(["--context", context] if context else [])]
        print(plain(f"Results: {status.results}"))
        print(f"To download them: {shlex.join(['fedwright', 'fetch', name, *flags])}")


def _status(experiment: Object) -> ExperimentStatus:
    if not experiment.get("status"):
        return ExperimentStatus(message="The operator has not seen it yet. If that lasts, check the operator's pod.")
    try:
        return ExperimentStatus.model_validate(experiment["status"])
    except ValidationError:
        raise InputError("this fedwright cannot read the operator's status; install the operator's release") from None


def _readings(cluster: Kubectl, name: str, say: Callable[[str], None]) -> Iterator[Object]:
    """Once the first has worked, a cluster that is away is waited for."""
    first = cluster.get(KIND, name)
    yield first
    deleted = FedwrightError(f"experiment {name} was deleted while it was watched; any results are still in its bucket")
    away_since = None
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            experiment = cluster.get(KIND, name)
        except InputError as error:
            raise (deleted if error.reason == "NotFound" else error) from None
        except FedwrightError as error:
            if away_since is None:
                away_since = time.monotonic()
                say(f"warning: {error}. Trying again for {_OUTAGE_SECONDS // 60} minutes.")
            if time.monotonic() - away_since > _OUTAGE_SECONDS:
                raise
            continue
        if experiment["metadata"]["uid"] != first["metadata"]["uid"]:
            raise deleted
        away_since = None
        yield experiment
