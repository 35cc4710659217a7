"""The report's opening: whether the stored model works, and what it did for each hospital's patients."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fedwright.results.report import wording
from fedwright.results.report.tables import Table
from fedwright.results.report.view import View
from fedwright.results.summary import OWN_MODELS, headline, is_often_wrong
from fedwright.tasks.classification.assessment import Outcome, Tally, sentences
from fedwright.tasks.classification.metrics import Figures, Metrics

Tone = Literal["good", "bad", "plain"]

_FEW_PATIENTS = 10
_COARSE_BOUND = 0.05
_MOST_CLASSES = 8
_MOST_CLAUSES = 3
_TONES: dict[Outcome, Tone] = {"works": "good", "fails": "bad", "unproven": "bad", "unknown": "plain"}


@dataclass(frozen=True)
class Card:
    site: str
    badge: str
    tone: Tone
    figures: list[tuple[str, str]]
    """Values and their labels."""
    sentences: list[str]
    table: Table | None = None


@dataclass(frozen=True)
class Answer:
    headline: str
    notes: list[str]
    cards: list[Card]
    tone: Tone = "plain"
    footnotes: list[str] = field(default_factory=list)


def answer(view: View) -> Answer:
    assessment = view.assessment
    cards = [_card(view, site) for site in view.sites]
    notes = [f"{assessment.why} {sentences(assessment.cautions, _MOST_CLAUSES)}".rstrip()]
    if view.own_models:
        notes.append(OWN_MODELS)
    if view.scores.pooled is None:
        notes.append(
            "The model has no test figures. It was trained as usual, and the validation loss chose its round. For test "
            "figures, a hospital needs more patients of its smallest class, larger shares in data.split, or a lower "
            "data.minCount."
        )
    footnotes = [f"{_origin(view)} {_separation(view)}"]
    if not any(method.arm == "local" for method in view.methods):
        footnotes.append(
            "No hospital trained alone for comparison, so this does not say whether federating helped. To find out, "
            "add “study: {baselines: [local], folds: 5}” to the spec."
        )
    if not view.primary:
        footnotes += rivals(view)
    has_doubts = assessment.works and any(card.tone == "bad" for card in cards)
    return Answer(
        f"{headline(assessment, view.scores)}.",
        notes,
        cards,
        "plain" if has_doubts else _TONES[assessment.outcome],
        footnotes,
    )


def rivals(view: View) -> list[str]:
    """How the other strategies and models did over all sites."""
    notes = []
    for kind, others in (("strategy", "strategies"), ("model", "models")):
        asked = [each for each in view.result.comparisons if each.kind == kind and each.site == view.places[0]]
        asked = [each for each in asked if each.metric == asked[0].metric]
        clauses = [
            f"{wording.listed(names)} did {word}"
            for verdict, word in (("higher", "better"), ("lower", "worse"))
            if (names := [wording.recipe(each.subject) for each in asked if each.verdict == verdict])
        ]
        if asked:
            outcome = ", and ".join(clauses) or f"the other {others} are within noise"
            measure = wording.METRICS[asked[0].metric]
            notes.append(f"Set against {getattr(asked[0].baseline, kind)} by {measure} over all hospitals, {outcome}.")
    return notes


def coarse(whose: str, folds: Sequence[Figures]) -> list[str]:
    bound = wording.mean([each.auc_bound for each in folds]) or 0.0
    if bound < _COARSE_BOUND:
        return []
    return [f"The {whose} model’s scores lie so close together that its AUC may be off by {bound:.2f}."]


def omission(view: View, site: str) -> str:
    return (
        f"This hospital withheld its counts of {wording.quoted(view.withheld(site))}, so that no class of few patients "
        "can be told from the rest."
    )


def _origin(view: View) -> str:
    stored = view.stored
    fold = f" of {view.unit} {stored.fold + 1} of {view.folds}" if view.folds > 1 else ""
    shared = " It is the shared model, without any hospital’s private part." if stored.global_test else ""
    return (
        f"The stored model is a {stored.model} network, federated with the strategy {stored.strategy}, as it was "
        f"after round {stored.best_round}{fold}.{shared}"
    )


def _separation(view: View) -> str:
    """Only what was checked."""
    apart = "Within each hospital, no test patient helped to train or to choose the model."
    if len(view.sites) == 1:
        return apart
    if view.result.shared_patients is None:
        return f"{apart} Whether the same patient or image is also at another hospital was not checked."
    return (
        f"{apart} The hospitals’ images were compared, and none was used at two of them. A patient who has different "
        "images at two hospitals would not be noticed."
    )


def _card(view: View, site: str) -> Card:
    metrics = view.scores.sites.get(site)
    if metrics is None and (fault := view.assessment.site_faults.get(site)):
        return Card(site, "Does not work here", "bad", [], [sentences([fault], 1), omission(view, site)])
    if metrics is None and site in view.scores.withheld:
        return Card(site, "Counts withheld", "plain", [], [omission(view, site), "So it has no test figures."])
    if metrics is None:
        return Card(site, "Not tested", "plain", [], ["The model was not tested at this hospital."])
    badge, tone, said = _verdict(view, site, metrics)
    support = dict(zip(view.result.classes, (each.support for each in metrics.patients.classes), strict=True))
    if view.withheld(site):
        said += [omission(view, site), "These figures are of the other patients only."]
    elif absent := [f"“{name}”" for name, count in support.items() if not count]:
        said.append(f"No test patient here has the class {wording.listed(absent)}.")
    if (fewest := min(filter(None, support.values()))) < _FEW_PATIENTS:
        said.append(f"One class has only {wording.counted(fewest, 'test patient')}, so the figures are rough.")
    said += coarse("stored", [metrics.patients])

    tallies = [each for each in view.assessment.tallies[site] if each.name not in view.withheld(site)]
    figures, table = [], None
    if len(tallies) == 1:
        found, missed, flagged = _counts(tallies[0])
        figures = [(found, f"with {tallies[0].name} found"), (missed, "missed"), (flagged, "falsely flagged")]
    elif len(tallies) <= _MOST_CLASSES:
        rows = [[each.name, *_counts(each)] for each in tallies]
        table = Table(f"Test patients at {site}", ["Class", "Found", "Missed", "Falsely flagged"], rows)
    else:
        said.insert(0, f"It {view.assessment.site_lines[site]}.")
    if metrics.angle_error is not None:
        figures.append((f"{metrics.angle_error:.1f}°", "ANB error"))
    return Card(site, badge, tone, figures, said, table)


def _counts(tally: Tally) -> tuple[str, str, str]:
    return (
        f"{tally.found:,} of {tally.patients:,}",
        f"{tally.missed:,}",
        f"{tally.falsely_flagged:,} of {tally.others:,}",
    )


def _verdict(view: View, site: str, metrics: Metrics) -> tuple[str, Tone, list[str]]:
    """From the model's decisions on this site's patients. A model that fails elsewhere gets no praise here."""
    if fault := view.assessment.site_faults.get(site):
        return "Does not work here", "bad", [sentences([fault], 1)]
    here = view.assessed(metrics)
    if here.outcome == "fails":
        return "Misses a class here", "bad", [here.why]
    if is_often_wrong(metrics):
        return "Often wrong here", "bad", ["It is wrong for most patients of a class.", here.why]
    if here.outcome == "unknown":
        return "Only one class tested", "plain", []
    if here.outcome == "unproven":
        return "Not shown to work here", "plain", [here.why]
    return "Better than guessing", "good" if view.assessment.works else "plain", [here.why]
