"""A cross-field rule, which is checked in Python and, as CEL, by the Kubernetes API server."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic.alias_generators import to_snake

if TYPE_CHECKING:
    from fedwright.api.resources.experiment import ExperimentSpec

Paths = tuple[str, ...]
"""Places in a spec, such as `sites[].data`. The empty path is the spec itself."""


@dataclass(frozen=True)
class Rule:
    at: Paths
    """The nodes that it holds for. An absent node passes."""
    message: str
    cel: str | None
    """True for a good node, which is `@`; `spec` is the whole spec. None where the schema already says it."""
    holds: Callable[[Any, ExperimentSpec], object]
    """The same in Python, given the node and the spec."""
    where: Literal["anywhere", "cluster", "local"] = "anywhere"
    field: str = ""
    """The node's field that the message is about, if it is about one that may be absent."""

    def subject(self, path: str) -> str:
        return f"{path}.{self.field}" if self.field else path

    def broken(self, spec: ExperimentSpec) -> Iterator[str]:
        for path, node in nodes(spec, self.at):
            if not self.holds(node, spec):
                yield f"{self.subject(path)}: {self.message}"


def distinct(names: Iterable[object]) -> bool:
    """Absent ones do not count."""
    given = list(filter(None, names))
    return len(set(given)) == len(given)


def nodes(spec: ExperimentSpec, paths: Paths) -> Iterator[tuple[str, Any]]:
    """Every node at these paths, with its own path."""
    for path in paths:
        yield from _descend("spec", spec, path.split(".") if path else [])


def _descend(path: str, node: Any, steps: list[str]) -> Iterator[tuple[str, Any]]:
    if node is None:
        return
    if not steps:
        yield path, node
        return
    name = steps[0].removesuffix("[]")
    child = getattr(node, to_snake(name))
    if name == steps[0]:
        yield from _descend(f"{path}.{name}", child, steps[1:])
    else:
        for index, item in enumerate(child or ()):
            yield from _descend(f"{path}.{name}[{index}]", item, steps[1:])


def every(paths: Paths, cel: str, *, root: str = "spec", item: str = "each") -> str:
    """CEL that is true if `cel` is true for every node at these paths below `root`."""
    return "(" + " && ".join(_every(root, path.split(".") if path else [], cel, item) for path in paths) + ")"


def some(paths: Paths, cel: str) -> str:
    return "!" + every(paths, f"!({cel})")


def _every(node: str, steps: list[str], cel: str, item: str) -> str:
    if not steps:
        return f"({cel.replace('@', node)})"
    child = f"{node}.{steps[0].removesuffix('[]')}"
    if steps[0].endswith("[]"):
        return f"(!has({child}) || {child}.all({item}, {_every(item, steps[1:], cel, item + '_')}))"
    return f"(!has({child}) || {_every(child, steps[1:], cel, item)})"
