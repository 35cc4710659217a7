"""The end of a retraining run: testing the current model, judging the new one, and keeping it in the registry."""

import hashlib

from fedwright.api.messages.protocol import Evaluate
from fedwright.common.tensors import shapes_of
from fedwright.promotion.gate import Gate, Tested, verdict
from fedwright.promotion.recipe import spec_digest
from fedwright.promotion.registry import Registry
from fedwright.promotion.stored_models import StoredModel
from fedwright.results.lineage import Judgement, Milestone, Version
from fedwright.results.schema import Result, RunResult
from fedwright.server.refusals import TooFewSites
from fedwright.server.session import Session
from fedwright.tasks import kind_with
from fedwright.tasks.interface.scoring import Tally

_TREND = 30
_UNTRACED = "it descends from a model whose training patients are unknown"


def promote(session: Session, registry: Registry, result: Result, model: bytes) -> Judgement:
    """A server that resumes finds the version that the one before it stored, and keeps its verdict."""
    version = registry.version_of(result.uid, registry.index())
    if version is None:
        draft = _judged(session, registry, result, model)
        session.checkpoints.confirm()
        version = registry.add(draft, model)
    index, earlier = registry.index(), version.judged_against or version.number - 1
    before = [earlier, *range(version.number - _TREND + 1, version.number)]
    versions = registry.readable(before, index) | {version.number: version}
    return Judgement(
        registry=registry.url,
        verdict=verdict(version, registry.url),
        version=version,
        trend=[_milestone(versions[number]) for number in sorted(versions)],
        earlier=earlier if earlier in versions else None,
        earlier_classes=versions[earlier].classes if earlier in versions else [],
        earlier_data=versions[earlier].data if earlier in versions else {},
    )


def _judged(session: Session, registry: Registry, result: Result, model: bytes) -> Version:
    spec, rival, (run,) = session.launch.spec, session.beginning.rival, result.runs
    assert spec.promotion is not None and result.lineage is not None
    new, leakage = session.state.candidate, session.state.leakage
    current, misfit, old = None, rival and rival.misfit, dict[str, Tally]()
    if rival and not misfit:
        current = registry.version(rival.number)
        stored = StoredModel.of(registry, current)
        if shapes_of(stored.weights) == shapes_of(model):
            old = _test_current(session, run, sorted(new), stored)
        else:
            current, misfit = None, "its tensors are not those of the spec's model"
    sites = [site.name for site in spec.sites]
    tested = {site: Tested(new.get(site), old.get(site), leakage.get(site, "none")) for site in sites}
    decision = Gate(spec.promotion, kind_with(run.head), result.classes).decide(tested, current)
    unfit = [f"it cannot be compared with version {rival.number}, because {misfit}"] if rival and misfit else []
    reasons = [*unfit, *decision.reasons]
    untraced = [] if result.lineage.traced else [_UNTRACED]
    barred = [session.beginning.barred] if session.beginning.barred else []
    incomplete = any(each.missed for each in run.rounds)  # with every site in every round, it might have passed
    return Version(
        number=0,
        experiment=result.name,
        uid=result.uid,
        finished=result.finished,
        results=session.launch.results,
        model=run.model,
        classes=result.classes,
        sha256=hashlib.sha256(model).hexdigest(),
        spec_digest=spec_digest(spec),
        parent=session.beginning.parent,
        judged_against=rival.number if rival else None,
        lineage=result.lineage,
        data=result.data,
        sites=decision.sites,
        outcome="HeldBack" if reasons else "Promoted",
        reasons=reasons,
        works=decision.works,
        notes=[*barred, *untraced, *decision.notes],
        conclusive=decision.conclusive and not (reasons and incomplete),
        current=None,
    )


def _test_current(session: Session, run: RunResult, sites: list[str], model: StoredModel) -> dict[str, Tally]:
    calibration = model.card.calibration
    order = Evaluate(run=0, round=run.best_round, state=None, split="test", variant="current", calibration=calibration)
    try:
        answers = session.test(dict.fromkeys(sites, order), model.weights, 0)
    except TooFewSites as error:  # the new model is trained, and worth keeping
        session.warn(f"The current model could not be tested: {error}.")
        return {}
    return {site: answer.evaluation for site, answer in answers.items()}


def _milestone(version: Version) -> Milestone:
    figures = {site: test.candidate for site, test in version.sites.items() if test.candidate}
    return Milestone(number=version.number, finished=version.finished, outcome=version.outcome, figures=figures)
