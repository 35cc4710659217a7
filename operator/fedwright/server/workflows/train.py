"""The training workflow: settle what to start from, run every group of trials, and judge the chosen model."""

from collections.abc import Callable
from functools import partial

from fedwright.api.planning.plan import POOLED, TrialGroup, plan
from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import InputError
from fedwright.data.across_sites import review, targets_of
from fedwright.promotion.registry import Registry
from fedwright.promotion.stored_models import check_start, resolved
from fedwright.results.schema import Result
from fedwright.server.session import Session
from fedwright.server.storage import open_when_reachable
from fedwright.server.workflows.conclude import conclude
from fedwright.server.workflows.promotion import promote
from fedwright.server.workflows.start import begin
from fedwright.server.workflows.trials import GroupRunner


def train(session: Session, gather: Callable[[], None]) -> tuple[Result, bytes] | Verdict:
    """Returns the result and the model, or a verdict if there is nothing new to train on.

    `gather` waits for the sites and loads `session.state`. What can fail without them comes before it.
    """
    launch, registry = session.launch, _registry(session)
    if not session.initial.resuming:
        session.initial.warm_up()
        if not (registry and registry.index().current):
            check_start(launch.spec, launch.base, launch.credentials)
    gather()
    state, heads = session.state, {site: each.head for site, each in session.federation.descriptions.items()}
    groups = plan(launch.spec, targets_of(launch.spec.task).agreed_head(heads))
    beginning = state.beginning or begin(session, groups, registry)
    if isinstance(beginning, Verdict):
        return beginning
    state.beginning, groups = beginning, [group.scaled(beginning.scaling) for group in groups]
    _play(session, groups)
    result, model = conclude(session, groups)
    if registry:
        judgement = promote(session, registry, result, model)
        warnings = list(dict.fromkeys([*result.warnings, *state.warnings]))
        result = result.model_copy(update={"promotion": judgement, "warnings": warnings})
    return result, model


def _registry(session: Session) -> Registry | None:
    launch, rule = session.launch, session.launch.spec.promotion
    if not (rule and rule.registry):
        return None
    try:
        return Registry(open_when_reachable(resolved(rule.registry, launch.base), launch, session.tracker, swaps=True))
    except InputError as error:
        raise InputError(f"spec.promotion.registry: {error}", reason=error.reason) from error


def _play(session: Session, groups: list[TrialGroup]) -> None:
    spec, state, initial, beginning = session.launch.spec, session.state, session.initial, session.beginning
    summaries = session.summaries
    for warning in [*targets_of(spec.task).spec_warnings(spec), *review(spec, summaries)]:
        session.warn(warning)
    remaining = groups[len(state.finished) :]
    initial.runs = [run for group in remaining for run in group.trials]
    initial.summaries = {site: summaries[site] for site in sorted(summaries) if site != POOLED}
    if beginning.weights:
        initial.start_from(partial(session.checkpoints.get, beginning.weights), group_norm=beginning.group_norm)
    session.tracker.update(runs=sum(len(group.trials) for group in groups), warnings=list(state.warnings))
    for group in remaining:
        GroupRunner(session, group).play(sum(len(earlier.trials) for earlier in groups[: group.index]))
