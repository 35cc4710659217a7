"""A request in plain words. Text that the hub chose freely is quoted, so that it cannot pose as ours."""

import json
import math
from collections.abc import Iterable, Iterator

from fedwright.api.planning import search
from fedwright.api.planning.plan import Run, models, plan, strategies
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.request import Ask
from fedwright.api.resources.sites import Site
from fedwright.api.resources.study import Study
from fedwright.hospital.terms import Terms
from fedwright.tasks import kind_of


def run_count(spec: ExperimentSpec) -> int:
    """At most. A study's run list can be too long to work out for a stranger."""
    study = spec.study or Study()
    groups = (study.folds or study.repeats or 1) * len(models(spec)) * (len({*study.baselines}) + len(strategies(spec)))
    return groups * search.trial_count(study.search) * (1 + len(spec.sites) * study.newcomers)


def most_rounds(spec: ExperimentSpec) -> int:
    return run_count(spec) * max(run.rounds for run in _plain_runs(spec))


def most_epochs(spec: ExperimentSpec, site: Site) -> int:
    """In a round. A search can try more than `training` says, unless the site has a number of its own."""
    ranges = spec.study.search.over if spec.study and spec.study.search and not site.training.local_epochs else []
    tried = [max(each.values or [each.max or 0]) for each in ranges if each.field == "training.localEpochs"]
    return math.ceil(max(tried or [run.steps[site.name].local_epochs for run in _plain_runs(spec)]))


def fewest_sites(spec: ExperimentSpec) -> int:
    """In a round whose weights are sent. A newcomer sits its run out."""
    everyone = len(spec.sites) - bool(spec.study and spec.study.newcomers and len(spec.sites) > 1)
    return min(spec.min_sites or everyone, everyone)


def _plain_runs(spec: ExperimentSpec) -> list[Run]:
    heads = kind_of(spec.task).spec.possible_heads(spec.task)
    singles = [spec.model_copy(update={"study": None, "model": model}) for model in models(spec)]
    return [plan(single, head)[0].first for single in singles for head in heads]


def _listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def summary(ask: Ask, terms: Terms, hub: str) -> str:
    parts = {"Who asks": _who(ask, terms, hub), "What will run": _what(terms), "What will leave": _leaves(terms)}
    parts |= {"Protection": _protection(terms), "What comes back": iter(["The final model and the report."])}
    return "\n".join(f"{title}: {' '.join(sentences)}" for title, sentences in parts.items())


def _who(ask: Ask, terms: Terms, hub: str) -> Iterator[str]:
    yield f"The experiment {ask.experiment}, in the namespace {ask.namespace} of the hub {hub}."
    if ask.schedule:
        yield f"It is a run of the schedule {ask.schedule}, which will ask again."
    others = [site.member or f"{site.name} (at the hub)" for site in terms.spec.sites if site.name != ask.site]
    yield f"The hub says that it also asks {_listed(others)}." if others else "No other site takes part."
    if (least := fewest_sites(terms.spec)) < len(terms.spec.sites):
        yield f"A round may go on with only {least} of the {len(terms.spec.sites)} sites."


def _what(terms: Terms) -> Iterator[str]:
    spec, kind = terms.spec, kind_of(terms.spec.task).spec
    yield (
        f"It trains {_listed(model.name for model in models(spec))} with "
        f"{_listed(strategy.name for strategy in strategies(spec))} on the data set {terms.dataset.name}, "
        f"{kind.purpose.format(outputs=_listed(map(json.dumps, kind.outputs(spec.task))))}."
    )
    rounds, epochs = max(run.rounds for run in _plain_runs(spec)), most_epochs(spec, terms.site)
    yield f"Rounds: at most {rounds}. Passes over the training images in each: at most {epochs}."
    if study := spec.study:
        yield f"It is a study, which trains up to {run_count(spec)} times, for {most_rounds(spec)} rounds in all."
        if study.search:
            yield f"It tries other values of {_listed(each.field for each in study.search.over)}."
        if study.folds:
            yield f"It cross-validates in {study.folds} folds, so patients of the kept test split are trained on too."
        if "local" in study.baselines:
            yield "It also trains a model on this hospital's images alone."
    if spec.start_from:
        yield f"It starts from the stored model {json.dumps(spec.start_from)}."
    if spec.start_despite_opt_out:
        yield "It may carry on from a model that trained on patients who have since opted out."
    if spec.promotion:
        yield "The hub's current model is tested here too, and the new one may replace it in use."


def _leaves(terms: Terms) -> Iterator[str]:
    kind = kind_of(terms.spec.task).spec
    masked = "masked " if terms.spec.privacy.secure_aggregation else ""
    yield f"In each round, the {masked}weights of the model that was trained here."
    if not terms.spec.privacy.differential:
        yield f"The {masked}means and variances of its BatchNorm layers over a sample of the training images."
    if masked:
        yield "How far those weights moved in the round, as one length, also to the other sites."
    yield "Counts of images and patients, the images' mean grey histogram, and a hash of the data set."
    yield f"Losses, {kind.figures_sent}, timings, the device's name and library versions."
    if terms.spec.promotion or terms.spec.start_from:
        yield "Whether an earlier model trained on any of the test patients, or on anyone who has since opted out."
    if terms.spec.privacy.differential:
        yield "The privacy spent so far."
    least = terms.site.data.min_count
    if least and least > 1:
        yield kind.withheld.format(least=least)
    else:
        yield "No count is withheld, however small."
    if terms.site.share_local_model:
        yield "The model trained on this hospital's images alone goes to the hub and the other sites, unmixed."
    yield "No image, file name or patient id."


def _protection(terms: Terms) -> Iterator[str]:
    privacy = terms.spec.privacy
    if privacy.secure_aggregation:
        yield "Secure aggregation: a hub that follows the protocol learns only the sum of all sites' weights."
    else:
        yield "No secure aggregation: the hub sees this hospital's own weights."
    if bound := privacy.differential:
        yield f"Differential privacy: the weights spend at most epsilon {bound.epsilon:g} and delta {bound.delta:g}"
        yield "for one image. Counts and metrics are not covered."
    else:
        yield "No differential privacy: weights can reveal something of the images."
