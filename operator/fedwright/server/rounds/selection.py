"""Choosing between rounds, trials and a study's models, on validation data only.

A few dozen patients rank close models almost at random. So each choice has a default, which gives way only to a model
that `beats` it.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from fedwright.api.messages.progress import Figure
from fedwright.api.planning.plan import TrialGroup
from fedwright.results.intervals import Z
from fedwright.results.schema import RunResult
from fedwright.server.checkpoints.state import Best, Track
from fedwright.tasks import KINDS
from fedwright.tasks.interface.scoring import Tally, Validation, scoring_of

_FAR_WORSE_TIMES, _FAR_WORSE_BY = 2, 0.1
_LOSS_PROGRESS = 0.01
"""The share by which the loss must fall to hold off early stopping, where another figure is what counts."""


class Standing(NamedTuple):
    """What a model is chosen by."""

    merit: float
    """The figure that decides, negated if lower is better."""
    loss: float
    standard_error: Callable[[float], float]
    """Of any merit, on this model's patients."""


def usable_metric(wanted: str, *candidates: Validation) -> str:
    """Loss stands in where any site's figure is undefined."""
    defined = all(each.figure(wanted) is not None and None not in each.sites.values() for each in candidates)
    return wanted if defined else "loss"


def shown(validation: Validation, metric: str, round: int) -> Figure:
    """For status and progress. Loss stands in where the figure is undefined."""
    if (value := validation.figure(metric)) is None:
        return Figure(metric="loss", value=validation.loss, round=round)
    return Figure(metric=metric, value=value, round=round)


def beats(one: Standing, other: Standing) -> bool:
    """Whether `one` leads by more than noise without a far worse loss, or else `other` has the far worse loss."""
    if _far_worse(one, other):
        return False
    return _leads(one, other) or (_far_worse(other, one) and not _leads(other, one))


def judge_round(track: Track, latest: Best, wanted: str) -> None:
    """Keep the latest round, unless the leading one beats it. `track.rounds` holds the rounds before it."""
    leader = track.leader or track.best
    standings = _on_common_sites(latest.evaluations, leader.evaluations, wanted) if leader else None
    if leader is None or standings is None:
        track.best, track.leader, track.improved = latest, latest, latest.round
        return
    new, old = standings
    better = new.merit > old.merit
    least = min(each.validation.loss for each in track.rounds)
    if better or new.loss < least - _LOSS_PROGRESS * abs(least):
        track.improved = latest.round
    ahead = (new.merit, -new.loss) > (old.merit, -old.loss)
    track.best = leader if beats(old, new) else latest
    track.leader = latest if (ahead and not _far_worse(new, old)) or _far_worse(old, new) else leader


def prefers_trial(new: dict[str, Tally], old: dict[str, Tally], wanted: str) -> bool:
    """Where neither trial beats the other, the lower loss decides, which varies less by chance than other figures."""
    if (standings := _on_common_sites(new, old, wanted)) is None:
        return True
    mine, theirs = standings
    return beats(mine, theirs) or (mine.loss < theirs.loss and not beats(theirs, mine))


def stored_group(groups: list[TrialGroup], results: list[list[RunResult]], complete: list[bool]) -> TrialGroup:
    """The first fold of a study's first federated model and strategy, unless a later one beats it over all folds.

    A personalised strategy's validation figure is of the sites' own models, not of the global one that is stored, so
    it contends only when there is no other kind. One whose global model cannot predict comes last.
    """
    everyone: dict[tuple[str, str | None], tuple[TrialGroup, list[Validation]]] = {}
    for group, runs in zip(groups, results, strict=True):
        if group.first.arm == "federated":
            everyone.setdefault((group.model, group.strategy), (group, []))[1].append(runs[0].best_validation)
    kinds = {key: (complete[group.index], not results[group.index][0].personal) for key, (group, _) in everyone.items()}
    contenders = [contender for key, contender in everyone.items() if kinds[key] == max(kinds.values())]
    first = groups[0].first
    metric = usable_metric(first.selection, *(each for _, validations in contenders for each in validations))
    standings = [standing(validations, metric, same_patients=not first.folds) for _, validations in contenders]
    chosen = 0
    for index, each in enumerate(standings):
        if beats(each, standings[chosen]):
            chosen = index
    return contenders[chosen][0]


def _on_common_sites(new: dict[str, Tally], old: dict[str, Tally], wanted: str) -> tuple[Standing, Standing] | None:
    if not (common := new.keys() & old.keys()):
        return None
    scoring = scoring_of(new[min(common)])
    mine, theirs = (scoring.validate({site: each[site] for site in common}) for each in (new, old))
    metric = usable_metric(wanted, mine, theirs)
    return standing([mine], metric), standing([theirs], metric)


def standing(folds: Sequence[Validation], metric: str, *, same_patients: bool = True) -> Standing:
    kind = KINDS[folds[0].kind]
    sign = 1 if any(each.name == metric and each.higher_is_better for each in kind.spec.metrics) else -1
    counted = [each.patients for each in folds if each.patients] or [[]]
    patients = counted[0] if same_patients else [sum(column) for column in zip(*counted, strict=True)]
    return Standing(
        merit=sign * fmean(each.figure(metric) or 0.0 for each in folds),
        loss=fmean(each.loss for each in folds),
        standard_error=lambda merit: kind.scoring.standard_error(metric, sign * merit, patients),
    )


def _far_worse(one: Standing, other: Standing) -> bool:
    return one.loss > max(_FAR_WORSE_TIMES * other.loss, other.loss + _FAR_WORSE_BY)


def _leads(one: Standing, other: Standing) -> bool:
    """By more than noise. Two models' errors on the same patients are taken to be half correlated, which leaves their
    difference with the standard error of either figure."""
    return one.merit - other.merit > Z * one.standard_error((one.merit + other.merit) / 2)
