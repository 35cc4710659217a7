"""An experiment as a Flower `ServerApp`."""

import logging
import time
from functools import partial

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedwright.api.messages.launch import ServerLaunch
from fedwright.api.messages.progress import Figure
from fedwright.api.planning.plan import plan
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import FedwrightError, InputError
from fedwright.data.across_sites import agreed_head, review, standard_warnings
from fedwright.promotion.registry import Registry
from fedwright.promotion.stored_models import check_start, resolved
from fedwright.results.publish import publish, publish_skip, read_result, read_skip
from fedwright.results.schema import Result
from fedwright.results.summary import summarize_model
from fedwright.server.checkpoints.state import Descriptions
from fedwright.server.checkpoints.store import Checkpoints
from fedwright.server.federation import Federation
from fedwright.server.initial import InitialModels
from fedwright.server.progress import Tracker
from fedwright.server.session import Session
from fedwright.server.workflows.conclude import conclude
from fedwright.server.workflows.delivery import deliver
from fedwright.server.workflows.promotion import promote
from fedwright.server.workflows.start import begin
from fedwright.server.workflows.trials import GroupRunner
from fedwright.storage import Reason, Storage, open_storage

_OUTAGE_SECONDS, _WAKING_SECONDS = 300, 20

log = logging.getLogger(__name__)


def server_app(launch: ServerLaunch, tracker: Tracker) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        storage = open_storage(launch.results, launch.credentials)
        _probe(storage, launch, tracker)
        checkpoints = Checkpoints(storage)
        try:
            outcome = _finished(storage) or _train(launch, grid, storage, checkpoints, tracker)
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


def _registry(launch: ServerLaunch, tracker: Tracker) -> Registry | None:
    if not (launch.spec.promotion and launch.spec.promotion.registry):
        return None
    try:
        storage = open_storage(resolved(launch.spec.promotion.registry, launch.base), launch.credentials)
        _probe(storage, launch, tracker, swaps=True)
    except InputError as error:
        raise InputError(f"spec.promotion.registry: {error}", reason=error.reason) from error
    return Registry(storage)


def _probe(storage: Storage, launch: ServerLaunch, tracker: Tracker, *, swaps: bool = False) -> None:
    """A refusal fails at once. An outage is waited out, since this server may be resuming in the middle of one."""
    patience = min(_OUTAGE_SECONDS, launch.spec.deadlines.join_seconds)
    started, last_outage = time.monotonic(), float("-inf")
    while True:
        try:
            storage.probe(swaps=swaps)
            return tracker.update(warnings=[])
        except FedwrightError as error:
            now = time.monotonic()
            if error.reason == Reason.UNREACHABLE:
                last_outage = now
            # A store that is starting may not know its keys and buckets yet.
            if now - started > patience or now - last_outage > _WAKING_SECONDS:
                raise
            tracker.update(warnings=[f"The server {error}. It tries again for {patience} s."])
            time.sleep(0.5)


def _train(
    launch: ServerLaunch, grid: Grid, storage: Storage, checkpoints: Checkpoints, tracker: Tracker
) -> Result | Verdict:
    resuming, registry = checkpoints.exist(), _registry(launch, tracker)
    federation, initial = Federation(grid, launch.spec), InitialModels(launch, storage, resuming=resuming)
    federation.on_failed = lambda codes: tracker.update(failed=codes)
    try:
        if not resuming:
            initial.warm_up()
            if not (registry and registry.index().current):  # before waiting for any site
                check_start(launch.spec, launch.base, launch.credentials)
        # Only a server that the sites can reach takes over, so one on a node that is cut off never does.
        federation.gather(just_one=True)
        state = checkpoints.take_over()
        if outcome := _finished(storage):  # another server finished meanwhile
            return outcome
        session = Session(launch, federation, checkpoints, initial, tracker, state)
        federation.started -= state.seconds
        if state.descriptions:
            federation.expect(Descriptions.model_validate_json(checkpoints.get(state.descriptions)).sites)
        federation.while_missing = checkpoints.confirm  # its sites may have gone to a newer server
        federation.gather()
        described = federation.descriptions
        groups = plan(launch.spec, agreed_head({site: each.head for site, each in described.items()}))
        beginning = state.beginning or begin(session, groups, registry)
        if isinstance(beginning, Verdict):
            checkpoints.confirm()
            return publish_skip(storage, beginning)
        state.beginning, groups = beginning, [group.scaled(beginning.scaling) for group in groups]
        if beginning.weights:
            initial.start_from(partial(checkpoints.get, beginning.weights), group_norm=beginning.group_norm)
        summaries = {site: each.data for site, each in described.items()}
        for warning in [*standard_warnings(launch.spec), *review(launch.spec, summaries)]:
            session.warn(warning)
        initial.runs = [run for group in groups[len(state.finished) :] for run in group.trials]
        tracker.update(runs=sum(len(group.trials) for group in groups), warnings=list(state.warnings))
        for group in groups[len(state.finished) :]:
            GroupRunner(session, group).play(sum(len(earlier.trials) for earlier in groups[: group.index]))
    finally:
        initial.close()
    result, model = conclude(session, groups)
    if registry:
        judgement = promote(session, registry, result, model)
        warnings = list(dict.fromkeys([*result.warnings, *state.warnings]))
        result = result.model_copy(update={"promotion": judgement, "warnings": warnings})
    tracker.update(phase="Storing")
    checkpoints.confirm()
    return publish(storage, result, model)


def _announce(result: Result, undelivered: list[str], tracker: Tracker) -> None:
    stored = next(run for run in result.runs if run.stored)
    validation = stored.best_validation
    value = validation.auc if stored.selected_by == "auc" else validation.loss
    tracker.update(
        phase="Succeeded",
        round=stored.rounds[-1].round,
        rounds=stored.settings["rounds"],
        best=Figure(metric=stored.selected_by, value=value or 0.0, round=stored.best_round),
        warnings=[*result.warnings, *undelivered],
        model=summarize_model(result),
        promotion=result.promotion.verdict if result.promotion else None,
        seconds_left=None,
    )
    log.info("the results are stored")
