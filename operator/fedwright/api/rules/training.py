"""Rules for models, strategies and optimisers, most of them derived from the catalog."""

from collections.abc import Iterator

from fedwright.api.catalog import MODELS, STRATEGIES, StrategyEntry
from fedwright.api.planning.plan import strategies
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.training import Optimizer
from fedwright.api.rules.rule import Paths, Rule, every, nodes, some

# Every place where a spec names a model or a strategy.
MODEL_PATHS: Paths = ("model", "study.models[]")
STRATEGY_PATHS: Paths = ("strategy", "study.strategies[]")
_OPTIMIZERS: Paths = ("training.optimizer", "sites[].training.optimizer")

_LOCAL_ONLY = [name for name, entry in STRATEGIES.items() if entry.local_only]
NEED_SGD = [name for name, entry in STRATEGIES.items() if entry.needs_plain_sgd]
_NEED_NORM = [name for name, entry in STRATEGIES.items() if entry.needs_batch_norm]
_WITHOUT_NORM = [name for name, entry in MODELS.items() if not entry.batch_norm]
_WITHOUT_HUB = [name for name, entry in MODELS.items() if not entry.hub]


def named(names: list[str]) -> str:
    """An absent name is the default model or strategy, which no rule restricts."""
    return f"(has(@.name) && @.name in {names})"


def trains_with_cel(names: list[str]) -> str:
    return (
        "(has(spec.study) && has(spec.study.strategies) && size(spec.study.strategies) > 0"
        f" ? spec.study.strategies.exists(s, has(s.name) && s.name in {names})"
        f" : has(spec.strategy) && has(spec.strategy.name) && spec.strategy.name in {names})"
    )


def trains_with(spec: ExperimentSpec, names: list[str]) -> bool:
    """Whether one of these strategies is used. A study's replace `spec.strategy`."""
    return any(strategy.name in names for strategy in strategies(spec))


def _uses(spec: ExperimentSpec, paths: Paths, names: list[str]) -> bool:
    return any(node.name in names for _, node in nodes(spec, paths))


_IS_SGD = (
    "(has(@.name) ? @.name == 'sgd' : spec.?training.?optimizer.?name.hasValue()"
    f" ? spec.training.optimizer.name == 'sgd' : {some(STRATEGY_PATHS, named(NEED_SGD))})"
)


def _is_sgd(optimizer: Optimizer, spec: ExperimentSpec) -> bool:
    name = optimizer.name or spec.training.optimizer.name
    return name == "sgd" if name else _uses(spec, STRATEGY_PATHS, NEED_SGD)


def _settings_rules(name: str, entry: StrategyEntry) -> Iterator[Rule]:
    is_default = ExperimentSpec.model_fields["strategy"].default.name == name
    other = f"(has(@.name) ? @.name != '{name}' : {str(not is_default).lower()}) || !has(@.settings)"
    known = [*entry.settings]
    yield Rule(
        STRATEGY_PATHS,
        f"{name} has no such setting; use only {', '.join(known)}" if known else f"{name} has no settings; remove them",
        f"{other} || " + (f"@.settings.all(k, k in {known})" if known else "size(@.settings) == 0"),
        lambda strategy, _: strategy.name != name or strategy.settings.keys() <= entry.settings.keys(),
    )
    maxima = {key: setting.maximum for key, setting in entry.settings.items()}
    if maxima:
        yield Rule(
            STRATEGY_PATHS,
            f"a setting of {name} is too large; keep " + ", ".join(f"{k} at most {v:.7g}" for k, v in maxima.items()),
            f"{other} || " + " && ".join(f"(!has(@.settings.{k}) || @.settings.{k} <= {v})" for k, v in maxima.items()),
            lambda strategy, _: (
                strategy.name != name or all(strategy.settings.get(k, 0) <= v for k, v in maxima.items())
            ),
        )


def _size_rule(name: str, size: int) -> Rule:
    return Rule(
        MODEL_PATHS,
        f"the images are too small for {name}; set task.imageSize to at least {size}",
        f"!{named([name])} || !has(spec.task.imageSize) || spec.task.imageSize >= {size}",
        lambda model, spec: model.name != name or (spec.task.image_size or size) >= size,
    )


