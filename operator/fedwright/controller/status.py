"""The next status, and the events that announce it. Pure functions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from fedwright.api.experiment import ExperimentSpec
from fedwright.api.progress import Failure, Progress
from fedwright.api.status import Best, Columns, Condition, ExperimentStatus, Phase, Reason, SiteStatus
from fedwright.controller.config import Config
from fedwright.controller.diagnose import Problem, site_failure
from fedwright.controller.objects import Owner
from fedwright.controller.observe import SiteView
from fedwright.controller.site_manifests import state_claim_name
from fedwright.errors import SiteCode

_MESSAGES: dict[Phase, str] = {
    "Pending": "The server is starting.",
    "Waiting": "The sites are reading their images and joining.",
    "Training": "The sites are training.",
    "Testing": "The sites are testing the chosen model.",
    "Storing": "The server is storing the results.",
}


@dataclass(frozen=True)
class Observation:
    problem: Problem | None = None
    """One that belongs to the server or the experiment as a whole."""
    sites: Sequence[SiteView] = ()
    progress: Progress | None = None


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    is_warning: bool = False


def timestamp(now: datetime) -> str:
    return now.strftime("%Y-%m-%dT%H:%M:%SZ")


def pin(status: ExperimentStatus, owner: Owner, spec: ExperimentSpec, config: Config) -> ExperimentStatus:
    """Record what the chart's values decide, so that a later `helm upgrade` cannot change it.

    The default Secret is kept from the first sight, as the one that admission checked. The image follows the chart
    until the experiment starts, so that a wrong registry can be corrected.
    """
    url = spec.storage.url if spec.storage else config.storage.url
    default = status.storage_secret if status.results else config.storage.secret_name or None
    update = {
        "results": status.results or (f"{url.rstrip('/')}/{owner.name}-{owner.uid}" if url else None),
        "storage_secret": (spec.storage and spec.storage.secret_name) or default,
        "image": status.image if status.start_time else config.runtime.image,
    }
    return status.model_copy(update=update)


def invalid(message: str, *, final: bool) -> Observation:
    return Observation(Problem(Reason.INVALID_SPEC.value, message, final))


def with_progress(seen: Observation, progress: Progress | None, spec: ExperimentSpec, uid: str) -> Observation:
    """Add what the server says, which outranks what the pods suggest."""
    if progress is None:
        return seen
    failure = _failure(progress.failure, spec, uid) if progress.failure else None

    def update(site: SiteView) -> SiteView:
        if progress.phase == "Succeeded":
            return replace(site, state="Finished", problem=None)
        if progress.failure and progress.failure.site == site.name:
            return replace(site, state="Failed", problem=failure)
        if site.state == "Starting" and site.name in progress.connected:
            return replace(site, state="Connected", problem=None)
        return site

    return Observation(failure or seen.problem, [*map(update, seen.sites)], progress)


def _failure(failure: Failure, spec: ExperimentSpec, uid: str) -> Problem:
    site = next((site for site in spec.sites if site.name == failure.site), None)
    if site and failure.reason in [*SiteCode]:
        return site_failure(site.name, SiteCode(failure.reason), uid, state_claim_name(site), final=True)
    return Problem(failure.reason, failure.message, final=True)


def next_status(old: ExperimentStatus, seen: Observation, generation: int, now: datetime) -> ExperimentStatus:
    progress = seen.progress
    problems = [problem for problem in (seen.problem, *(site.problem for site in seen.sites)) if problem]
    phase = progress.phase if progress else old.phase
    problem = min(problems, key=lambda each: not each.final) if problems and phase != "Succeeded" else None
    if problem and problem.final:
        phase = "Failed"
    message = problem.message if problem else None
    if problem and not problem.final and len(problems) > 1:
        message = f"{message} ({len(problems) - 1} more in status.sites)"
    update: dict[str, object] = {
        "phase": phase,
        "reason": problem and problem.reason,
        "message": message,
        "observed_generation": generation,
        "sites": [_site(site, phase) for site in seen.sites] or old.sites,
    }
    if progress:
        update["start_time"] = old.start_time or timestamp(now)
    if progress and progress.rounds:  # a server that has just restarted knows nothing yet
        best = Best(**progress.best.model_dump()) if progress.best else None
        update |= {"round": progress.round, "rounds": progress.rounds, "best": best, "warnings": progress.warnings}
    new = old.model_copy(update=update)
    return new.model_copy(
        update={
            "columns": _columns(new),
            "conditions": [*_conditions(old, new, now)],
            "completion_time": timestamp(now) if new.is_final else None,
        }
    )


def _site(site: SiteView, phase: Phase) -> SiteStatus:
    if phase == "Failed" and site.state != "Failed":
        return SiteStatus(name=site.name, state="Stopped", node=site.node)
    reason, message = (site.problem.reason, site.problem.message) if site.problem else (None, None)
    return SiteStatus(name=site.name, state=site.state, node=site.node, reason=reason, message=message)


def _joined(status: ExperimentStatus) -> int:
    return sum(site.state in ("Connected", "Finished") for site in status.sites)


def _columns(status: ExperimentStatus) -> Columns:
    return Columns(
        round=f"{status.round}/{status.rounds}" if status.rounds else None,
        sites=f"{_joined(status)}/{len(status.sites)}" if status.sites else None,
        best=f"{status.best.metric} {status.best.value:.3f}" if status.best else None,
    )


def _summary(status: ExperimentStatus) -> str:
    return _MESSAGES.get(status.phase, f"The results are in {status.results}")


def _conditions(old: ExperimentStatus, new: ExperimentStatus, now: datetime) -> Iterator[Condition]:
    has_everyone = 0 < _joined(new) == len(new.sites)
    truths = {
        "Running": has_everyone and not new.is_final and not new.reason,
        "Succeeded": new.phase == "Succeeded",
        "Failed": new.phase == "Failed",
    }
    for kind, holds in truths.items():
        since = (each.last_transition_time for each in old.conditions if (each.type, each.status) == (kind, str(holds)))
        explains = holds or kind == "Running"
        yield Condition(
            type=kind,
            status="True" if holds else "False",
            reason=(explains and new.reason) or new.phase,
            message=(new.message or _summary(new)) if explains else "",
            last_transition_time=next(since, timestamp(now)),
            observed_generation=new.observed_generation,
        )


def announce(old: ExperimentStatus, new: ExperimentStatus) -> Iterator[Event]:
    """One event for each new phase, problem and warning. Rounds would drown those, so they show in status only."""
    if new.phase == "Failed":
        yield Event(new.reason or new.phase, f"The experiment failed. {new.message}", is_warning=True)
        return
    if new.phase != old.phase or not old.conditions:
        yield Event(new.phase, _summary(new))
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
