"""The report's opening: whether the stored model works, and what it did for each hospital's patients."""

from dataclasses import dataclass, field

from fedwright.common.text import sentences
from fedwright.results.report import wording
from fedwright.results.report.parts import Card, Tone
from fedwright.results.schema import Comparison
from fedwright.results.summary import OWN_MODELS
from fedwright.tasks.interface.report import Report
from fedwright.tasks.interface.scoring import Metrics, Outcome

_MOST_CLAUSES = 3
_TONES: dict[Outcome, Tone] = {"works": "good", "fails": "bad", "unproven": "bad", "unknown": "plain"}


@dataclass(frozen=True)
class Answer:
    headline: str
    notes: list[str]
    cards: list[Card]
    tone: Tone = "plain"
    footnotes: list[str] = field(default_factory=list)


def answer(view: Report) -> Answer:
    assessment = view.assessment
    cards = [_card(view, site) for site in view.sites]
    notes = [f"{assessment.why} {sentences(assessment.cautions, _MOST_CLAUSES)}".rstrip()]
    if view.own_models:
        notes.append(OWN_MODELS)
    if view.scores.pooled is None:
        notes.append(
            "The model has no test figures. It was trained as usual, and the validation loss chose its round. For test "
            f"figures, a hospital needs more {view.scarce}, larger shares in data.split, or a lower "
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
    tone = "plain" if has_doubts else _TONES[assessment.outcome]
    return Answer(f"{assessment.qualified_headline}.", notes, cards, tone, footnotes)


def rivals(view: Report) -> list[str]:
    """How the other strategies and models did over all sites."""
    notes = []
    for kind, others in (("strategy", "strategies"), ("model", "models")):
        asked = [each for each in view.result.comparisons if each.kind == kind and each.site == view.places[0]]
        asked = [each for each in asked if each.metric == asked[0].metric]
        clauses = [
            f"{wording.listed(names)} did {word}"
            for word in ("better", "worse")
            if (names := [wording.recipe(each.subject) for each in asked if judged(view, each) == word])
        ]
        if asked:
            outcome = ", and ".join(clauses) or f"the other {others} are within noise"
            measure = view.metrics[asked[0].metric].title
            notes.append(f"Set against {getattr(asked[0].baseline, kind)} by {measure} over all hospitals, {outcome}.")
    return notes


def judged(view: Report, comparison: Comparison) -> str:
    """Whether the subject is "better", "worse" or within "noise"."""
    if comparison.verdict == "noise":
        return "noise"
    return "better" if (comparison.verdict == "higher") == view.metrics[comparison.metric].higher_is_better else "worse"


def _origin(view: Report) -> str:
    stored = view.stored
    fold = f" of {view.unit} {stored.fold + 1} of {view.folds}" if view.folds > 1 else ""
    shared = " It is the shared model, without any hospital’s private part." if stored.global_test else ""
    return (
        f"The stored model is a {stored.model} network, federated with the strategy {stored.strategy}, as it was "
        f"after round {stored.best_round}{fold}.{shared}"
    )


def _separation(view: Report) -> str:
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


def _card(view: Report, site: str) -> Card:
    if metrics := view.scores.sites.get(site):
        return view.card(_verdict(view, site, metrics), metrics)
    if fault := view.assessment.site_faults.get(site):
        return Card(site, "Does not work here", "bad", [sentences([fault], 1), view.omission(site)])
    if site in view.scores.withheld:
        return Card(site, "Counts withheld", "plain", [view.omission(site), "So it has no test figures."])
    return Card(site, "Not tested", "plain", ["The model was not tested at this hospital."])


def _verdict(view: Report, site: str, metrics: Metrics) -> Card:
    """From this site's patients alone. A model that fails elsewhere gets no praise here."""
    if fault := view.assessment.site_faults.get(site):
        return Card(site, "Does not work here", "bad", [sentences([fault], 1)])
    here = view.assessed(metrics)
    if here.outcome == "fails":
        return Card(site, view.badges.fails, "bad", [here.why])
    if site in view.assessment.weak_sites:
        return Card(site, "Often wrong here", "bad", [view.weakness, here.why])
    tone: Tone = "good" if here.works and view.assessment.works else "plain"
    return Card(site, getattr(view.badges, here.outcome), tone, [] if here.outcome == "unknown" else [here.why])
