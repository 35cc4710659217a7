"""The gate's rule: the new model works, meets the floors, and is no worse than the current one at any site."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from fedwright.api.messages.protocol import Leakage
from fedwright.api.resources.promotion import METRIC_NAMES, GateMetric, Promotion
from fedwright.results.lineage import GateFigures, SiteTest, Version
from fedwright.tasks.classification.assessment import Assessment, assess
from fedwright.tasks.classification.counts import Evaluation
from fedwright.tasks.classification.metrics import Metrics, Scores, score
from fedwright.tasks.classification.roc import judged_classes

_ROUNDING = 1e-9
_WAS_RIGHT, _NOW_WRONG = 0.75, 0.25
_LEAKS = {
    "all": "site {} has no test patient that earlier models did not train on; give it new ones",
    "unknown": "site {} has lost its record of the patients that earlier models trained on; restore its state "
    "volume, or train once with warmStart: false and no startFrom, and promote that model by hand",
}


@dataclass(frozen=True)
class Tested:
    """What a site sent of the new model and of the current one."""

    new: Evaluation | None = None
    old: Evaluation | None = None
    leakage: Leakage = "none"


@dataclass(frozen=True)
class Decision:
    sites: dict[str, SiteTest]
    reasons: list[str]
    notes: list[str]
    conclusive: bool
    works: bool
    """Whether nothing speaks against the model but floors and the current one's figures."""


def decide(rule: Promotion, classes: Sequence[str], tested: Mapping[str, Tested], current: Version | None) -> Decision:
    """`tested` has every site of the spec. `current` is None if there is no model to compare with."""
    new = {site: each.new for site, each in tested.items() if each.new}
    old = {site: each.old for site, each in tested.items() if each.old}
    scores, earlier = _scores(new), _scores(old)
    assessment, inverted_before = assess(scores, classes), assess(earlier, classes).site_faults
    sites, notes, conclusive = {}, list[str](), True
    pooled = [*_pooled(assessment, [*new.values()], compared=current is not None)] if new else []
    causes, comparisons = list[str](), list[str]()
    if current and (gone := sorted(current.sites.keys() - tested.keys())):
        notes.append(f"the spec no longer has site {' or site '.join(gone)}, so nothing was compared there")
    for site, each in sorted(tested.items()):
        test = _site_test(each, scores.sites.get(site), earlier.sites.get(site))
        then = current.sites.get(site) if current else None
        doubts, shortfalls = list[str](), list[str]()
        if each.new is None or (current and each.old is None):
            doubts.append(f"site {site} did not test {'the current model' if each.new else 'it'}")
            conclusive = False
        else:
            if each.leakage == "all" or (each.leakage == "unknown" and (current or rule.floors.stated)):
                doubts.append(_LEAKS[each.leakage].format(site))
                conclusive &= each.leakage != "unknown"
            if fault := assessment.site_faults.get(site):
                (notes if _accepted_before(each.new, then) else doubts).append(fault)
            elif current:
                doubts += _swapped(site, test, then, inverted=site in inverted_before)
            shortfalls += _below(site, test, rule.floors.stated, notes)
            if current:
                shortfalls += _worse(site, test, each.new.size, rule, notes)
        sites[site] = test.model_copy(update={"passed": not (doubts or shortfalls)})
        causes += doubts
        comparisons += shortfalls
    works = not (causes or pooled)
    if assessment.outcome == "unknown" and works:
        notes.insert(0, "no counts show whether it works, so it was judged by its loss alone")
    return Decision(sites, [*causes, *pooled, *comparisons], notes, conclusive, works)


def _scores(evaluations: Mapping[str, Evaluation]) -> Scores:
    return score(evaluations) if evaluations else Scores(pooled=None, sites={})


def _site_test(tested: Tested, new: Metrics | None, old: Metrics | None) -> SiteTest:
    if tested.new is None:
        return SiteTest()
    return SiteTest(
        patients=tested.new.patients.total or None,
        candidate=_figures(new),
        current=_figures(old) if tested.old else None,
        candidate_loss=tested.new.loss,
        current_loss=tested.old.loss if tested.old else None,
        withheld=tested.new.withheld_images > 0,
        leakage=tested.leakage,
    )


def _figures(metrics: Metrics | None) -> GateFigures:
    """Over the classes that the site has."""
    if metrics is None:
        return dict.fromkeys(METRIC_NAMES)
    judged = [metrics.classes[index] for index in judged_classes(len(metrics.classes))]
    aucs = [each.auc for each in judged if each.auc is not None]
    return {
        "auc": fmean(aucs) if aucs else None,
        "accuracy": metrics.accuracy,
        "balancedAccuracy": metrics.balanced_accuracy,
        "sensitivity": min((each.sensitivity for each in judged if each.sensitivity is not None), default=None),
        "specificity": min((each.specificity for each in judged if each.specificity is not None), default=None),
    }


