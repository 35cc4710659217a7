"""Whether a model works, from its test scores. The gate, the command, status and the report all say what this says.

Everything counts patients. A model works if its decisions are shown to beat chance on all sites' patients together,
it misses no class there, and it is inverted at no site. A site that withholds counts is judged by its loss.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Literal

from fedwright.api.resources.task import normal_class
from fedwright.results.intervals import corrected_wilson, newcombe
from fedwright.results.schema import Result
from fedwright.tasks.classification.counts import Counts, Evaluation
from fedwright.tasks.classification.metrics import Scores
from fedwright.tasks.classification.roc import areas, judged_classes

Outcome = Literal["works", "fails", "unproven", "unknown"]
"""`unproven` is not shown to beat chance. `unknown` has no counts of two classes to go by."""

_HEADLINES: dict[Outcome, str] = {
    "works": "The model works",
    "fails": "The model does not work",
    "unproven": "The model is not shown to work",
    "unknown": "Whether the model works cannot be told",
}
_MOST_CLASSES = 5
_MOST_CLAUSES = 4
_ONE_SIDED_Z = 1.645
_Confusion = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Tally:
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
        own = f"found {self.found:,} of {_patients(self.patients)} with {self.name}, missed {self.missed:,}"
        flagged = f"falsely flagged {self.falsely_flagged:,} of {self.others:,} without it"
        if not self.patients:
            return f"no patient with {self.name}, {flagged}"
        return f"{own}, {flagged}" if self.others else f"{own}, no patient without it"


@dataclass(frozen=True)
class Assessment:
    """Faults and cautions are clauses, with no capital and no full stop."""

    outcome: Outcome
    evidence: str
    """What the pooled patients show about chance, or why they show nothing."""
    pooled_faults: list[str]
    site_faults: dict[str, str]
    cautions: list[str]
    """Weaknesses and blind spots that do not decide the outcome."""
    tallies: dict[str, list[Tally]]
    """By site that gave counts: of each class but the normal one. If none is, of the second of two, or of all."""

    @property
    def works(self) -> bool:
        return self.outcome == "works"

    @property
    def headline(self) -> str:
        return _HEADLINES[self.outcome]

    @property
    def faults(self) -> list[str]:
        return [*self.site_faults.values(), *self.pooled_faults]

    @property
    def why(self) -> str:
        return sentences(self.faults or [self.evidence], _MOST_CLAUSES)

    @property
    def message(self) -> str:
        """The headline, why, and the cautions."""
        return f"{self.headline}. {self.why} {sentences(self.cautions, _MOST_CLAUSES)}".rstrip()

    @property
    def site_lines(self) -> dict[str, str]:
        """Each site's patients in words, as a clause."""
        return {site: _line(tallies) for site, tallies in self.tallies.items()}


def assess_stored(result: Result) -> Assessment:
    """Of `model.safetensors`, or of the sites' own models where that file cannot predict alone."""
    stored = next(run for run in result.runs if run.stored)
    return assess(stored.global_test or stored.test, result.classes)


def assess(scores: Scores, classes: Sequence[str]) -> Assessment:
    sites = {site: metrics.counts.patients for site, metrics in scores.sites.items()}
    tallies = {site: _tallies(counts, classes) for site, counts in sites.items()}
    evaluations = {site: metrics.counts for site, metrics in scores.sites.items()} | scores.uncounted
    inverted = {
        site: how
        for site, each in sorted(evaluations.items())
        if (how := _inversion(each.patients, classes) or _high_loss(each))
    }
    advice = "check this site's labels" if len(inverted) < len(scores.tested) else "check the labels at every site"
    site_faults = {site: f"at site {site}, {how}; {advice}" for site, how in inverted.items()}
    cautions = [each for site in sites if site not in inverted for each in _weak(site, sites[site], classes)]
    if scores.pooled is None:
        evidence = "every site withheld its counts (data.minCount)"
        return Assessment("fails" if site_faults else "unknown", evidence, [], site_faults, cautions, tallies)

    pooled = scores.pooled.counts.patients
    outcome, evidence = _against_chance(pooled, classes)
    missed = list(_missed(pooled, classes))
    pooled_faults = missed or ([evidence] if outcome == "unproven" else [])
    cautions += [f"site {site} withheld counts (data.minCount), which these figures lack" for site in scores.withheld]
    if outcome != "unknown" and (absent := [name for name, n in zip(classes, pooled.support, strict=True) if not n]):
        cautions.append(f"it is untested on {' and '.join(absent)}, of which no test patient was counted")
    outcome = "fails" if missed or site_faults else outcome
    return Assessment(outcome, evidence, pooled_faults, site_faults, cautions, tallies)


