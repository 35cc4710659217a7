"""The gate's rule: the new model works, meets the floors, and is no worse than the current one at any site."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fedwright.api.messages.protocol import Leakage
from fedwright.api.resources.promotion import METRICS, Promotion, Verdict
from fedwright.common.text import sentences
from fedwright.results.lineage import GateFigures, SiteTest, Version
from fedwright.tasks import Kind
from fedwright.tasks.interface.scoring import Assessment, Metrics, Scores, Tally

_ROUNDING = 1e-9
_MOST_REASONS = 6
_LEAKS = {
    "all": "site {} has no test patient that earlier models did not train on; give it new ones",
    "unknown": "site {} has lost its record of the patients that earlier models trained on; restore its state "
    "volume, or train once with warmStart: false and no startFrom, and promote that model by hand",
}


@dataclass(frozen=True)
class Tested:
    """What a site sent of the new model and of the current one."""

    new: Tally | None = None
    old: Tally | None = None
    leakage: Leakage = "none"


@dataclass(frozen=True)
class Decision:
    sites: dict[str, SiteTest]
    reasons: list[str]
    notes: list[str]
    conclusive: bool
    works: bool
    """Whether nothing speaks against the model but floors and the current one's figures."""


class Gate:
    def __init__(self, rule: Promotion, kind: Kind, outputs: Sequence[str]) -> None:
        self._rule, self._kind, self._outputs, self._comparer = rule, kind, outputs, kind.scoring.comparison

    def decide(self, tested: Mapping[str, Tested], current: Version | None) -> Decision:
        """`tested` has every site of the spec. `current` is None if there is no model to compare with."""
        new = {site: each.new for site, each in tested.items() if each.new}
        scores, assessment = self._assess(new)
        earlier, before = self._assess({site: each.old for site, each in tested.items() if each.old})
        sites, notes, conclusive = {}, list[str](), True
        pooled = [*self._pooled(assessment, [*new.values()], compared=current is not None)] if new else []
        causes, comparisons = list[str](), list[str]()
        if current and (gone := sorted(current.sites.keys() - tested.keys())):
            notes.append(f"the spec no longer has site {' or site '.join(gone)}, so nothing was compared there")
        for site, each in sorted(tested.items()):
            test = self._site_test(each, scores.sites.get(site), earlier.sites.get(site))
            then = current.sites.get(site) if current else None
            doubts, shortfalls = list[str](), list[str]()
            if each.new is None or (current and each.old is None):
                doubts.append(f"site {site} did not test {'the current model' if each.new else 'it'}")
                conclusive = False
            else:
                if each.leakage == "all" or (each.leakage == "unknown" and (current or self._rule.floors.stated)):
                    doubts.append(_LEAKS[each.leakage].format(site))
                    conclusive &= each.leakage != "unknown"
                if fault := assessment.site_faults.get(site):
                    (notes if then and self._comparer.fault_was_accepted(each.new, then) else doubts).append(fault)
                elif sign := self._comparer.broken_targets(test, then, current_fails=site in before.site_faults):
                    doubts.append(f"at site {site}, {sign}")
                shortfalls += self._missed_floors(site, test, notes)
                if current:
                    shortfalls += self._worse(site, test, each.new.size, notes)
            sites[site] = test.model_copy(update={"passed": not (doubts or shortfalls)})
            causes += doubts
            comparisons += shortfalls
        works = not (causes or pooled)
        if assessment.outcome == "unknown" and works:
            notes.insert(0, "no counts show whether it works, so it was judged by its loss alone")
        return Decision(sites, [*causes, *pooled, *comparisons], notes, conclusive, works)

    def _assess(self, tallies: Mapping[str, Tally]) -> tuple[Scores, Assessment]:
        scores = self._kind.scoring.score(tallies) if tallies else Scores(pooled=None, sites={})
        return scores, self._kind.scoring.assess(scores, self._outputs)

    def _site_test(self, tested: Tested, new: Metrics | None, old: Metrics | None) -> SiteTest:
        if tested.new is None:
            return SiteTest()
        unknown: GateFigures = {metric.name: None for metric in self._kind.spec.metrics}
        candidate, current = (
            self._comparer.gate_figures(each, self._outputs) if each else unknown for each in (new, old)
        )
        return SiteTest(
            patients=self._comparer.patients(new) if new else None,
            candidate=candidate,
            current=current if tested.old else None,
            candidate_loss=tested.new.loss,
            current_loss=tested.old.loss if tested.old else None,
            withheld=tested.new.withheld_images > 0,
            leakage=tested.leakage,
        )

    def _pooled(self, assessment: Assessment, tallies: list[Tally], *, compared: bool) -> Iterator[str]:
        yield from assessment.pooled_faults
        if assessment.outcome != "unknown":
            return
        withheld = [each for each in tallies if each.withheld_images]
        if not withheld:
            yield f"it is not shown to beat chance, since {assessment.evidence}"
        elif not (compared or (beats := self._comparer.loss_beats_chance(withheld))):
            loss = "its loss cannot tell" if beats is None else "its loss is too high"
            yield f"it is not shown to beat chance: too many counts are withheld (data.minCount), and {loss}"

    def _missed_floors(self, site: str, test: SiteTest, notes: list[str]) -> Iterator[str]:
        figures, floors = test.candidate or {}, self._rule.floors.stated
        for name, floor in floors.items():
            if (value := figures.get(name)) is not None and _worse_by(name, value, floor) > _ROUNDING:
                side = "below the floor" if METRICS[name].higher_is_better else "above the limit"
                yield f"at site {site}, {_title(name)} is {_apart(value, floor)[0]}, {side} of {floor:g}"
        if blind := " and ".join(_title(name) for name in floors if figures.get(name) is None):
            why = "withholds counts and is judged by its loss" if test.withheld else self._comparer.site_lacks
            notes.append(f"site {site} {why}, so the floor for {blind} was not checked there")

    def _worse(self, site: str, test: SiteTest, images: int, notes: list[str]) -> Iterator[str]:
        rule, new, old = self._rule, test.candidate or {}, test.current or {}
        pairs = {name: (a, b) for name, a in new.items() if a is not None and (b := old.get(name)) is not None}
        compared = [metric for metric in dict.fromkeys(rule.metrics) if metric in pairs]
        compared = compared or [metric for metric in self._kind.spec.gate_metrics if metric in pairs][:1]
        worse = {
            _title(name): (a, b, rule.margin_for(metric))
            for metric in compared
            for name, (a, b) in pairs.items()
            if name.partition("/")[0] == metric
            and _worse_by(metric, a, b) > rule.margin * (abs(b) if METRICS[metric].has_unit else 1) + _ROUNDING
        }
        if test.withheld and test.candidate_loss is not None and test.current_loss is not None:
            notes.append(f"site {site} withholds counts, so its test loss was compared{' too' if compared else ''}")
            allowed = self._comparer.loss_may_rise(test.candidate_loss, test.current_loss, images, rule.margin)
            if test.candidate_loss - test.current_loss > allowed:
                worse["the loss"] = (test.candidate_loss, test.current_loss, rule.margin_for(rule.metrics[0]))
        elif blind := " and ".join(_title(name) for name in dict.fromkeys(rule.metrics) if name not in compared):
            notes.append(f"at site {site}, {blind} could not be compared, since {self._comparer.undefined_since}")
        if worse:
            said = [
                "{} is {} against the current model's {}".format(name, *_apart(a, b))
                for name, (a, b, _) in worse.items()
            ]
            margins = dict.fromkeys(margin for _, _, margin in worse.values())
            yield f"at site {site}, {' and '.join(said)} (margin {' and '.join(margins)})"


