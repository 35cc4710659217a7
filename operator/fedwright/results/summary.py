"""The stored model's assessment, as status, the commands and the report word it."""

from fedwright.api.summary import ModelOutcome, ModelSummary, SiteSummary
from fedwright.results.assessment import Assessment, Outcome, assess_stored
from fedwright.results.schema import Result

_OUTCOMES: dict[Outcome, ModelOutcome] = {
    "works": "Works",
    "fails": "Fails",
    "unproven": "Unproven",
    "unknown": "Unknown",
}
OWN_MODELS = "This is of the sites' own models, since the stored part cannot predict alone."


def summarize_model(result: Result) -> ModelSummary:
    assessment, stored = assess_stored(result), next(run for run in result.runs if run.stored)
    sentences = [assessment.message]
    if stored.personal and not stored.global_test:
        sentences.append(OWN_MODELS)
    if result.synthetic:
        sentences.append("The scans are synthetic, so this means nothing clinically.")
    sites = [SiteSummary(name=site, message=_at(site, assessment, stored.test.withheld)) for site in result.data]
    return ModelSummary(outcome=_OUTCOMES[assessment.outcome], message=" ".join(sentences), sites=sites)


def _at(site: str, assessment: Assessment, withheld: list[str]) -> str:
    line = assessment.site_lines.get(site)
    if line is None:
        return "withheld its counts" if site in withheld else "not tested"
    return f"{line}; withheld its other counts" if site in withheld else line
