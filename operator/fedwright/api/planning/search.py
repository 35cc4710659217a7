"""The settings that a search tries."""

import itertools
import math
import random

from fedwright.api.resources.study import Range, Search
from fedwright.api.resources.training import Strategy, Training

Values = dict[str, float]
STRATEGY_FIELD = "strategy.settings."
WHOLE_FIELDS = ("training.localEpochs", "training.batchSize")


def trial_count(search: Search | None) -> int:
    if search is None:
        return 1
    return search.trials if search.method == "random" else math.prod(len(over.values or ()) for over in search.over)


def trials(search: Search | None, seed: int) -> list[Values]:
    if search is None:
        return [{}]
    fields = [over.field for over in search.over]
    if search.method == "grid":
        grid = itertools.product(*(over.values or () for over in search.over))
        return [dict(zip(fields, values, strict=True)) for values in grid]
    draws = random.Random(seed)  # random() alone gives the same numbers in every Python, so hub and sites agree
    return [{over.field: _draw(over, draws.random()) for over in search.over} for _ in range(search.trials)]


def apply(values: Values, training: Training, strategy: Strategy) -> tuple[Training, Strategy]:
    """The settings with `values` in place, validated as if the user had typed them."""
    document = {"training": training.model_dump(), "strategy": strategy.model_dump()}
    for field, value in values.items():
        *parents, name = field.split(".")
        target = document
        for parent in parents:
            target = target[parent]
        target[name] = value  # type: ignore[assignment]
    return Training.model_validate(document["training"]), Strategy.model_validate(document["strategy"])


def _draw(over: Range, uniform: float) -> float:
    if over.values:
        return over.values[int(uniform * len(over.values))]
    assert over.min is not None and over.max is not None
    if over.scale == "log":
        value = over.min * (over.max / over.min) ** uniform
    else:
        value = over.min + (over.max - over.min) * uniform
    return round(value) if over.field in WHOLE_FIELDS else float(f"{value:.4g}")
