"""Whether federating helped each hospital. A test decides only where a second figure agrees with it."""

from dataclasses import dataclass
from typing import Literal

from fedwright.results.report import charts, wording
from fedwright.results.report.answer import Answer, judged, rivals
from fedwright.results.report.charts import Estimate
from fedwright.results.report.parts import Card, Figure, Table, Tone
from fedwright.results.report.svg import GREY, PALETTE, Axis, Pen
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method
from fedwright.tasks.interface.report import Report

Effect = Literal["helped", "worse", "unusable", "mixed", "noise"]


@dataclass(frozen=True)
class _Label:
    badge: str
    tone: Tone
    colour: str
    headline: str


_LABELS: dict[Effect, _Label] = {
    "helped": _Label("Federating helped", "good", PALETTE[2], "Federating helped {}."),
    "worse": _Label("Federating did worse", "bad", PALETTE[1], "Federating did worse for {}."),
    "unusable": _Label("Not shown to work", "bad", PALETTE[7], "Federating gave {} no model that is shown to work."),
    "mixed": _Label("Mixed result", "plain", PALETTE[4], "For {}, federating had mixed results."),
    "noise": _Label("No clear difference", "plain", GREY, "For {}, federating made no clear difference."),
}
_CENTRALIZED: dict[str, str] = {
    "better": "Gathering all images in one place did better than federating.",
    "worse": "Gathering all images in one place did worse than federating.",
    "noise": "Gathering all images in one place was not clearly better.",
}


@dataclass(frozen=True)
class Finding:
    kind: Effect
    gain: Comparison
    reasons: list[str]
    """Why the kind is not simply the gain's verdict."""


def findings(view: Report) -> dict[str, Finding]:
    return {site: _finding(view, site, view.primary[site]) for site in view.sites if site in view.primary}


def answer(view: Report, found: dict[str, Finding]) -> Answer | None:
    if not found:
        return None
    cards = [_card(view, site, found[site]) if site in found else _uncompared(view, site) for site in view.sites]
    return Answer(_headline(view, found), [_design(view), *rivals(view)], cards)


def figure(view: Report, found: dict[str, Finding]) -> Figure:
    metric, rows = view.compared[0], []
    for site, finding in found.items():
        gain, colour = finding.gain, _LABELS[finding.kind].colour
        interval = gain.deciding.interval if gain.deciding else None
        label = site if gain.metric == metric.name else f"{site} ({view.metrics[gain.metric].title})"
        rows.append(Estimate(label, gain.difference, interval, colour, wording.difference(gain, view.digits)))
    least = 10.0 ** (1 - view.digits)
    ends = [-least, least, *(end for row in rows for end in row.interval or [row.value or 0.0])]
    kinds = {finding.kind for finding in found.values()}
    side, scored = ("Right", "higher") if metric.higher_is_better else ("Left", "lower, and so better,")
    return Figure(
        "gain",
        "What each hospital gained",
        f"{side} of the line, the federated models scored {scored} than the hospital’s own. Bars are 95% intervals; "
        f"colours also allow for the models’ {view.answers}, and for the number of hospitals compared.",
        [
            charts.forest(
                Axis.around(f"{wording.capitalized(metric.title)}, federated minus alone", ends, view.digits), rows, 0.0
            )
        ],
        {each.badge: Pen(each.colour) for kind, each in _LABELS.items() if kind in kinds},
    )


def _finding(view: Report, site: str, gain: Comparison) -> Finding:
    federated, confirming = view.summed(gain.subject, site), view.metrics[view.confirming]
    change = view.confirming_figure(federated) - view.confirming_figure(view.summed(gain.baseline, site))
    improvement = change if confirming.higher_is_better else -change
    here, verdict = view.assessed(federated), judged(view, gain)
    if verdict == "worse" and improvement <= 0:
        return Finding("worse", gain, [])
    if here.outcome == "fails" or (here.outcome == "unproven" and verdict == "better"):
        return Finding("unusable", gain, [f"But the federated model is not shown to work here. {here.why}"])
    if verdict == "better" and view.assessment.outcome in ("fails", "unproven"):
        return Finding("unusable", gain, ["But the stored model is not shown to work."])
    if verdict == "better" and improvement >= 0:
        return Finding("helped", gain, [])
    if verdict != "noise":
        return Finding("mixed", gain, [f"But the {confirming.title} of its {view.answers} moved the other way."])
    for metric in view.compared[1:]:
        for each in _beside(view, gain, metric.name):
            if each.subject == gain.subject and each.verdict != "noise":
                reason = f"But the {metric.title} of its {view.answers} is clearly {each.verdict}."
                return Finding("mixed", gain, [reason])
    return Finding("noise", gain, [])


