"""Whether a classifier works, from its test scores.

Everything counts patients. A model works if its decisions are shown to beat chance on all sites' patients together,
it misses no class there, and it is inverted at no site. A site that withholds counts is judged by its loss.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import cast

from fedwright.results.intervals import corrected_wilson, newcombe
from fedwright.results.report.wording import counted
from fedwright.tasks.classification.counts import ClassTally, Counts
from fedwright.tasks.classification.metrics import ClassMetrics
from fedwright.tasks.classification.roc import areas, judged_classes
from fedwright.tasks.classification.spec import normal_class
from fedwright.tasks.interface.scoring import Assessment, Outcome, Scores

_MOST_CLASSES = 5
_ONE_SIDED_Z = 1.645
_Confusion = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Findings:
    """A site's patients, for one class against the rest."""

    name: str
    found: int
    missed: int
    falsely_flagged: int
    others: int
    """The patients who do not have the class."""

    @property
    def patients(self) -> int:
        return self.found + self.missed

    def __str__(self) -> str:
        own = f"found {self.found:,} of {counted(self.patients, 'patient')} with {self.name}, missed {self.missed:,}"
        flagged = f"falsely flagged {self.falsely_flagged:,} of {self.others:,} without it"
        if not self.patients:
            return f"no patient with {self.name}, {flagged}"
        return f"{own}, {flagged}" if self.others else f"{own}, no patient without it"


@dataclass(frozen=True, kw_only=True)
class ClassAssessment(Assessment):
    findings: dict[str, list[Findings]]
    """By site that gave counts: of each class but the normal one. If none is, of the second of two, or of all."""


def assess(scores: Scores[ClassMetrics], classes: Sequence[str]) -> ClassAssessment:
    sites = {site: metrics.counts.patients for site, metrics in scores.sites.items()}
    tallies = {site: metrics.counts for site, metrics in scores.sites.items()}
    tallies |= cast(dict[str, ClassTally], scores.uncounted)
    inverted = {
        site: how
        for site, tally in sorted(tallies.items())
        if (how := _inversion(tally.patients, classes) or _high_loss(tally))
    }
    advice = "check this site's labels" if len(inverted) < len(scores.tested) else "check the labels at every site"
    weak = {site: list(_weak(site, counts, classes)) for site, counts in sites.items()}
    cautions = [clause for site in sites if site not in inverted for clause in weak[site]]

    outcome: Outcome = "unknown"
    evidence, missed = "every site withheld its counts (data.minCount)", []
    if scores.pooled:
        pooled = scores.pooled.counts.patients
        (outcome, evidence), missed = _against_chance(pooled, classes), list(_missed(pooled, classes))
        for site in scores.withheld:
            cautions.append(f"site {site} withheld counts (data.minCount), which these figures lack")
        absent = [name for name, patients in zip(classes, pooled.support, strict=True) if not patients]
        if absent and outcome != "unknown":
            cautions.append(f"it is untested on {' and '.join(absent)}, of which no test patient was counted")

    findings = {site: findings_in(counts, classes) for site, counts in sites.items()}
    return ClassAssessment(
        outcome="fails" if missed or inverted else outcome,
        evidence=evidence,
        site_lines={site: _line(each) for site, each in findings.items()},
        pooled_faults=missed or ([evidence] if outcome == "unproven" else []),
        site_faults={site: f"at site {site}, {how}; {advice}" for site, how in inverted.items()},
        cautions=cautions,
        weak_sites=[site for site in sites if weak[site]],
        findings=findings,
    )


def _against_chance(counts: Counts, classes: Sequence[str]) -> tuple[Outcome, str]:
    rates = _rates(counts.confusion)
    if len(rates) < 2:
        return "unknown", f"every test patient that was counted has the class {classes[next(iter(rates))]}"
    figure, chance = fmean(found / total for found, total in rates.values()), 1 / len(rates)
    said = f"on {counted(counts.total, 'patient')} in the test, its balanced accuracy is {figure:.2f}"
    if newcombe([*rates.values()])[0] > chance:
        return "works", f"{said}, clearly above the {chance:.2f} of guessing"
    if round(figure, 2) > round(chance, 2):
        return "unproven", f"{said}, which with so few patients is not shown to beat chance ({chance:.2f})"
    return "unproven", f"{said}, which does not beat chance ({chance:.2f})"


