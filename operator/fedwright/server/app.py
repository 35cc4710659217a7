"""An experiment as a Flower `ServerApp`: what every workflow needs before it begins and after it ends."""

import logging
from contextlib import closing
from functools import partial

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import FedwrightError
from fedwright.results.publish import publish, publish_skip, read_result, read_skip
from fedwright.results.schema import Result
from fedwright.results.summary import summarize_model
from fedwright.server.checkpoints.state import Descriptions, State
from fedwright.server.checkpoints.store import Checkpoints
from fedwright.server.federation import Federation
from fedwright.server.initial import InitialModels
from fedwright.server.progress import Tracker
from fedwright.server.rounds.selection import shown
from fedwright.server.session import Session
from fedwright.server.storage import open_when_reachable
from fedwright.server.workflows.delivery import deliver
from fedwright.server.workflows.train import train
from fedwright.storage import Reason, Storage

log = logging.getLogger(__name__)


class _AlreadyFinished(Exception):
    """Another server has published the outcome while this one waited for a site."""

    def __init__(self, outcome: Result | Verdict) -> None:
        self.outcome = outcome


def server_app(launch: ServerLaunch, tracker: Tracker) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        storage = open_when_reachable(launch.results, launch, tracker)
        checkpoints = Checkpoints(storage)
        try:
            outcome = _finished(storage) or _run(launch, grid, storage, checkpoints, tracker)
        except _AlreadyFinished as finished:
            outcome = finished.outcome
        except FedwrightError as error:
            if checkpoints.epoch and error.reason not in list(Reason):
                checkpoints.confirm()  # a server that has been replaced must not end the experiment for the sites
            raise
        checkpoints.discard()
        if isinstance(outcome, Verdict):
            log.info("%s", outcome.message)
            tracker.update(phase="Succeeded", promotion=outcome)
        else:
            _announce(outcome, deliver(launch, grid, storage, outcome), tracker)

    return app


def _finished(storage: Storage) -> Result | Verdict | None:
    """A run that was skipped has only its verdict."""
    return read_result(storage) or read_skip(storage)


def _run(
    launch: ServerLaunch, grid: Grid, storage: Storage, checkpoints: Checkpoints, tracker: Tracker
) -> Result | Verdict:
    """Run the workflow, and publish what it gives."""
    federation = Federation(grid, launch.spec)
    federation.on_failed = lambda codes: tracker.update(failed=codes)
    with closing(InitialModels(launch, storage, resuming=checkpoints.exist())) as initial:
        session = Session(launch, federation, checkpoints, initial, tracker, State())
        outcome = train(session, partial(_gather, session, storage))
    checkpoints.confirm()
    if isinstance(outcome, Verdict):
        return publish_skip(storage, outcome)
    tracker.update(phase="Storing")
    return publish(storage, *outcome)


def _gather(session: Session, storage: Storage) -> None:
    """Take over from any earlier server, load its state, and wait for the sites to describe their data."""
    federation, checkpoints = session.federation, session.checkpoints
    # Only a server that the sites can reach takes over, so one on a node that is cut off never does.
    federation.gather(just_one=True)
    session.state = state = checkpoints.take_over()
    if outcome := _finished(storage):
        raise _AlreadyFinished(outcome)
    federation.started -= state.seconds
    if state.descriptions:
        federation.expect(Descriptions.model_validate_json(checkpoints.get(state.descriptions)).sites)
    federation.while_missing = checkpoints.confirm  # its sites may have gone to a newer server
    federation.gather()


def _announce(result: Result, undelivered: list[str], tracker: Tracker) -> None:
    stored = result.stored
    tracker.update(
        phase="Succeeded",
        round=stored.rounds[-1].round,
        rounds=stored.settings["rounds"],
        best=shown(stored.best_validation, stored.selected_by, stored.best_round),
        warnings=[*result.warnings, *undelivered],
        model=summarize_model(result),
        promotion=result.promotion.verdict if result.promotion else None,
        seconds_left=None,
    )
    log.info("the results are stored")