def _beside(view: Report, gain: Comparison, metric: str, kind: str = "gain") -> list[Comparison]:
    return [
        each for each in view.result.comparisons if (each.site, each.metric, each.kind) == (gain.site, metric, kind)
    ]


def _headline(view: Report, found: dict[str, Finding]) -> str:
    if all(each.kind == "noise" for each in found.values()):
        which = " that gave counts" if set(view.withholding) - found.keys() else ""
        return f"Federating made no clear difference to any hospital{which}: every difference is within noise."
    said = []
    for kind, label in _LABELS.items():
        if names := [site for site, each in found.items() if each.kind == kind]:
            named = wording.listed(names) if len(names) <= 3 else f"{len(names)} of {len(view.sites)} hospitals"
            said.append(label.headline.format(named))
    return " ".join(said)


def _design(view: Report) -> str:
    if view.crossed:
        how = f"over {view.folds} folds. These figures are of all folds’ models, not of the stored one alone"
    else:
        repeats = f", with {view.folds} repeats" if view.folds > 1 else ""
        how = f"on one split{repeats}. One split can show only a large difference; study.folds tests every patient"
    return (
        f"Each hospital’s own patients tested federated training ({wording.recipe(view.featured)}) against the same "
        f"network trained on that hospital’s images alone, {how}."
    )


def _uncompared(view: Report, site: str) -> Card:
    if site in view.withholding:
        return Card(site, "Counts withheld", "plain", [view.omission(site)])
    return Card(site, "Not compared", "plain", ["The two models were not both tested at this hospital."])


def _card(view: Report, site: str, finding: Finding) -> Card:
    def row(name: str, method: Method, mean: float | None) -> list[str]:
        figures = mean, view.confirming_figure(view.summed(method, site))
        return [name, *(wording.number(each, view.digits) for each in figures)]

    gain, name = finding.gain, view.metrics[finding.gain.metric].title
    which = ", all folds" if view.crossed else ", first repeat" if view.folds > 1 else ""
    head = [
        "Trained",
        f"{wording.capitalized(name)} per {gain.unit}{view.averaged}",
        f"{wording.capitalized(view.metrics[view.confirming].title)} per patient{which}",
    ]
    rows = [row("Federated", gain.subject, gain.subject_mean), row("Alone", gain.baseline, gain.baseline_mean)]
    change = wording.difference(gain, view.digits, "95% interval ")
    said = [f"Federating changed the {name} by {change}. {_meaning(gain)}", *finding.reasons, *view.remarks(gain, site)]
    for each in _beside(view, gain, gain.metric, "sacrifice"):
        if each.baseline == gain.subject:
            folds = [metrics for fold, metrics in view.tested(each.subject, site).items() if fold in gain.folds]
            mean = wording.mean([view.scoring.comparison.study_figure(fold, gain.metric, gain.unit) for fold in folds])
            rows.append(row("Centralised", each.subject, mean))
            said.append(_CENTRALIZED[judged(view, each)])
    others = [each for each in _beside(view, gain, gain.metric) if each.family != PRIMARY]
    better = [wording.recipe(each.subject) for each in others if judged(view, each) == "better"]
    if better and judged(view, gain) != "better":
        said.append(f"Of the other methods tried, {wording.listed(better, 3)} did beat training alone by {name}.")
    label = _LABELS[finding.kind]
    return Card(site, label.badge, label.tone, said, table=Table(f"Comparison at {site}", head, rows))


def _meaning(gain: Comparison) -> str:
    if gain.verdict != "noise":
        return "That is more than chance explains."
    if gain.deciding and gain.deciding.p < LEVEL:
        return "That is within noise, once the number of hospitals compared is allowed for."
    return "That is within noise."
