"""Rules for a search's ranges: every setting that it tries must be one that the user could have typed."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fedwright.api.catalog import STRATEGIES
from fedwright.api.planning.search import STRATEGY_FIELD
from fedwright.api.resources.study import Range
from fedwright.api.resources.training import Optimizer, SiteTraining
from fedwright.api.rules.rule import Rule, distinct
from fedwright.api.rules.training import NEED_SGD, trains_with, trains_with_cel

_RANGES = ("study.search.over[]",)
_OPTIMIZER = "training.optimizer."
_MOMENTUM, _BETAS = f"{_OPTIMIZER}momentum", [f"{_OPTIMIZER}beta1", f"{_OPTIMIZER}beta2"]
_LAST_DRAW = 0.9999
"""Draws keep four digits, so a larger one could become 1."""

_OWNERS = {
    STRATEGY_FIELD + setting: [name for name, other in STRATEGIES.items() if setting in other.settings]
    for entry in STRATEGIES.values()
    for setting in entry.settings
}
_COMPARISONS = {
    "minimum": (">=", operator.ge, "at least"),
    "exclusiveMinimum": (">", operator.gt, "above"),
    "maximum": ("<=", operator.le, "at most"),
    "exclusiveMaximum": ("<", operator.lt, "below"),
}


@dataclass(frozen=True)
class _Bounds:
    limits: tuple[tuple[str, float], ...]
    """JSON Schema's keywords, with their numbers."""
    whole: bool = False

    def __str__(self) -> str:
        limits = " and ".join(f"{_COMPARISONS[keyword][2]} {limit:,.0f}" for keyword, limit in self.limits)
        return f"whole, {limits}" if self.whole else limits

    def cel(self, number: str) -> str:
        tests = [f"{number} {_COMPARISONS[keyword][0]} {float(limit)}" for keyword, limit in self.limits]
        if self.whole:
            tests.append(f"{number} == double(int({number}))")
        return " && ".join(tests)

    def hold(self, over: Range) -> bool:
        numbers = [number for number in (*(over.values or ()), over.min, over.max) if number is not None]
        inside = all(_COMPARISONS[keyword][1](number, limit) for number in numbers for keyword, limit in self.limits)
        return inside and (not self.whole or all(number % 1 == 0 for number in numbers))


def _bounds() -> Iterator[tuple[str, _Bounds]]:
    for prefix, model in (("training.", SiteTraining), (_OPTIMIZER, Optimizer)):
        for name, field in model.model_json_schema()["properties"].items():
            schema = field.get("anyOf", [field])[0]
            if limits := tuple((keyword, schema[keyword]) for keyword in _COMPARISONS if keyword in schema):
                yield prefix + name, _Bounds(limits, schema["type"] == "integer")
    for field, owners in _OWNERS.items():
        maximum = min(STRATEGIES[name].settings[field.removeprefix(STRATEGY_FIELD)].maximum for name in owners)
        yield field, _Bounds((("minimum", 0), ("maximum", maximum)))


def _bounds_rule(bounds: _Bounds, fields: list[str]) -> Rule:
    names = ", ".join(dict.fromkeys(field.rpartition(".")[2] for field in fields))
    ends = " && ".join(f"(!has(@.{end}) || {bounds.cel(f'@.{end}')})" for end in ("min", "max"))
    return Rule(
        _RANGES,
        f"the range leaves the bounds of {names}; keep its numbers {bounds}",
        f"!(@.field in {fields}) || (!has(@.values) || @.values.all(v, {bounds.cel('v')})) && {ends}",
        lambda over, _: over.field not in fields or bounds.hold(over),
    )


def _bounds_rules() -> Iterator[Rule]:
    fields = defaultdict[_Bounds, list[str]](list)
    for field, bounds in _bounds():
        fields[bounds].append(field)
    return (_bounds_rule(*group) for group in fields.items())


_NAMES_SGD = "(spec.?training.?optimizer.?name.hasValue() && spec.training.optimizer.name == 'sgd')"

SEARCH_RULES = (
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
    Rule(
        ("study.search.over",),
        "a field is listed twice; give each one range",
        "@.all(a, @.exists_one(b, a.field == b.field))",
        lambda ranges, _: distinct(over.field for over in ranges),
    ),
    *_bounds_rules(),
    Rule(
        _RANGES,
        f"draws keep four digits, so this interval would reach 1; make max at most {_LAST_DRAW}",
        f"!(@.field in {[_MOMENTUM, *_BETAS]}) || !has(@.max) || @.max <= {_LAST_DRAW} || @.max >= 1.0",
        lambda over, _: over.field not in (_MOMENTUM, *_BETAS) or not _LAST_DRAW < (over.max or 0) < 1,
    ),
    Rule(
        _RANGES,
        "no strategy of the study has this setting; correct its name, or list a strategy that has it",
        f"!@.field.startsWith('{STRATEGY_FIELD}') || "
        + " || ".join(f"@.field == '{field}' && {trains_with_cel(owners)}" for field, owners in _OWNERS.items()),
        lambda over, spec: not over.field.startswith(STRATEGY_FIELD) or trains_with(spec, _OWNERS.get(over.field, [])),
    ),
    Rule(
        _RANGES,
        f"momentum belongs to SGD, and {' or '.join(NEED_SGD)} allows none; set training.optimizer.name: sgd with"
        " other strategies, or remove the range",
        f"@.field != '{_MOMENTUM}' || {_NAMES_SGD} && !{trains_with_cel(NEED_SGD)}",
        lambda over, spec: (
            over.field != _MOMENTUM or (spec.training.optimizer.name == "sgd" and not trains_with(spec, NEED_SGD))
        ),
    ),
    Rule(
        _RANGES,
        f"beta1 and beta2 belong to adam and adamw, not to SGD or {' or '.join(NEED_SGD)}; remove the range",
        f"!(@.field in {_BETAS}) || !{_NAMES_SGD} && !{trains_with_cel(NEED_SGD)}",
        lambda over, spec: (
            over.field not in _BETAS or not (spec.training.optimizer.name == "sgd" or trains_with(spec, NEED_SGD))
        ),
    ),
)
