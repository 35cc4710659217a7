"""Whether federating helped each hospital. The ranking's test decides only where the decisions agree with it."""

from dataclasses import dataclass
from typing import Literal

from fedwright.results.report import charts
from fedwright.results.report import wording as words
from fedwright.results.report.answer import Answer, Card, Tone, coarse, omission, rivals
from fedwright.results.report.charts import Estimate
from fedwright.results.report.figure import Figure
from fedwright.results.report.svg import GREY, PALETTE, Axis, Pen
from fedwright.results.report.tables import Table
from fedwright.results.report.view import View
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Verdict
from fedwright.tasks.classification.metrics import Figures, Metrics

Kind = Literal["helped", "worse", "unusable", "mixed", "noise"]


@dataclass(frozen=True)
class _Wording:
    badge: str
    tone: Tone
    colour: str
    headline: str


_WORDINGS: dict[Kind, _Wording] = {
    "helped": _Wording("Federating helped", "good", PALETTE[2], "Federating helped {}."),
    "worse": _Wording("Federating did worse", "bad", PALETTE[1], "Federating did worse for {}."),
    "unusable": _Wording("Not shown to work", "bad", PALETTE[7], "Federating gave {} no model that is shown to work."),
    "mixed": _Wording("Mixed result", "plain", PALETTE[4], "For {}, federating had mixed results."),
    "noise": _Wording("No clear difference", "plain", GREY, "For {}, federating made no clear difference."),
}
_CENTRALIZED: dict[Verdict, str] = {
    "higher": "Gathering all images in one place did better than federating.",
    "lower": "Gathering all images in one place did worse than federating.",
    "noise": "Gathering all images in one place was not clearly better.",
}


@dataclass(frozen=True)
class Finding:
    kind: Kind
    gain: Comparison
    federated: Metrics
    alone: Metrics
    reasons: list[str]
    """Why the kind is not simply the gain's verdict."""


def findings(view: View) -> dict[str, Finding]:
    return {site: _finding(view, site, view.primary[site]) for site in view.sites if site in view.primary}


def answer(view: View, found: dict[str, Finding]) -> Answer | None:
    if not found:
        return None
    cards = [_card(view, site, found[site]) if site in found else _uncompared(view, site) for site in view.sites]
    return Answer(_headline(view, found), [_design(view), *rivals(view)], cards)


def figure(found: dict[str, Finding]) -> Figure:
    rows = []
    for site, finding in found.items():
        gain = finding.gain
        interval = gain.deciding.interval if gain.deciding else None
        note = words.signed(gain.difference) + (f" ({words.signed_span(interval)})" if interval else "")
        label = site + ("" if gain.metric == "auc" else " (accuracy)")
        rows.append(Estimate(label, gain.difference, interval, _WORDINGS[finding.kind].colour, note))
    ends = [end for row in rows for end in row.interval or [row.value or 0.0]]
    kinds = {finding.kind for finding in found.values()}
    return Figure(
        "gain",
        "What each hospital gained",
        "Right of the line, the federated models scored higher than the hospital’s own. Bars are 95% intervals; "
        "colours also allow for the models’ decisions, and for the number of hospitals compared.",
        [charts.forest(Axis.around("AUC, federated minus alone", [-0.01, 0.01, *ends]), rows, 0.0)],
        {each.badge: Pen(each.colour) for kind, each in _WORDINGS.items() if kind in kinds},
    )


def _finding(view: View, site: str, gain: Comparison) -> Finding:
    federated, alone = view.summed(gain.subject, site), view.summed(gain.baseline, site)
    change = federated.patients.balanced_accuracy - alone.patients.balanced_accuracy
    here = view.assessed(federated)
    accuracy = [each.verdict for each in _beside(view, gain, "accuracy") if each.subject == gain.subject]

    kind: Kind = "noise"
    reasons = []
    if gain.verdict == "lower" and change <= 0:
        kind = "worse"
    elif here.outcome == "fails" or (here.outcome == "unproven" and gain.verdict == "higher"):
        kind, reasons = "unusable", [f"But the federated model is not shown to work here. {here.why}"]
    elif gain.verdict == "higher" and view.assessment.outcome in ("fails", "unproven"):
        kind, reasons = "unusable", ["But the stored model is not shown to work."]
    elif gain.verdict == "higher" and change >= 0:
        kind = "helped"
    elif gain.verdict != "noise":
        kind, reasons = "mixed", ["But the balanced accuracy of its decisions moved the other way."]
    elif accuracy and accuracy[0] != "noise":
        kind, reasons = "mixed", [f"But the accuracy of its decisions is clearly {accuracy[0]}."]
    return Finding(kind, gain, federated, alone, reasons)


