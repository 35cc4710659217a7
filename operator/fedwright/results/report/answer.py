"""The report's opening: what the experiment means for each hospital, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fedwright.results import roc
from fedwright.results.intervals import Z, wilson
from fedwright.results.metrics import Figures, Metrics
from fedwright.results.report import words
from fedwright.results.report.view import View
from fedwright.results.schema import LEVEL, PRIMARY, Comparison, Method, Verdict

Tone = Literal["good", "bad", "plain"]

_FEW_PATIENTS = 10
_COARSE_BOUND = 0.05
_VERDICTS: dict[Verdict, tuple[str, Tone]] = {
    "higher": ("Federating helped", "good"),
    "lower": ("Federating did worse", "bad"),
    "noise": ("No clear difference", "plain"),
}
_CENTRALIZED: dict[Verdict, str] = {
    "higher": "Gathering all images in one place did better than federating.",
    "lower": "Gathering all images in one place did worse than federating.",
    "noise": "Gathering all images in one place was not clearly better.",
}


@dataclass(frozen=True)
class Card:
    site: str
    badge: str
    tone: Tone
    figures: list[tuple[str, str]]
    """Values and their labels."""
    sentences: list[str]


@dataclass(frozen=True)
class Answer:
    headline: str
    notes: list[str]
    cards: list[Card]


def answer(view: View) -> Answer:
    cards = [
        _compared(view, site, view.primary[site]) if site in view.primary else _alone(view, site) for site in view.sites
    ]
    omitted = [
        f"Test figures leave out the patients whose counts were withheld by {words.listed([*view.withholding])}."
    ] * bool(view.withholding)
    if view.primary:
        return Answer(_headline(view), [_design(view), *omitted, *_rivals(view)], cards)
    pooled = view.scores.pooled
    if pooled is None:
        advice = (
            "It was trained as usual, and the validation loss chose its round. For test figures, a hospital needs more "
            "patients of its smallest class, larger shares in data.split, or a lower data.minCount."
        )
        return Answer("The federated model has no test figures: the hospitals withheld their counts.", [advice], cards)
    auc = "" if pooled.auc is None else f", with an AUC of {words.number(pooled.auc)}"
    headline = (
        f"The federated model classified {words.percent(pooled.accuracy)} of "
        f"{words.counted(pooled.count, 'test image')} correctly{auc}."
    )
    notes = [
        f"The model is {view.details_note}. No test patient helped to train or to choose the model that tested them.",
        *omitted,
        *_rivals(view),
    ]
    if not any(method.arm == "local" for method in view.methods):
        notes.append(
            "No hospital trained alone for comparison, so this does not say whether federating helped. To find out, "
            "add “study: {baselines: [local], folds: 5}” to the spec."
        )
    return Answer(headline, notes, cards)


def _headline(view: View) -> str:
    def sites(verdict: Verdict) -> list[str]:
        return [site for site in view.sites if site in view.primary and view.primary[site].verdict == verdict]

    def named(names: list[str]) -> str:
        return words.listed(names) if len(names) <= 3 else f"{len(names)} of {len(view.sites)} hospitals"

    helped, harmed, unclear = sites("higher"), sites("lower"), sites("noise")
    if not helped and not harmed:
        which = " that gave counts" if set(view.withholding) - view.primary.keys() else ""
        return f"Federating made no clear difference to any hospital{which}: every difference is within noise."
    clauses = [f"{verb} {named(names)}" for verb, names in (("helped", helped), ("did worse for", harmed)) if names]
    rest = f" For {named(unclear)}, the difference is within noise." if unclear else ""
    return f"Federating {', and '.join(clauses)}.{rest}"


def _design(view: View) -> str:
    if view.crossed:
        how = f"over {view.folds} folds of cross-validation"
    else:
        seeds = f", with {view.folds} seeds" if view.folds > 1 else ""
        how = f"on one split{seeds}. One split can show only a large difference; study.folds tests every patient"
    return (
        f"Each hospital’s own patients tested the federated model ({words.recipe(view.featured)}) against the same "
        f"network trained on that hospital’s images alone, {how}."
    )


def _rivals(view: View) -> list[str]:
    """How the other strategies and models did over all sites."""
    notes = []
    for kind, others in (("strategy", "strategies"), ("model", "models")):
        asked = [each for each in view.result.comparisons if each.kind == kind and each.site == view.places[0]]
        asked = [each for each in asked if each.metric == asked[0].metric]
        clauses = [
            f"{words.listed(names)} did {word}"
            for verdict, word in (("higher", "better"), ("lower", "worse"))
            if (names := [words.recipe(each.subject) for each in asked if each.verdict == verdict])
        ]
        if asked:
            outcome = ", and ".join(clauses) or f"the other {others} are within noise"
            notes.append(f"Set against {getattr(asked[0].baseline, kind)} over all hospitals, {outcome}.")
    return notes


def _compared(view: View, site: str, gain: Comparison) -> Card:
    def tested(method: Method) -> list[Figures]:
        folds = [metrics for fold, metrics in view.tested(method, site).items() if fold in gain.folds]
        return [metrics.patients if gain.unit == "patient" else metrics for metrics in folds]

    name = words.METRICS[gain.metric]
    figures = [(words.number(gain.subject_mean), f"{name} federated"), (words.number(gain.baseline_mean), "alone")]
    metric = name + (" per patient" if gain.unit == "patient" else "")
    interval = f" (95% interval {words.signed_span(gain.deciding.interval)})" if gain.deciding else ""
    sentences = [f"Federating changed the {metric} by {words.signed(gain.difference)}{interval}. {_meaning(gain)}"]
    if view.withheld(site):
        sentences.append(f"{_omission(view, site)} Accuracy on the other patients is compared.")
    elif gain.metric != "auc":
        sentences.append("Accuracy is compared because the test patients here lack a class, so there is no AUC.")
    else:
        sentences += _coarse("hospital’s own", tested(gain.baseline)) + _coarse("federated", tested(gain.subject))
    here = [each for each in view.result.comparisons if (each.site, each.metric) == (site, gain.metric)]
    for each in here:
        if each.kind == "sacrifice" and each.baseline == gain.subject:
            centralized = words.mean([getattr(fold, gain.metric) for fold in tested(each.subject)])
            figures.append((words.number(centralized), "centralised"))
            sentences.append(_CENTRALIZED[each.verdict])
    others = [each for each in here if each.kind == "gain" and each.family != PRIMARY and each.verdict == "higher"]
    if others and gain.verdict != "higher":
        names = words.listed([words.recipe(each.subject) for each in others], 3)
        sentences.append(f"Of the other methods tried, {names} did beat training alone.")
    return Card(site, *_VERDICTS[gain.verdict], figures, sentences)


def _meaning(gain: Comparison) -> str:
    if gain.verdict != "noise":
        return "That is more than chance explains."
    if gain.deciding and gain.deciding.p < LEVEL:
        return "That is within noise, once the number of hospitals compared is allowed for."
    return "That is within noise."


def _coarse(whose: str, folds: Sequence[Figures]) -> list[str]:
    bound = words.mean([each.auc_bound for each in folds]) or 0.0
    if bound < _COARSE_BOUND:
        return []
    return [f"The {whose} model’s scores lie so close together that its AUC is known only to ± {bound:.2f}."]


def _omission(view: View, site: str) -> str:
    return (
        f"This hospital withheld its counts of {words.quoted(view.withheld(site))}, so that no class of few patients "
        "can be told from the rest."
    )


def _alone(view: View, site: str) -> Card:
    metrics = view.scores.sites.get(site)
    if metrics is None and site in view.scores.withheld:
        return Card(site, "Counts withheld", "plain", [], [_omission(view, site), "So it has no test figures."])
    if metrics is None:
        return Card(site, "Not tested", "plain", [], ["The model was not tested at this hospital."])
    figures = [(words.percent(metrics.accuracy), "of images right"), (words.number(metrics.auc), "AUC")]
    if metrics.angle_error is not None:
        figures.append((f"{metrics.angle_error:.1f}°", "ANB error"))
    sentences = [_patients(view.result.classes, metrics)]
    support = [each.support for each in metrics.patients.classes]
    if view.withheld(site):
        sentences += [_omission(view, site), "So there is no AUC, and these figures are of the other patients only."]
        return Card(site, "Some counts withheld", "plain", figures, sentences)
    if metrics.auc is None:
        absent = [f"“{name}”" for name, count in zip(view.result.classes, support, strict=True) if not count]
        sentences.append(f"There is no AUC, because no test patient here has the class {words.listed(absent)}.")
        return Card(site, "Not every class tested", "plain", figures, sentences)
    if min(support) < _FEW_PATIENTS:
        sentences.append(f"One class has only {words.counted(min(support), 'test patient')}, so the figures are rough.")
    sentences += _coarse("federated", [metrics])
    if any(each.sensitivity == 0 for each in metrics.classes):
        return Card(site, "Misses a class entirely", "bad", figures, sentences)
    if _beats_guessing(metrics):
        return Card(site, "Better than guessing", "good", figures, sentences)
    sentences.append("These patients do not show that the model does better than guessing.")
    return Card(site, "Not clearly better than guessing", "plain", figures, sentences)


def _patients(classes: list[str], metrics: Metrics) -> str:
    confusion, total = metrics.patients.confusion, metrics.patients.count
    right = sum(row[index] for index, row in enumerate(confusion))
    low, high = wilson(right, total) or (0.0, 1.0)
    sentence = (
        f"The model was right for {right:,} of {words.counted(total, 'test patient')}; for more patients like them, "
        f"expect {words.percent(low)} to {words.percent(high)}."
    )
    found = [
        f"{row[index]:,} of {sum(row):,} with “{name}”"
        for index, (name, row) in enumerate(zip(classes, confusion, strict=True))
        if sum(row)
    ]
    return f"{sentence} It recognised {words.listed(found)}." if 1 < len(found) <= 4 else sentence


def _beats_guessing(metrics: Metrics) -> bool:
    """Mann and Whitney's test of the patients' AUC, which unlike DeLong's interval exists for a perfect ranking."""
    patients = metrics.patients
    pairs = [each.support * (patients.count - each.support) for each in patients.classes]
    reach = roc.mean_over_classes([Z * ((patients.count + 1) / (12 * each)) ** 0.5 + 0.5 / each for each in pairs])
    return patients.auc is not None and reach is not None and patients.auc - reach > 0.5
