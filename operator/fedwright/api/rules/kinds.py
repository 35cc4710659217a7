"""Rules that follow from what the task kinds declare, and the kinds' own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from fedwright.api.catalog import MODELS, STRATEGIES
from fedwright.api.resources.task import SPECS
from fedwright.api.rules.rule import Rule
from fedwright.api.rules.training import MODEL_PATHS, STRATEGY_PATHS, named
from fedwright.tasks.interface.spec import Condition, Spec


def _owners(declared: Callable[[Spec], Iterable[str]]) -> Iterator[tuple[str, list[Spec]]]:
    """Each name that only some values of `task.kind` allow, with those kinds."""
    owners = defaultdict[str, dict[str, Spec]](dict)
    for kind in SPECS:
        for name in declared(kind):
            owners[name][kind.name] = kind
    return ((name, [*kinds.values()]) for name, kinds in owners.items())


def _only_for(kinds: list[Spec], path: str, value: str | None = None) -> Rule:
    """Refuses a field, or one value of it, in a spec of any other kind."""
    names = [kind.name for kind in kinds]
    chosen = " || ".join(kind.chosen.cel for kind in kinds)
    return Rule(
        (path,),
        f"{value or 'it'} is for {' or '.join(names)}; remove it, or set task.kind: {names[0]}",
        f"@ != '{value}' || {chosen}" if value else chosen,
        lambda node, spec: spec.task.kind in names or (node != value if value else node in ([], {})),
    )


def _metrics(kind: Spec) -> list[str]:
    return [metric.name for metric in kind.metrics]


def _fields(kind: Spec) -> Iterator[str]:
    yield from (f"promotion.floors.{name}" for name in _metrics(kind))
    for path, added in (("task", kind.task_fields), ("sites[].data", kind.data_fields)):
        yield from (f"{path}.{field.alias}" for fields in added for field in fields.model_fields.values())


def _unless(condition: Condition, paths: tuple[str, ...], unfit: list[str], message: str) -> Rule:
    return Rule(
        paths,
        message,
        f"!{named(unfit)} || !{condition.cel}",
        lambda node, spec: node.name not in unfit or not condition.holds(spec.task),
    )


def _head_rules(kind: Spec) -> Iterator[Rule]:
    if unfit := [name for name, entry in MODELS.items() if kind.output not in entry.outputs]:
        fix = f", or set {kind.other_head}" if kind.other_head else ""
        message = f"this model cannot carry {kind.head_title}; choose resnet18 or densenet121{fix}"
        yield _unless(kind.head_is_certain, MODEL_PATHS, unfit, message)
    if unfit := [name for name, entry in STRATEGIES.items() if kind.output not in entry.outputs]:
        fix = f"set {kind.other_head}, or " if kind.other_head else ""
        message = f"this strategy cannot train {kind.head_title}; {fix}choose another strategy"
        yield _unless(kind.head_is_likely, STRATEGY_PATHS, unfit, message)


KIND_RULES = (
    *(_only_for(kinds, path) for path, kinds in _owners(_fields)),
    *(_only_for(kinds, "promotion.metrics[]", name) for name, kinds in _owners(_metrics)),
    *(_only_for(kinds, "task.preset", name) for name, kinds in _owners(lambda kind: kind.presets)),
    *(
        _only_for(kinds, "training.selection", name)
        for name, kinds in _owners(lambda kind: {kind.selection} - {"loss"})
    ),
    *(rule for kind in SPECS for rule in (*kind.rules(), *_head_rules(kind))),
)