def _pooled(assessment: Assessment, evaluations: list[Evaluation], *, compared: bool) -> Iterator[str]:
    yield from assessment.pooled_faults
    if assessment.outcome != "unknown":
        return
    withheld = [each for each in evaluations if each.withheld_images]
    if not withheld:
        yield f"it is not shown to beat chance, since {assessment.evidence}"
    elif not (compared or _beats_one_answer(withheld)):
        yield "it is not shown to beat chance: too many counts are withheld (data.minCount), and its loss is too high"


def _beats_one_answer(evaluations: list[Evaluation]) -> bool:
    """Whether the loss is below that of any model that answers all alike, even if just one image has another class."""
    if any(each.angle_error is not None for each in evaluations):  # its loss is no cross-entropy
        return False
    least = sum(n * math.log(n) - (n - 1) * math.log(n - 1) for each in evaluations if (n := each.size) > 1)
    return sum(each.loss * each.size for each in evaluations) < least


def _accepted_before(new: Evaluation, then: SiteTest | None) -> bool:
    """One hard patient can keep a tiny site's loss high, which must not hold back every version."""
    return not new.has_counts and then is not None and (then.candidate_loss or 0) > new.guessing_loss


def _swapped(site: str, test: SiteTest, then: SiteTest | None, *, inverted: bool) -> Iterator[str]:
    """A model that learnt swapped labels beats the current one on test labels that are swapped too."""
    was, now = ((then and then.candidate) or {}).get("auc"), (test.current or {}).get("auc")
    if was is not None and now is not None and was >= _WAS_RIGHT and now <= _NOW_WRONG:
        sign = f"the current model's AUC has turned from {was:.3f} to {now:.3f}"
    elif inverted and test.patients and (was is None or was >= _WAS_RIGHT):
        sign = "the current model is worse than guessing"
    else:
        return
    yield f"at site {site}, {sign}, as if the test labels were swapped; check this site's labels"


def _below(site: str, test: SiteTest, floors: dict[GateMetric, float], notes: list[str]) -> Iterator[str]:
    figures = test.candidate or {}
    for metric, floor in floors.items():
        if (value := figures.get(metric)) is not None and value < floor - _ROUNDING:
            yield f"at site {site}, {METRIC_NAMES[metric]} is {_apart(value, floor)[0]}, below the floor of {floor:g}"
    if blind := " and ".join(METRIC_NAMES[metric] for metric in floors if figures.get(metric) is None):
        why = "withholds counts and is judged by its loss" if test.withheld else "lacks a class"
        notes.append(f"site {site} {why}, so the floor for {blind} was not checked there")


def _worse(site: str, test: SiteTest, images: int, rule: Promotion, notes: list[str]) -> Iterator[str]:
    new, old = test.candidate or {}, test.current or {}
    defined = {m: (a, b) for m in METRIC_NAMES if (a := new.get(m)) is not None and (b := old.get(m)) is not None}
    pairs = {metric: defined[metric] for metric in rule.metrics if metric in defined}
    if defined and not pairs:
        pairs = {"balancedAccuracy": defined["balancedAccuracy"]}
    falls = {METRIC_NAMES[m]: (a, b) for m, (a, b) in pairs.items() if b - a > rule.margin + _ROUNDING}
    if test.withheld and test.candidate_loss is not None and test.current_loss is not None:
        notes.append(f"site {site} withholds counts, so its test loss was compared{' too' if pairs else ''}")
        # A loss is mostly the sum of a few mistakes, so its variance is about as large as itself.
        noise = math.sqrt(abs(test.candidate_loss + test.current_loss) / images)
        if test.candidate_loss - test.current_loss > rule.margin + noise:
            falls["the loss"] = (test.candidate_loss, test.current_loss)
    elif blind := " and ".join(METRIC_NAMES[metric] for metric in dict.fromkeys(rule.metrics) if metric not in pairs):
        notes.append(f"at site {site}, {blind} could not be compared, since a class has no test patient")
    if falls:
        said = ("{} is {} against the current model's {}".format(name, *_apart(*pair)) for name, pair in falls.items())
        yield f"at site {site}, {' and '.join(said)} (margin {rule.margin:g})"


def _apart(one: float, other: float) -> tuple[str, str]:
    """With as many digits as it takes to tell them apart."""
    digits = next((digits for digits in range(3, 10) if round(one, digits) != round(other, digits)), 10)
    return f"{one:.{digits}f}", f"{other:.{digits}f}"
