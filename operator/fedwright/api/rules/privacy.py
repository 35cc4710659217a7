"""Rules for secure aggregation and differential privacy. Each refuses a spec that would break the guarantee."""

from collections.abc import Callable
from typing import Any

from fedwright.api.catalog import STRATEGIES, StrategyEntry
from fedwright.api.messages.protocol import LEAST_SITES
from fedwright.api.resources.experiment import ExperimentSpec
from fedwright.api.resources.training import SiteTraining
from fedwright.api.rules.rule import Paths, Rule
from fedwright.api.rules.training import STRATEGY_PATHS, trains_with, trains_with_cel

_UNSUPPORTED = [name for name, entry in STRATEGIES.items() if not entry.masking]


def _rule(message: str, cel: str, holds: Callable[[ExperimentSpec], object]) -> Rule:
    return Rule(("privacy.secureAggregation",), message, f"!@ || ({cel})", lambda on, spec: not on or holds(spec))


MASKING_RULES = (
    _rule(
        f"it needs at least {LEAST_SITES} sites, since of two each could work out the other's update; add a site",
        f"size(spec.sites) >= {LEAST_SITES}",
        lambda spec: len(spec.sites) >= LEAST_SITES,
    ),
    Rule(
        ("privacy.secureAggregation",),
        "the hub knows its own sites' updates, and the rest of the sum would be the one member's; add a second member",
        "!@ || !spec.sites.exists_one(s, has(s.member))",
        lambda on, spec: not on or len({site.member for site in spec.sites if site.member}) != 1,
        "cluster",
    ),
    _rule(
        "the masks cancel only if every site answers; remove minSites",
        "!has(spec.minSites) || spec.minSites >= size(spec.sites)",
        lambda spec: (spec.min_sites or len(spec.sites)) >= len(spec.sites),
    ),
    _rule(
        "the server sees only the sites' mean, so no strategy that reads each site's update can work; choose one of "
        + ", ".join(name for name in STRATEGIES if name not in _UNSUPPORTED),
        f"!{trains_with_cel(_UNSUPPORTED)}",
        lambda spec: not trains_with(spec, _UNSUPPORTED),
    ),
    _rule(
        "a shared local model is one site's update in the clear; remove shareLocalModel",
        "spec.sites.all(s, !has(s.shareLocalModel) || !s.shareLocalModel)",
        lambda spec: not any(site.share_local_model for site in spec.sites),
    ),
    _rule(
        "the sums with and without a newcomer differ by its update; remove study.newcomers",
        "!has(spec.study) || !has(spec.study.newcomers) || !spec.study.newcomers",
        lambda spec: not (spec.study and spec.study.newcomers),
    ),
    _rule(
        "two trials' sums could differ by one site's update alone; remove study.search, or the sites' own training",
        "!has(spec.study) || !has(spec.study.search) || spec.sites.all(s, !has(s.training))",
        lambda spec: not (spec.study and spec.study.search and any(s.training != SiteTraining() for s in spec.sites)),
    ),
    _rule(
        "masked updates look random, so they cannot be compressed; remove training.compression",
        "!has(spec.training) || !has(spec.training.compression) || spec.training.compression == 'none'",
        lambda spec: spec.training.compression == "none",
    ),
)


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