def sentences(clauses: Sequence[str], most: int) -> str:
    more = [f"and {len(clauses) - most} more"] if len(clauses) > most else []
    return " ".join(f"{clause[:1].upper()}{clause[1:]}." for clause in [*clauses[:most], *more])


def _against_chance(counts: Counts, classes: Sequence[str]) -> tuple[Outcome, str]:
    rates = _rates(counts.confusion)
    if len(rates) < 2:
        return "unknown", f"every test patient that was counted has the class {classes[next(iter(rates))]}"
    figure, chance = fmean(found / total for found, total in rates.values()), 1 / len(rates)
    said = f"on {_patients(counts.total)} in the test, its balanced accuracy is {figure:.2f}"
    if newcombe([*rates.values()])[0] > chance:
        return "works", f"{said}, clearly above the {chance:.2f} of guessing"
    if round(figure, 2) > round(chance, 2):
        return "unproven", f"{said}, which with so few patients is not shown to beat chance ({chance:.2f})"
    return "unproven", f"{said}, which does not beat chance ({chance:.2f})"


def _missed(counts: Counts, classes: Sequence[str]) -> Iterator[str]:
    for index, (found, total) in _rates(counts.confusion).items():
        if not found or _hardly_found(found, total, len(classes)):
            yield f"it misses the class {classes[index]}: it finds {found:,} of {_patients(total)} with it"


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
    return f"it is worse than guessing: it is right for {right:,} of {_patients(counts.total)}" if worse else None


def _high_loss(evaluation: Evaluation) -> str | None:
    """For a site that withholds counts. A landmark model's loss is no cross-entropy, so guessing has none."""
    guessing = evaluation.guessing_loss
    high = evaluation.loss > guessing + 3 * math.log(evaluation.classes) / math.sqrt(evaluation.size)
    if high and evaluation.withheld_images and evaluation.angle_error is None:
        return (
            f"it is worse than guessing: its loss is {evaluation.loss:.2f}, where guessing gives at most {guessing:.2f}"
        )
    return None


def _below_half(auc: float, positives: int, negatives: int) -> bool:
    """Mann and Whitney's test. Unlike DeLong's variance, theirs does not vanish at an AUC of 0."""
    pairs = positives * negatives
    return (0.5 - auc) * pairs - 0.5 > _ONE_SIDED_Z * math.sqrt(pairs * (positives + negatives + 1) / 12)


def _weak(site: str, counts: Counts, classes: Sequence[str]) -> Iterator[str]:
    for index, (found, total) in _rates(counts.confusion).items():
        if 2 * found < total:
            yield f"at site {site}, it is right for only {found:,} of {_patients(total)} of the class {classes[index]}"


def _rates(confusion: _Confusion) -> dict[int, tuple[int, int]]:
    """For each class that has patients: how many were found, of how many."""
    return {index: (row[index], total) for index, row in enumerate(confusion) if (total := sum(row))}


def _tallies(counts: Counts, classes: Sequence[str]) -> list[Tally]:
    def tally(index: int) -> Tally:
        found, patients = counts.confusion[index][index], sum(counts.confusion[index])
        flagged = sum(row[index] for row in counts.confusion)
        return Tally(classes[index], found, patients - found, flagged - found, counts.total - patients)

    if (normal := normal_class([*classes])) is None:
        return [tally(index) for index in judged_classes(len(classes))]
    return [tally(index) for index in range(len(classes)) if index != normal]


def _line(tallies: list[Tally]) -> str:
    if len(tallies) <= _MOST_CLASSES:
        return "; ".join(map(str, tallies))
    found, missed = sum(each.found for each in tallies), sum(each.missed for each in tallies)
    return f"found the class of {found:,} of {_patients(found + missed)}, and falsely gave {missed:,} another"


def _patients(count: int) -> str:
    return "1 patient" if count == 1 else f"{count:,} patients"
