"""The stored model's assessment, as status, the commands and the report word it."""

from fedwright.api.resources.model_summary import ModelOutcome, ModelSummary, SiteSummary
from fedwright.results.schema import Result
from fedwright.tasks.classification.assessment import Assessment, Outcome, assess_stored
from fedwright.tasks.classification.metrics import Metrics, Scores

_OUTCOMES: dict[Outcome, ModelOutcome] = {
    "works": "Works",
    "fails": "Fails",
    "unproven": "Unproven",
    "unknown": "Unknown",
}
OWN_MODELS = "This is of the sites' own models, since the stored part cannot predict alone."


def summarize_model(result: Result) -> ModelSummary:
    assessment, stored = assess_stored(result), next(run for run in result.runs if run.stored)
    opening = headline(assessment, stored.global_test or stored.test)
    sentences = [opening + assessment.message.removeprefix(assessment.headline)]
    if stored.personal and not stored.global_test:
        sentences.append(OWN_MODELS)
    if result.synthetic:
        sentences.append("The scans are synthetic, so this means nothing clinically.")
    sites = [SiteSummary(name=site, message=_at(site, assessment, stored.test.withheld)) for site in result.data]
    return ModelSummary(outcome=_OUTCOMES[assessment.outcome], message=" ".join(sentences), sites=sites)


def headline(assessment: Assessment, scores: Scores) -> str:
    """So that a large site's patients do not hide how the model does at a small one."""
    weak = [site for site, metrics in scores.sites.items() if is_often_wrong(metrics)]
    if not (assessment.works and weak):
        return assessment.headline
    where = " and ".join(weak) if len(weak) < 3 else f"{len(weak)} sites"
    return f"{assessment.headline} overall, but is often wrong at {where}"


def is_often_wrong(metrics: Metrics) -> bool:
    """Whether it is wrong for most patients of some class."""
    return any(each.sensitivity is not None and each.sensitivity < 0.5 for each in metrics.patients.classes)


def _at(site: str, assessment: Assessment, withheld: list[str]) -> str:
    line = assessment.site_lines.get(site)
    if line is None:
        return "withheld its counts" if site in withheld else "not tested"
    return f"{line}; withheld its other counts" if site in withheld else line
