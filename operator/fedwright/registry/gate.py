"""The gate's rule. What it cannot see counts against the new model."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from fedwright.api.promotion import METRIC_NAMES, GateMetric, Promotion, Verdict
from fedwright.api.protocol import Exposure
from fedwright.results.counts import Evaluation
from fedwright.results.lineage import GateFigures, SiteTest, Version
from fedwright.results.metrics import score

_ROUNDING = 1e-9
_MOST_REASONS = 6
_WAS_RIGHT, _NOW_WRONG = 0.75, 0.25
_EXPOSED = {
    "all": "site {} has no test patient that earlier models did not train on; give it new ones",
    "unknown": "site {} has lost its record of the patients that earlier models trained on; restore its state "
    "volume, or train once with warmStart: false and no startFrom, and promote that model by hand",
}


@dataclass(frozen=True)
class Decision:
    sites: dict[str, SiteTest]
    reasons: list[str]
    notes: list[str]
    conclusive: bool


def site_test(new: Evaluation | None, old: Evaluation | None, exposure: Exposure = "none") -> SiteTest:
    if new is None:
        return SiteTest()
    return SiteTest(
        patients=new.patients.total or None,
        candidate=_figures(new),
        current=_figures(old) if old else None,
        candidate_loss=new.loss,
        current_loss=old.loss if old else None,
        withheld=new.withheld_images > 0,
        exposure=exposure,
    )


def _figures(evaluation: Evaluation) -> GateFigures:
    if (metrics := score({"": evaluation}).pooled) is None:
        return dict.fromkeys(METRIC_NAMES)
    judged = metrics.classes[1:] if len(metrics.classes) == 2 else metrics.classes

    def lowest(values: list[float | None]) -> float | None:
        return None if None in values else min(value for value in values if value is not None)

    return {
        "auc": metrics.auc,
        "accuracy": metrics.accuracy,
        "balancedAccuracy": metrics.balanced_accuracy,
        "sensitivity": lowest([each.sensitivity for each in judged]),
        "specificity": lowest([each.specificity for each in judged]),
    }


def decide(rule: Promotion, tests: dict[str, SiteTest], current: Version | None) -> Decision:
    """`tests` has every site of the spec. Without a `current` model to compare with, only the floors count."""
    sites, reasons, notes, conclusive = {}, [], list[str](), True
    floors = rule.floors.stated
    if current and (gone := sorted(current.sites.keys() - tests.keys())):
        notes.append(f"the spec no longer has site {' or site '.join(gone)}, so nothing was compared there")
    for site, test in sorted(tests.items()):
        faults: list[str] = []
        if not (current or floors):
            pass
        elif test.candidate is None or (current and test.current is None):
            faults.append(f"site {site} did not test {'the current model' if test.candidate else 'it'}")
            conclusive = False
        else:
            if test.exposure in _EXPOSED:
                faults.append(_EXPOSED[test.exposure].format(site))
                conclusive &= test.exposure != "unknown"
            faults += _below(site, {} if test.withheld else test.candidate, floors)
            if current and test.current:
                faults += _worse(site, test, rule, notes)
                faults += _inverted(site, test.current, current)
        sites[site] = test.model_copy(update={"passed": not faults})
        reasons += faults
    return Decision(sites, reasons, notes, conclusive)


def verdict(version: Version, registry: str) -> Verdict:
    if version.outcome == "HeldBack":
        more = len(version.reasons) - _MOST_REASONS
        why = ". ".join(_sentence(each) for each in version.reasons[:_MOST_REASONS]) + f". And {more} more" * (more > 0)
        stays = f"version {version.current} stays current" if version.current else "there is no current model"
        command = shlex.join(["fedwright", "promote", registry, str(version.number)])
        message = f"Version {version.number} is held back, and {stays}. {why}. To use it all the same: {command}"
    else:
        against = version.judged_against
        why = f"no site is worse than with version {against} beyond the margin" if against else "it is the first"
        notes = "".join(f" {_sentence(note)}." for note in version.notes[:_MOST_REASONS])
        message = f"Version {version.number} is now the current model: {why}.{notes}"
    return Verdict(outcome=version.outcome, message=message, version=version.number, current=version.current)


def _below(site: str, figures: GateFigures, floors: dict[GateMetric, float]) -> Iterator[str]:
    for metric, floor in floors.items():
        if (value := figures.get(metric)) is None:
            yield f"at site {site}, {METRIC_NAMES[metric]} is undefined or withheld, so its floor cannot be checked"
        elif value < floor - _ROUNDING:
            yield f"at site {site}, {METRIC_NAMES[metric]} is {_apart(value, floor)[0]}, below the floor of {floor:g}"


def _worse(site: str, test: SiteTest, rule: Promotion, notes: list[str]) -> Iterator[str]:
    new, old = test.candidate or {}, test.current or {}
    pairs = {m: (a, b) for m in rule.metrics if (a := new.get(m)) is not None and (b := old.get(m)) is not None}
    falls = {METRIC_NAMES[m]: (a, b) for m, (a, b) in pairs.items() if b - a > rule.margin + _ROUNDING}
    blind = " and ".join(METRIC_NAMES[metric] for metric in dict.fromkeys(rule.metrics) if metric not in pairs)
    if test.withheld and test.candidate_loss is not None and test.current_loss is not None:
        notes.append(f"site {site} withholds counts, so its test loss was compared{' too' * bool(pairs)}")
        if test.candidate_loss - test.current_loss > rule.margin + _ROUNDING:
            falls["the loss"] = (test.candidate_loss, test.current_loss)
    elif not pairs:
        yield f"at site {site}, {blind} cannot be compared; it needs test patients of every class"
    elif blind:
        notes.append(f"at site {site}, {blind} could not be compared, since a class has no test patient")
    if falls:
        said = ("{} is {} against the current model's {}".format(name, *_apart(*pair)) for name, pair in falls.items())
        yield f"at site {site}, {' and '.join(said)} (margin {rule.margin:g})"


def _inverted(site: str, today: GateFigures, current: Version) -> Iterator[str]:
    """A model that learnt swapped labels beats the current one on test labels that are swapped too."""
    then = (current.sites.get(site, SiteTest()).candidate or {}).get("auc")
    if then is not None and (now := today.get("auc")) is not None and then >= _WAS_RIGHT and now <= _NOW_WRONG:
        yield (
            f"at site {site}, the current model's AUC has turned from {then:.3f} to {now:.3f}, as if the test labels "
            "were swapped; check the site's labels"
        )


def _apart(one: float, other: float) -> tuple[str, str]:
    """With as many digits as it takes to tell them apart."""
    digits = next((digits for digits in range(3, 10) if round(one, digits) != round(other, digits)), 10)
    return f"{one:.{digits}f}", f"{other:.{digits}f}"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
