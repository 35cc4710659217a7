"""A study's questions, and which of its answers are more than noise."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from fedwright.api.resources.promotion import METRICS
from fedwright.results import statistics
from fedwright.results.runs import Runs
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Question, Result, Verdict
from fedwright.tasks import kind_with
from fedwright.tasks.interface.comparison import AnyComparer, Unit
from fedwright.tasks.interface.scoring import Metrics

_FEWEST_FOLDS = 3

_Pairs = dict[int, tuple[Metrics, Metrics]]


@dataclass(frozen=True)
class _Asked:
    kind: Question
    subject: Method
    baseline: Method
    site: str | None


def compare(result: Result) -> list[Comparison]:
    runs, comparer = Runs(result), kind_with(result.runs[0].head).scoring.comparison
    families: dict[str, list[Comparison]] = defaultdict(list)
    for asked in _questions(runs):
        for rank, (metric, pairs) in enumerate(_usable(comparer, runs, asked)):
            family = _family(runs, asked, metric, leading=rank == 0)
            families[family].append(_comparison(comparer, runs, asked, metric, pairs, family))
    names = sorted(families, key=lambda name: name != PRIMARY)
    return [each for name in names for each in _judged(result, families[name])]


def _questions(runs: Runs) -> Iterator[_Asked]:
    for method in runs.federated:
        for site in runs.sites:
            local = Method(arm="local", model=method.model, site=site)
            yield _Asked("gain", method, local, site)
            if None in runs.places:
                yield _Asked("gain", method, local, None)
        first = runs.federated[0]
        centralized = Method(arm="centralized", model=method.model)
        for place in runs.places:
            yield _Asked("sacrifice", centralized, method, place)
            if method.strategy != first.strategy:
                yield _Asked("strategy", method, method.model_copy(update={"strategy": first.strategy}), place)
            if method.model != first.model:
                yield _Asked("model", method, method.model_copy(update={"model": first.model}), place)


def _usable(comparer: AnyComparer, runs: Runs, asked: _Asked) -> Iterator[tuple[str, _Pairs]]:
    """Each figure that is defined in enough folds, with the two models' metrics in those folds."""
    ours, theirs = runs.tested(asked.subject, asked.site), runs.tested(asked.baseline, asked.site)
    pairs = {fold: (ours[fold], theirs[fold]) for fold in sorted(ours.keys() & theirs.keys())}
    pairs = {fold: pair for fold, pair in pairs.items() if comparer.same_patients(*pair)}
    for metric in comparer.study_metrics:
        # Whether a figure is defined depends on the fold's targets alone, so this choice cannot favour either model.
        defined = {fold: pair for fold, pair in pairs.items() if all(each.figure(metric) is not None for each in pair)}
        if defined and len(defined) >= min(_FEWEST_FOLDS, len(pairs)):
            yield metric, defined


def _family(runs: Runs, asked: _Asked, metric: str, *, leading: bool) -> str:
    """Each hospital's own question is fixed by the spec and kept apart, so that trying more things cannot drown it.

    All other gains share one family, so that trying more things cannot make a false gain likelier either.
    """
    if asked.kind != "gain":
        return f"{asked.kind}/{metric}/{'sites' if asked.site else 'pooled'}"
    return PRIMARY if leading and asked.site and asked.subject == runs.federated[0] else "gain"


def _comparison(
    comparer: AnyComparer, runs: Runs, asked: _Asked, metric: str, pairs: _Pairs, family: str
) -> Comparison:
    crossed = runs.result.resampling == "folds" and runs.folds > 1
    overlap = 1 / (runs.folds - 1) if crossed else _test_to_training(runs.result, asked.site)

    def figures(unit: Unit) -> list[list[float]]:
        return [[comparer.study_figure(each, metric, unit) for each in pair] for pair in pairs.values()]

    by_folds = crossed and statistics.varies([ours - theirs for ours, theirs in figures("image")])
    unit: Unit = "image" if by_folds else "patient"
    values = figures(unit)
    differences = [ours - theirs for ours, theirs in values]
    noise = [comparer.patient_noise(*pair, metric) for pair in pairs.values()]
    least, most = METRICS[metric].bounds
    widest = math.inf if least is None or most is None else most - least
    share = 1 / len(pairs) + overlap if crossed else 1.0
    return Comparison(
        kind=asked.kind,
        subject=asked.subject,
        baseline=asked.baseline,
        site=asked.site,
        metric=metric,
        unit=unit,
        folds=list(pairs),
        differences=differences,
        subject_mean=fmean(ours for ours, _ in values),
        baseline_mean=fmean(theirs for _, theirs in values),
        difference=fmean(differences),
        shapiro_wilk=statistics.shapiro_wilk(differences),
        paired_t=statistics.paired_t(differences, 0, widest),
        nadeau_bengio=statistics.paired_t(differences, overlap, widest),
        patient_test=None if by_folds else statistics.patient_test(differences, noise, share, widest),
        family=family,
    )


def _test_to_training(result: Result, site: str | None) -> float:
    summaries = [summary for name, summary in result.data.items() if site in (name, None)]
    return sum(each.size("test") for each in summaries) / max(1, sum(each.size("train") for each in summaries))


def _weight(result: Result, comparison: Comparison) -> float:
    """Small hospitals have the most to gain and the noisiest tests, so they get more of the primary family's level."""
    if comparison.family != PRIMARY or comparison.site is None:
        return 1.0
    return 1 / math.sqrt(max(1, result.data[comparison.site].patients))


def _judged(result: Result, family: list[Comparison]) -> Iterator[Comparison]:
    p_values = [each.deciding.p if each.deciding else 1.0 for each in family]
    adjusted = statistics.holm(p_values, [_weight(result, each) for each in family])
    for comparison, p in zip(family, adjusted, strict=True):
        verdict: Verdict = "noise" if p >= LEVEL else "higher" if comparison.difference > 0 else "lower"
        yield comparison.model_copy(update={"p_holm": p if comparison.deciding else None, "verdict": verdict})
