"""The next status, and the events that announce it. Pure functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fedwright import __version__
from fedwright.api.messages.progress import Failure, Progress
from fedwright.api.messages.protocol import PROTOCOL
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.request import Ground
from fedwright.api.resources.sites import Site
from fedwright.api.resources.status import Best, Columns, Condition, ExperimentStatus, Phase, Reason, SiteStatus
from fedwright.common.errors import Problem, SiteCode
from fedwright.controller.experiments.quorum import drop_failed
from fedwright.controller.runtime.conditions import next_condition
from fedwright.controller.runtime.config import Config
from fedwright.controller.runtime.events import Event
from fedwright.controller.runtime.objects import Owner, timestamp
from fedwright.controller.workloads.diagnose import site_failure
from fedwright.controller.workloads.observe import SiteView
from fedwright.controller.workloads.site_manifests import state_claim_name

_MESSAGES: dict[Phase, str] = {
    "Pending": "The server is starting.",
    "AwaitingApproval": "Nothing runs until enough hospitals have approved it and are free.",
    "Waiting": "The sites are reading their images and joining.",
    "Training": "The sites are training.",
    "Testing": "The sites are testing the chosen model.",
    "Storing": "The server is storing the results.",
    "Suspended": "It goes on from its last finished round once spec.suspend is false.",
}
_RETRY = "To retry once the cause is fixed, set spec.suspend to true and then to false."
_CORRECT = "A corrected spec starts it again by itself."
_NEED_A_NEW_SPEC = (
    Reason.INVALID_SPEC,
    SiteCode.DIVERGED,
    Ground.NEEDS_MASKING,
    Ground.NEEDS_DIFFERENTIAL,
    Ground.PAST_CAP,
)
_NOT_STARTED = ("Pending", "Blocked", "Queued", "AwaitingApproval", "Approved")


@dataclass(frozen=True)
class Observation:
    problem: Problem | None = None
    """One that belongs to the server or the experiment as a whole."""
    sites: Sequence[SiteView] = ()
    progress: Progress | None = None
    phase: Phase | None = None
    """Where the spec decides it, and no server."""
    is_stopping: bool = False
    """Whether a suspended experiment still has a pod."""
    approved: bool | None = None
    """Whether enough sites are ready, where this pass has decided that."""


def pin(status: ExperimentStatus, owner: Owner, spec: ExperimentSpec, config: Config) -> ExperimentStatus:
    """Record what the chart's values decide, so that a later `helm upgrade` cannot change it.

    The default Secret is kept from the first sight, as the one that admission checked. The image follows the chart
    until the experiment starts, so that a wrong registry can be corrected.
    """
    url = spec.storage.url if spec.storage else config.storage.url
    default = status.storage_secret if status.results else config.storage.secret_name or None
    update: dict[str, object] = {
        "results": status.results or (f"{url.rstrip('/')}/{owner.name}-{owner.training_uid}" if url else None),
        "storage_secret": (spec.storage and spec.storage.secret_name)
        or (None if spec.server.service_account_name else default),
    }
    if not status.start_time:
        update |= {"image": config.runtime.image, "release": __version__, "protocol": PROTOCOL}
    return status.model_copy(update=update)


def invalid(message: str, *, final: bool) -> Observation:
    return Observation(Problem(Reason.INVALID_SPEC.value, message, final))


def at_rest(sites: list[str], *, suspend: bool, is_stopping: bool = False) -> Observation:
    """An experiment without children: suspended, or about to start again with every site."""
    views = [SiteView(name, "Stopped" if suspend else "Pending") for name in sites]
    return Observation(sites=views, phase="Suspended" if suspend else "Pending", is_stopping=is_stopping)


def with_progress(seen: Observation, progress: Progress | None, spec: ExperimentSpec, uid: str) -> Observation:
    """Add what the server says, which outranks what the pods suggest."""
    if not (progress and progress.failure):
        seen = replace(
            seen, sites=drop_failed([_unless_refused(site, progress, spec, uid) for site in seen.sites], spec)
        )
    if progress is None:
        return seen
    failure = _failure(progress.failure, spec, uid) if progress.failure else None

    def update(site: SiteView) -> SiteView:
        if site.state == "Dropped":
            return site
        if progress.phase == "Succeeded" and spec.min_sites and site.state in _NOT_STARTED:
            return replace(site, state="Stopped")
        if progress.phase == "Succeeded":
            return replace(site, state="Finished", problem=None)
        if progress.failure and progress.failure.site == site.name:
            return replace(site, state="Failed", problem=failure)
        if site.state == "Starting" and site.name in progress.connected:
            return replace(site, state="Connected", problem=None)
        return site

    return replace(seen, problem=failure or seen.problem, sites=[*map(update, seen.sites)], progress=progress)


def _unless_refused(view: SiteView, progress: Progress | None, spec: ExperimentSpec, uid: str) -> SiteView:
    """Under a quorum, a site whose data is unusable stays connected, and would keep its GPU until the end."""
    code = progress.failed.get(view.name, "") if progress else ""
    if view.state != "Starting" or code not in [*SiteCode] or not SiteCode(code).is_bad_input:
        return view
    return replace(view, state="Failed", problem=_site_failure(spec.site(view.name), SiteCode(code), uid))


def _site_failure(site: Site, code: SiteCode, uid: str) -> Problem:
    return site_failure(site.name, code, uid, None if site.member else state_claim_name(site), final=True)


def _failure(failure: Failure, spec: ExperimentSpec, uid: str) -> Problem:
    site = next((site for site in spec.sites if site.name == failure.site), None)
    if site and failure.reason in [*SiteCode]:
        return _site_failure(site, SiteCode(failure.reason), uid)
    return Problem(failure.reason, failure.message, final=True)


def next_status(old: ExperimentStatus, seen: Observation, generation: int, now: datetime) -> ExperimentStatus:
    progress = seen.progress
    problems = [problem for problem in (seen.problem, *(site.problem for site in seen.sites)) if problem]
    phase = seen.phase or (progress.phase if progress else old.phase)
    if phase == "AwaitingApproval" and seen.approved:
        phase = "Pending"
    problem = min(problems, key=lambda each: not each.final) if problems and phase != "Succeeded" else None
    if problem and problem.final:
        phase = "Failed"
    message = problem.message if problem else None
    if problem and not problem.final and len(problems) > 1:
        message = f"{message} ({len(problems) - 1} more in status.sites)"
    is_stored = bool(progress and (progress.round or progress.run > 1)) or phase == "Succeeded"
    digest = None if is_stored else old.spec_digest
    if problem and problem.final:
        steps = [_CORRECT] if digest else []
        if problem.reason not in _NEED_A_NEW_SPEC:
            steps.append(_RETRY)
        message = " ".join([f"{problem.message.rstrip('.')}.", *steps]) if steps else message
    update: dict[str, object] = {
        "phase": phase,
        "reason": problem and problem.reason,
        "message": message,
        "observed_generation": generation,
        "spec_digest": digest,
        "sites": [_site(site, phase) for site in seen.sites] or old.sites,
    }
    if seen.approved is not None or (seen.phase and old.approved):
        update["approved"] = bool(seen.approved)
    if progress:
        update["start_time"] = old.start_time or timestamp(now)
        update |= _reported(old, progress)
    if phase not in ("Training", "Testing"):
        update["seconds_left"] = None
    if phase == "Succeeded" and progress:  # the figures are now the stored run's
        update |= {"run": progress.runs or old.runs, "title": None}
    new = old.model_copy(update=update)
    return new.model_copy(
        update={
            "columns": _columns(new),
            "conditions": [*_conditions(old, new, seen, now)],
            "completion_time": timestamp(now) if new.is_final else None,
        }
    )


def _reported(old: ExperimentStatus, progress: Progress) -> dict[str, object]:
    """A server that has just restarted knows nothing yet, and must not wipe what the last one said."""
    update: dict[str, object] = {}
    if progress.rounds or progress.warnings or not old.rounds:
        update["warnings"] = progress.warnings
    if progress.model:
        update["model"] = progress.model
    if progress.promotion:
        update["promotion"] = progress.promotion
    if progress.run:
        update |= {"run": progress.run, "runs": progress.runs, "title": progress.title}
    if progress.rounds:
        best = Best(**progress.best.model_dump()) if progress.best else None
        update |= {"round": progress.round, "rounds": progress.rounds, "best": best}
        update["seconds_left"] = progress.seconds_left
    return update


def _site(site: SiteView, phase: Phase) -> SiteStatus:
    if phase == "Failed" and site.state not in ("Failed", "Denied", "Dropped"):
        return SiteStatus(name=site.name, state="Stopped", node=site.node)
    reason, message = (site.problem.reason, site.problem.message) if site.problem else (None, None)
    return SiteStatus(name=site.name, state=site.state, node=site.node, reason=reason, message=message)


def _joined(status: ExperimentStatus) -> int:
    return sum(site.state in ("Connected", "Finished") for site in status.sites)


def _duration(seconds: int) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{seconds}s" if seconds < 120 else f"{hours}h{minutes:02}m" if hours else f"{minutes}m"


def _columns(status: ExperimentStatus) -> Columns:
    return Columns(
        run=f"{status.run}/{status.runs}" if status.runs > 1 else None,
        round=f"{status.round}/{status.rounds}" if status.rounds else None,
        sites=f"{_joined(status)}/{len(status.sites)}" if status.sites else None,
        best=f"{status.best.metric} {status.best.value:.3f}" if status.best else None,
        left=_duration(status.seconds_left) if status.seconds_left else None,
        warnings=str(len(status.warnings)) if status.warnings else None,
    )


def _summary(status: ExperimentStatus) -> str:
    if status.promotion and status.promotion.outcome == "Skipped":
        return status.promotion.message
    results = f"The results are in {status.results}"
    return _MESSAGES.get(status.phase, f"{status.model.message} {results}" if status.model else results)


def _conditions(old: ExperimentStatus, new: ExperimentStatus, seen: Observation, now: datetime) -> Iterator[Condition]:
    has_everyone = 0 < _joined(new) == len(new.sites)
    truths = {
        "Running": has_everyone and not new.is_final and not new.reason,
        "Suspended": new.phase == "Suspended" and not seen.is_stopping,
        "Succeeded": new.phase == "Succeeded",
        "Failed": new.phase == "Failed",
    }
    for kind, holds in truths.items():
        explains = holds or kind == "Running"
        reason, message = (new.reason or new.phase, new.message or _summary(new)) if explains else (new.phase, "")
        yield next_condition(old.conditions, kind, holds, reason, message, new.observed_generation, now)


def announce(old: ExperimentStatus, new: ExperimentStatus) -> Iterator[Event]:
    """One event for each new phase, problem and warning. Rounds would drown those, so they show in status only."""
    if new.phase == "Failed":
        yield Event(new.reason or new.phase, f"The experiment failed. {new.message}", is_warning=True)
        return
    if new.phase != old.phase or not old.conditions:
        yield Event(new.phase, _summary(new))
    if new.model and not old.model and new.model.outcome != "Works":
        yield Event(f"Model{new.model.outcome}", new.model.message, is_warning=True)
    if new.promotion and not old.promotion:
        yield Event(new.promotion.outcome, new.promotion.message, is_warning=new.promotion.outcome == "HeldBack")
    known = {(site.name, site.reason) for site in old.sites}
    for site in new.sites:
        if site.reason and site.message and (site.name, site.reason) not in known:
            yield Event(site.reason, site.message, is_warning=True)
    is_a_sites = any(site.message and site.message in (new.message or "") for site in new.sites)
    if new.reason and new.message and new.reason != old.reason and not is_a_sites:
        yield Event(new.reason, new.message, is_warning=True)
    for warning in new.warnings:
        if warning not in old.warnings:
            yield Event("ServerWarning", warning, is_warning=True)