def _beside(view: View, gain: Comparison, metric: str, kind: str = "gain") -> list[Comparison]:
    return [
        each for each in view.result.comparisons if (each.site, each.metric, each.kind) == (gain.site, metric, kind)
    ]


def _headline(view: View, found: dict[str, Finding]) -> str:
    if all(each.kind == "noise" for each in found.values()):
        which = " that gave counts" if set(view.withholding) - found.keys() else ""
        return f"Federating made no clear difference to any hospital{which}: every difference is within noise."
    said = []
    for kind, wording in _WORDINGS.items():
        if names := [site for site, each in found.items() if each.kind == kind]:
            named = words.listed(names) if len(names) <= 3 else f"{len(names)} of {len(view.sites)} hospitals"
            said.append(wording.headline.format(named))
    return " ".join(said)


def _design(view: View) -> str:
    if view.crossed:
        how = f"over {view.folds} folds. These figures are of all folds’ models, not of the stored one alone"
    else:
        repeats = f", with {view.folds} repeats" if view.folds > 1 else ""
        how = f"on one split{repeats}. One split can show only a large difference; study.folds tests every patient"
    return (
        f"Each hospital’s own patients tested federated training ({words.recipe(view.featured)}) against the same "
        f"network trained on that hospital’s images alone, {how}."
    )


def _uncompared(view: View, site: str) -> Card:
    if view.withheld(site):
        return Card(site, "Counts withheld", "plain", [], [omission(view, site)])
    return Card(site, "Not compared", "plain", [], ["The two models were not both tested at this hospital."])


def _card(view: View, site: str, finding: Finding) -> Card:
    gain = finding.gain

    def tested(method: Method) -> list[Figures]:
        folds = [metrics for fold, metrics in view.tested(method, site).items() if fold in gain.folds]
        return [metrics.patients if gain.unit == "patient" else metrics for metrics in folds]

    name = words.METRICS[gain.metric]
    which = ", all folds" if view.crossed else ", first repeat" if view.folds > 1 else ""
    head = [
        "Trained",
        f"{words.capitalized(name)} per {gain.unit}{view.averaged}",
        f"Balanced accuracy per patient{which}",
    ]
    rows = [_row("Federated", gain.subject_mean, finding.federated), _row("Alone", gain.baseline_mean, finding.alone)]
    interval = f" (95% interval {words.signed_span(gain.deciding.interval)})" if gain.deciding else ""
    said = [f"Federating changed the {name} by {words.signed(gain.difference)}{interval}. {_meaning(gain)}"]
    said += finding.reasons
    if view.withheld(site):
        said.append(f"{omission(view, site)} Accuracy on the other patients is compared.")
    elif gain.metric != "auc":
        said.append("Accuracy is compared because the test patients here lack a class, so there is no AUC.")
    else:
        said += coarse("hospital’s own", tested(gain.baseline)) + coarse("federated", tested(gain.subject))
    for each in _beside(view, gain, gain.metric, "sacrifice"):
        if each.baseline == gain.subject:
            mean = words.mean([getattr(fold, gain.metric) for fold in tested(each.subject)])
            rows.append(_row("Centralised", mean, view.summed(each.subject, site)))
            said.append(_CENTRALIZED[each.verdict])
    others = [each for each in _beside(view, gain, gain.metric) if each.family != PRIMARY and each.verdict == "higher"]
    if others and gain.verdict != "higher":
        names = words.listed([words.recipe(each.subject) for each in others], 3)
        said.append(f"Of the other methods tried, {names} did beat training alone by {name}.")
    wording = _WORDINGS[finding.kind]
    return Card(site, wording.badge, wording.tone, [], said, Table(f"Comparison at {site}", head, rows))


def _row(name: str, figure: float | None, summed: Metrics) -> list[str]:
    return [name, words.number(figure), words.number(summed.patients.balanced_accuracy)]


def _meaning(gain: Comparison) -> str:
    if gain.verdict != "noise":
        return "That is more than chance explains."
    if gain.deciding and gain.deciding.p < LEVEL:
        return "That is within noise, once the number of hospitals compared is allowed for."
    return "That is within noise."