def _missed(counts: Counts, classes: Sequence[str]) -> Iterator[str]:
    for index, (found, total) in _rates(counts.confusion).items():
        if not found or _hardly_found(found, total, len(classes)):
            yield f"it misses the class {classes[index]}: it finds {found:,} of {counted(total, 'patient')} with it"


def _hardly_found(found: int, total: int, classes: int) -> bool:
    """Clearly fewer than half as many as guessing would find."""
    return corrected_wilson(found, total)[1] < 0.5 / classes


def _inversion(counts: Counts, classes: Sequence[str]) -> str | None:
    """How a site's ranking or decisions are the wrong way round by more than noise, if they are."""
    if not counts.total:
        return None
    confusion, rates, by_class = counts.confusion, _rates(counts.confusion), areas(counts)
    for index in judged_classes(len(classes)):
        if (area := by_class[index]) and _below_half(area.value, rates[index][1], counts.total - rates[index][1]):
            return f"it is inverted: its AUC for {classes[index]} is {area.value:.3f}, where guessing gives 0.5"
    for pair in combinations(rates, 2):
        among = _rates([[confusion[row][column] for column in pair] for row in pair])
        if len(among) == 2 and newcombe([*among.values()])[1] < 0.5:
            return f"it is inverted: it mostly takes {classes[pair[0]]} for {classes[pair[1]]}, and the other way round"
    right = sum(found for found, _ in rates.values())
    if len(rates) == 1:
        worse = _hardly_found(right, counts.total, len(classes))
    else:
        worse = newcombe([*rates.values()])[1] < 1 / len(classes)
    return (
        f"it is worse than guessing: it is right for {right:,} of {counted(counts.total, 'patient')}" if worse else None
    )


def _high_loss(tally: ClassTally) -> str | None:
    """For a site that withholds counts."""
    guessing, noise = tally.guessing_loss, 3 * math.log(tally.outputs) / math.sqrt(tally.size)
    if tally.withheld_images and guessing is not None and tally.loss > guessing + noise:
        return f"it is worse than guessing: its loss is {tally.loss:.2f}, where guessing gives at most {guessing:.2f}"
    return None


def _below_half(auc: float, positives: int, negatives: int) -> bool:
    """Mann and Whitney's test. Unlike DeLong's variance, theirs does not vanish at an AUC of 0."""
    pairs = positives * negatives
    return (0.5 - auc) * pairs - 0.5 > _ONE_SIDED_Z * math.sqrt(pairs * (positives + negatives + 1) / 12)


def _weak(site: str, counts: Counts, classes: Sequence[str]) -> Iterator[str]:
    for index, (found, total) in _rates(counts.confusion).items():
        if 2 * found < total:
            patients = counted(total, "patient")
            yield f"at site {site}, it is right for only {found:,} of {patients} of the class {classes[index]}"


def _rates(confusion: _Confusion) -> dict[int, tuple[int, int]]:
    """For each class that has patients: how many were found, of how many."""
    return {index: (row[index], total) for index, row in enumerate(confusion) if (total := sum(row))}


def findings_in(counts: Counts, classes: Sequence[str]) -> list[Findings]:
    def of(index: int) -> Findings:
        found, patients = counts.confusion[index][index], sum(counts.confusion[index])
        flagged = sum(row[index] for row in counts.confusion)
        return Findings(classes[index], found, patients - found, flagged - found, counts.total - patients)

    if (normal := normal_class([*classes])) is None:
        return [of(index) for index in judged_classes(len(classes))]
    return [of(index) for index in range(len(classes)) if index != normal]


def _line(findings: list[Findings]) -> str:
    if len(findings) <= _MOST_CLASSES:
        return "; ".join(map(str, findings))
    found, missed = sum(each.found for each in findings), sum(each.missed for each in findings)
    return f"found the class of {found:,} of {counted(found + missed, 'patient')}, and falsely gave {missed:,} another"
