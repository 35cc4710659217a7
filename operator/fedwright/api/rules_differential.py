"""Rules for differential privacy: the training images may reach a model only through the noisy gradient."""

from collections.abc import Callable
from typing import Any

from fedwright.api.catalog import STRATEGIES, StrategyEntry
from fedwright.api.rule import Paths, Rule
from fedwright.api.rules_training import STRATEGY_PATHS


def _refuse(at: Paths, message: str, cel: str, applies: Callable[[Any], object]) -> Rule:
    return Rule(
        at,
        message,
        f"!spec.?privacy.?differential.hasValue() || !({cel})",
        lambda node, spec: spec.privacy.differential is None or not applies(node),
    )


def _strategy(name: str, entry: StrategyEntry) -> Rule:
    why = "may learn from the images outside the noisy gradient"
    if entry.needs_batch_norm:
        why = "needs BatchNorm, which differential privacy replaces"
    message = f"{name} {why}; choose another strategy, or remove privacy.differential"
    return _refuse(STRATEGY_PATHS, message, f"has(@.name) && @.name == '{name}'", lambda node: node.name == name)


DIFFERENTIAL_RULES = (
    *(_strategy(name, entry) for name, entry in STRATEGIES.items() if not entry.differential_privacy),
    _refuse(
        ("training.classWeights",),
        "balanced weights come from the labels without noise; remove them, or remove privacy.differential",
        "@ == 'balanced'",
        lambda weights: weights == "balanced",
    ),
    Rule(
        ("study.baselines",),
        "centralized trains outside the sites' privacy budgets; remove it, or remove privacy.differential",
        None,
        lambda baselines, spec: spec.privacy.differential is None or "centralized" not in baselines,
        "local",  # a cluster refuses it in any case
    ),
    _refuse(
        ("study.newcomers",),
        "a newcomer is fitted outside its privacy budget; remove newcomers, or remove privacy.differential",
        "@",
        bool,
    ),
)
