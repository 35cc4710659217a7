"""The stored model's assessment, as status, the commands and the report word it."""

from fedwright.api.resources.model_summary import ModelSummary, SiteSummary
from fedwright.results.schema import Result
from fedwright.tasks import kind_with
from fedwright.tasks.interface.scoring import Assessment

OWN_MODELS = "This is of the sites' own models, since the stored part cannot predict alone."


def assess_stored(result: Result) -> Assessment:
    """Of `model.safetensors`, or of the sites' own models where that file cannot predict alone."""
    stored = result.stored
    return kind_with(stored.head).scoring.assess(stored.global_test or stored.test, result.classes)


def summarize_model(result: Result) -> ModelSummary:
    assessment, stored = assess_stored(result), result.stored
    sentences = [assessment.qualified_headline + assessment.message.removeprefix(assessment.headline)]
    if stored.personal and not stored.global_test:
        sentences.append(OWN_MODELS)
    if result.synthetic:
        sentences.append("The scans are synthetic, so this means nothing clinically.")
    sites = [SiteSummary(name=site, message=_at(site, assessment, stored.test.withheld)) for site in result.data]
    return ModelSummary(outcome=assessment.outcome.capitalize(), message=" ".join(sentences), sites=sites)


def _at(site: str, assessment: Assessment, withheld: list[str]) -> str:
    line = assessment.site_lines.get(site)
    if line is None:
        return "withheld its counts" if site in withheld else "not tested"
    return f"{line}; withheld its other counts" if site in withheld else line