def _sites_rule(name: str, least: int) -> Rule:
    return Rule(
        STRATEGY_PATHS,
        f"{name} needs at least {least} sites in every round; add sites, raise minSites, or choose another strategy",
        f"!{named([name])} || (has(spec.minSites) ? spec.minSites : size(spec.sites)) >= {least}",
        lambda strategy, spec: strategy.name != name or (spec.min_sites or len(spec.sites)) >= least,
    )


TRAINING_RULES = (
    Rule(
        MODEL_PATHS,
        "this model has no published ImageNet weights; supply model.weights, or remove pretrained: true",
        f"!{named(_WITHOUT_HUB)} || !has(@.pretrained) || !@.pretrained || has(@.weights)",
        lambda model, _: model.name not in _WITHOUT_HUB or not model.pretrained or model.weights,
    ),
    Rule(
        MODEL_PATHS,
        "pretrained: false and weights contradict each other; keep one",
        "!has(@.weights) || !has(@.pretrained) || @.pretrained",
        lambda model, _: not model.weights or model.pretrained is not False,
    ),
    Rule(
        MODEL_PATHS,
        "in a cluster, weights come from the bucket; upload the file and give its s3:// URL",
        "!has(@.weights) || @.weights.startsWith('s3://')",
        lambda model, _: not model.weights or model.weights.startswith("s3://"),
        "cluster",
    ),
    *(_size_rule(name, entry.min_image_size) for name, entry in MODELS.items() if entry.min_image_size > 32),
    Rule(
        STRATEGY_PATHS,
        f"there is no such strategy; choose one of {', '.join(STRATEGIES)}",
        None,
        lambda strategy, _: strategy.name in STRATEGIES,
    ),
    *(rule for name, entry in STRATEGIES.items() for rule in _settings_rules(name, entry)),
    *(_sites_rule(name, entry.least_sites) for name, entry in STRATEGIES.items() if entry.least_sites > 1),
    Rule(
        STRATEGY_PATHS,
        "this strategy shows each site's weights to the others, so only `fedwright run` offers it; choose another",
        f"!{named(_LOCAL_ONLY)}",
        lambda strategy, _: strategy.name not in _LOCAL_ONLY,
        "cluster",
    ),
    Rule(
        STRATEGY_PATHS,
        f"this strategy needs BatchNorm layers, which {' and '.join(_WITHOUT_NORM)} lack; choose another model",
        f"!{named(_NEED_NORM)} || {every(MODEL_PATHS, '!' + named(_WITHOUT_NORM))}",
        lambda strategy, spec: strategy.name not in _NEED_NORM or not _uses(spec, MODEL_PATHS, _WITHOUT_NORM),
    ),
    Rule(
        _OPTIMIZERS,
        f"{' or '.join(NEED_SGD)} needs plain SGD; set name: sgd, without momentum",
        "(!has(@.name) || @.name == 'sgd') && (!has(@.momentum) || @.momentum == 0.0)"
        f" || {every(STRATEGY_PATHS, '!' + named(NEED_SGD))}",
        lambda optimizer, spec: (
            (optimizer.name in (None, "sgd") and not optimizer.momentum) or not _uses(spec, STRATEGY_PATHS, NEED_SGD)
        ),
    ),
    Rule(
        _OPTIMIZERS,
        "momentum belongs to SGD; set name: sgd, or use beta1",
        f"!has(@.momentum) || {_IS_SGD}",
        lambda optimizer, spec: optimizer.momentum is None or _is_sgd(optimizer, spec),
    ),
    Rule(
        _OPTIMIZERS,
        "beta1 and beta2 belong to adam and adamw; remove them, or change the optimiser",
        f"!(has(@.beta1) || has(@.beta2)) || !{_IS_SGD}",
        lambda optimizer, spec: (optimizer.beta1, optimizer.beta2) == (None, None) or not _is_sgd(optimizer, spec),
    ),
)
