"""Rules for studies and the quorum."""

from fedwright.api.rule import Rule

_RANGES = ("study.search.over[]",)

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
        _RANGES,
        "the range is unclear; give either values, or min and a larger max",
        "has(@.values) ? !has(@.min) && !has(@.max) : has(@.min) && has(@.max) && @.min < @.max",
        lambda over, _: (
            (over.min, over.max) == (None, None)
            if over.values
            else None not in (over.min, over.max) and over.min < over.max
        ),
    ),
    Rule(
        _RANGES,
        "a log scale cannot reach 0; make min positive",
        "!has(@.scale) || @.scale != 'log' || !has(@.min) || @.min > 0.0",
        lambda over, _: over.scale != "log" or over.min is None or over.min > 0,
    ),
    Rule(
        ("study.search",),
        "a grid cannot cover an interval; list values, or set method: random",
        "has(@.method) && @.method == 'random' || @.over.all(each, has(each.values))",
        lambda search, _: search.method == "random" or all(over.values for over in search.over),
    ),
)
