"""From the finished runs to the stored model and result."""

import safetensors.numpy

from fedwright.api.model_card import ModelCard, with_hash
from fedwright.api.planning.plan import POOLED, TrialGroup
from fedwright.api.resources.study import Study
from fedwright.data.across_sites import shared_warnings
from fedwright.results.schema import Environment, Result, RunResult
from fedwright.server.checkpoints.state import GroupResults
from fedwright.server.rounds import selection
from fedwright.server.session import Session
from fedwright.server.workflows.start import lineage_of


def conclude(session: Session, groups: list[TrialGroup]) -> tuple[Result, bytes]:
    launch, state, get = session.launch, session.state, session.checkpoints.get
    spec, study = launch.spec, launch.spec.study or Study()
    results = [GroupResults.model_validate_json(get(finished.results)).runs for finished in state.finished]
    chosen = selection.stored_group(groups, results, [finished.complete for finished in state.finished])
    finished = state.finished[chosen.index]
    stored = results[chosen.index][0] = results[chosen.index][0].model_copy(update={"stored": True})
    assert finished.weights is not None
    card = ModelCard.of(
        next(run for run in chosen.trials if run.index == finished.run),
        spec,
        stored.calibration or session.scoring.uncalibrated(stored.best_validation),
        complete=finished.complete,
    )
    sites = {name: each for name, each in sorted(session.federation.descriptions.items()) if name != POOLED}
    result = Result(
        name=launch.name,
        uid=launch.uid,
        finished=state.saved,
        classes=card.classes,
        synthetic=any(site.data.synthetic for site in spec.sites),
        spec=spec,
        data={name: each.data for name, each in sites.items()},
        environments={
            name: Environment(device=each.device, precision=each.precision, versions=each.versions)
            for name, each in sites.items()
        },
        privacy=dict(sorted(state.privacy.items())),
        lineage=lineage_of(session, study.folds),
        shared_patients=launch.shared_patients,
        warnings=[*shared_warnings(launch.shared_patients), *state.warnings, *_absences(groups, results)],
        resampling="folds" if study.folds else "repeats" if study.repeats else "split",
        runs=[run for runs in results for run in runs],
        comparisons=[],
        files={},
    )
    return result, with_hash(safetensors.numpy.save(safetensors.numpy.load(get(finished.weights)), card.metadata()))


def _absences(groups: list[TrialGroup], results: list[list[RunResult]]) -> list[str]:
    """Which rounds went without which site."""
    missed: dict[str, dict[str, list[int]]] = {}
    for group, runs in zip(groups, results, strict=True):
        for each in (each for run in runs for each in run.rounds):
            for site in each.missed:
                missed.setdefault(site, {}).setdefault(group.title, []).append(each.round)
    warnings = []
    for site, titled in sorted(missed.items()):
        where = [f"{_spans(each)} of {title}" if len(groups) > 1 else _spans(each) for title, each in titled.items()]
        warnings.append(f"Site {site} is not in {'; '.join(where)}.")
    return warnings


def _spans(rounds: list[int]) -> str:
    among = set(rounds)
    firsts, lasts = [n for n in rounds if n - 1 not in among], [n for n in rounds if n + 1 not in among]
    spans = (f"{first}–{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True))
    return f"{'rounds' if len(rounds) > 1 else 'round'} {', '.join(spans)}"
