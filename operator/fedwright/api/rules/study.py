"""Rules for studies and the quorum."""

from fedwright.api.planning.search import trial_count
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.study import Search, Study
from fedwright.api.rules.rule import Rule

MAX_TRIALS, MAX_RUNS = 1000, 20_000

_MAX_RANGES = Search.model_json_schema()["properties"]["over"]["maxItems"]
# CEL has no product of a list.
_GRID = " * ".join(
    f"(size(@.search.over) > {n} && has(@.search.over[{n}].values) ? size(@.search.over[{n}].values) : 1)"
    for n in range(_MAX_RANGES)
)
_TRIALS = (
    "(!has(@.search) ? 1 : has(@.search.method) && @.search.method == 'random'"
    f" ? (has(@.search.trials) ? @.search.trials : {Search.model_fields['trials'].default}) : {_GRID})"
)
_MODELS, _STRATEGIES = (
    f"(has(@.{name}) && size(@.{name}) > 0 ? size(@.{name}) : 1)" for name in ("models", "strategies")
)
_RUNS = (
    f"((has(@.baselines) ? size(@.baselines) : 0) + {_STRATEGIES}"
    " * (has(@.newcomers) && @.newcomers ? 1 + size(spec.sites) : 1))"
    f" * {_MODELS} * (has(@.folds) ? @.folds : has(@.repeats) ? @.repeats : 1) * {_TRIALS}"
)


def _runs(study: Study, spec: ExperimentSpec) -> int:
    """At least as many as the plan holds, without making it."""
    arms = len(study.baselines) + (len(study.strategies) or 1) * (1 + study.newcomers * len(spec.sites))
    return arms * (len(study.models) or 1) * (study.folds or study.repeats or 1) * trial_count(study.search)


STUDY_RULES = (
    Rule(
        ("minSites",),
        "the quorum is larger than the number of sites; lower it, or add sites",
        "@ <= size(spec.sites)",
        lambda quorum, spec: quorum <= len(spec.sites),
    ),
    Rule(
        ("study.baselines",),
        "centralized pools the images, so only `fedwright run` offers it; remove it",
        "!('centralized' in @)",
        lambda baselines, _: "centralized" not in baselines,
        "cluster",
    ),
    Rule(
        ("study",),
        "folds and repeats contradict each other; keep one",
        "!has(@.folds) || !has(@.repeats)",
        lambda study, _: not (study.folds and study.repeats),
    ),
    Rule(
        ("study",),
        f"the grid has more than {MAX_TRIALS:,} combinations; list fewer values, or set search.method: random",
        f"{_TRIALS} <= {MAX_TRIALS}",
        lambda study, _: trial_count(study.search) <= MAX_TRIALS,
    ),
    Rule(
        ("study",),
        f"the study has more than {MAX_RUNS:,} runs (arms and newcomers, times models, folds and trials); split it",
        f"{_RUNS} <= {MAX_RUNS}",
        lambda study, spec: _runs(study, spec) <= MAX_RUNS,
    ),
)
