"""Choosing between rounds, trials and a study's models, on validation data only.

A few dozen patients rank close models almost at random. So each choice has a default, which gives way only to a model
that `beats` it.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from fedwright.api.planning.plan import TrialGroup
from fedwright.api.resources.training import Selection
from fedwright.results.intervals import Z
from fedwright.results.schema import RunResult, Validation
from fedwright.results.validation import summarize
from fedwright.server.checkpoints.state import Best, Track
from fedwright.tasks.classification.counts import Evaluation
from fedwright.tasks.classification.roc import judged_classes

_FAR_WORSE_TIMES, _FAR_WORSE_BY = 2, 0.1
_FEWEST_PATIENTS = 16
"""Stands in where the sites withhold their counts."""
_LOSS_PROGRESS = 0.01
"""The share by which the loss must fall to hold off early stopping, where the AUC is what counts."""


class Standing(NamedTuple):
    """What a model is chosen by."""

    auc: float | None
    """None where the loss decides."""
    loss: float
    patients: list[int]
    """Of each class."""


def usable_metric(wanted: Selection, *candidates: Validation) -> Selection:
    """Loss stands in where any site's AUC is undefined."""
    defined = all(each.auc is not None and None not in each.sites.values() for each in candidates)
    return wanted if defined else "loss"


def beats(one: Standing, other: Standing) -> bool:
    """Whether `one` leads by more than noise without a far worse loss, or else `other` has the far worse loss."""
    if _far_worse(one, other):
        return False
    return _leads(one, other) or (_far_worse(other, one) and not _leads(other, one))


def judge_round(track: Track, latest: Best, wanted: Selection) -> None:
    """Keep the latest round, unless the leading one beats it. `track.rounds` holds the rounds before it."""
    leader = track.leader or track.best
    standings = _on_common_sites(latest.evaluations, leader.evaluations, wanted) if leader else None
    if leader is None or standings is None:
        track.best, track.leader, track.improved = latest, latest, latest.round
        return
    new, old = standings
    better = _figure(new) > _figure(old)
    least = min(each.validation.loss for each in track.rounds)
    if better or new.loss < least - _LOSS_PROGRESS * abs(least):
        track.improved = latest.round
    ahead = (_figure(new), -new.loss) > (_figure(old), -old.loss)
    track.best = leader if beats(old, new) else latest
    track.leader = latest if (ahead and not _far_worse(new, old)) or _far_worse(old, new) else leader


def prefers_trial(new: dict[str, Evaluation], old: dict[str, Evaluation], wanted: Selection) -> bool:
    """Where neither trial beats the other, the lower loss decides, which varies less by chance than an AUC."""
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
    standings = [_over_folds(validations, metric, same_patients=not first.folds) for _, validations in contenders]
    chosen = 0
    for index, standing in enumerate(standings):
        if beats(standing, standings[chosen]):
            chosen = index
    return contenders[chosen][0]


def _on_common_sites(
    new: dict[str, Evaluation], old: dict[str, Evaluation], wanted: Selection
) -> tuple[Standing, Standing] | None:
    if not (common := new.keys() & old.keys()):
        return None
    mine, theirs = (summarize({site: each[site] for site in common}) for each in (new, old))
    metric = usable_metric(wanted, mine, theirs)
    return _over_folds([mine], metric), _over_folds([theirs], metric)


def _over_folds(validations: Sequence[Validation], metric: Selection, *, same_patients: bool = True) -> Standing:
    counted = [each.patients for each in validations if each.patients] or [[0, 0]]
    return Standing(
        auc=fmean(each.auc or 0.0 for each in validations) if metric == "auc" else None,
        loss=fmean(each.loss for each in validations),
        patients=counted[0] if same_patients else [sum(column) for column in zip(*counted, strict=True)],
    )


def _figure(standing: Standing) -> float:
    return -standing.loss if standing.auc is None else standing.auc


def _far_worse(one: Standing, other: Standing) -> bool:
    return one.loss > max(_FAR_WORSE_TIMES * other.loss, other.loss + _FAR_WORSE_BY)


def _leads(one: Standing, other: Standing) -> bool:
    """By more than noise. Two models' errors on the same patients are taken to be half correlated, which leaves their
    difference with the standard error of either figure. A patient's loss is taken to vary by as much as its mean."""
    if one.auc is None or other.auc is None:
        error = abs(one.loss + other.loss) / 2 / math.sqrt(max(sum(one.patients), _FEWEST_PATIENTS))
    else:
        error = _auc_error((one.auc + other.auc) / 2, one.patients)
    return _figure(one) - _figure(other) > Z * error


def _auc_error(auc: float, patients: list[int]) -> float:
    """Hanley and McNeil's (1982), with both groups' sizes averaged so that it stays sound when they differ."""

    def variance(positives: int) -> float:
        ill, well = max(positives, 1), max(sum(patients) - positives, 1)
        spread = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return auc * (1 - auc) * (1 + ((ill + well) / 2 - 1) * spread) / (ill * well)

    return math.sqrt(fmean(variance(patients[index]) for index in judged_classes(len(patients))))