def verdict(version: Version, registry: str) -> Verdict:
    """The decision in words."""
    if version.outcome == "HeldBack":
        stays = f"version {version.current} stays current" if version.current else "there is no current model"
        command = shlex.join(["fedwright", "promote", registry, str(version.number)])
        message = (
            f"Version {version.number} is held back, and {stays}. {grounds(version)} To use it all the same: {command}"
        )
    else:
        against = version.judged_against
        why = f"no site is worse than with version {against} beyond the margin" if against else "it is the first"
        message = f"Version {version.number} is now the current model: {why}. {grounds(version)}".rstrip()
    return Verdict(outcome=version.outcome, message=message, version=version.number, current=version.current)


def grounds(version: Version) -> str:
    return sentences([*version.reasons, *version.notes], _MOST_REASONS)


def _worse_by(metric: str, value: float, other: float) -> float:
    return other - value if METRICS[metric].higher_is_better else value - other


def _title(name: str) -> str:
    metric, _, output = name.partition("/")
    return f"{METRICS[metric].title} for {output}" if output else METRICS[metric].title


def _apart(one: float, other: float) -> tuple[str, str]:
    """With as many digits as it takes to tell them apart."""
    digits = next((digits for digits in range(3, 10) if round(one, digits) != round(other, digits)), 10)
    return f"{one:.{digits}f}", f"{other:.{digits}f}"
