"""A kind's part of the spec. The operator reads it, so it imports no NumPy.

The resources are composed from the kinds' fields, so a kind's `spec.py` imports them only for its annotations.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import Field

from fedwright.api.base import Document
from fedwright.api.catalog import Output
from fedwright.api.planning.recipe import PRESETS, Recipe
from fedwright.api.rules.rule import Rule
from fedwright.tasks import NAMES

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task

OutputName = Annotated[str, Field(min_length=1, max_length=64)]
CEL_KEY = "trim().lowerAscii()"
"""As much of `class_key` as CEL can do."""


def class_key(name: str) -> str:
    """Names match without regard to case, surrounding spaces, or how accents are coded, which macOS changes."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def output_names(least: int, most: int) -> Any:
    """The field that lists a kind's outputs. In a spec of another kind it is empty, and is not written."""
    return Field([], min_length=least, max_length=most, exclude_if=lambda names: not names)


class Fields(Document):
    """Fields that a kind adds to `task`, or to a site's `data`."""

    @classmethod
    def of(cls, document: Document) -> Self:
        """The same task or data, typed so that these fields can be read."""
        assert isinstance(document, cls)
        return document


class Condition(NamedTuple):
    """Something that is true of some tasks, in CEL on `spec.task` and in Python."""

    cel: str
    holds: Callable[[Any], object]


@dataclass(frozen=True)
class Metric:
    """A figure that selection, studies, the gate and status know by its name alone."""

    name: str
    title: str
    description: str = ""
    """For the reference page."""
    higher_is_better: bool = True
    chance: float | None = None
    """What guessing reaches, where that does not depend on the data."""
    bounds: tuple[float | None, float | None] = (0, 1)
    has_unit: bool = False
    """Whether it is in the units of a target."""


class Spec:
    name: str
    """Its value of `task.kind`. A kind that refines another shares it."""
    task_fields: tuple[type[Fields], ...] = ()
    data_fields: tuple[type[Fields], ...] = ()
    presets: dict[str, Recipe] = {}
    """Those that only this kind has."""

    heads: tuple[str, ...]
    """The heads that this kind brings. No two kinds share a name."""
    head_title: str
    output: Output
    """What its head gives. Strategies and models say which outputs they support."""
    other_head: str | None = None
    """The setting that trains the same task without this head, if there is one."""

    metrics: tuple[Metric, ...]
    selection: str
    """The metric that rounds are compared by, unless the spec says `loss`."""
    gate_metrics: tuple[str, ...]
    """Those that the promotion gate compares by default."""

    purpose: str
    """For a hospital's consent: what the model is trained to do with its `{outputs}`."""
    figures_sent: str
    """What leaves a site beside weights, losses and counts of images."""
    withheld: str
    """A sentence on what stays at a site if it has fewer than `{least}` patients."""

    @property
    def chosen(self) -> Condition:
        """That `task.kind` names this kind."""
        named = f"spec.task.kind == '{self.name}'"
        cel = f"(!has(spec.task.kind) || {named})" if self.name == NAMES[0] else f"(has(spec.task.kind) && {named})"
        return Condition(cel, lambda task: task.kind == self.name)

    @property
    def head_is_certain(self) -> Condition:
        """That its head is trained, whatever the sites' data hold."""
        return self.chosen

    @property
    def head_is_likely(self) -> Condition:
        return self.head_is_certain

    def applies_to(self, task: Task) -> bool:
        return task.kind == self.name

    def outputs(self, task: Task) -> list[str]:
        """The names of what a model predicts. Runs, models and results record them as `classes`."""
        raise NotImplementedError

    def possible_heads(self, task: Task) -> tuple[str, ...]:
        """The sites' data decide where there are several."""
        return self.heads

    def recipe(self, task: Task, head: str) -> Recipe:
        return (PRESETS | self.presets)[task.preset]

    def rules(self) -> tuple[Rule, ...]:
        """Its own. The core refuses its fields, presets and metrics in a spec of another kind."""
        return ()

    def output_rules(self, field: str, noun: str) -> tuple[Rule, ...]:
        """For the field of `task` that names the outputs, each of which is a `noun`."""
        return (
            Rule(
                ("task",),
                "required; add it",
                f"has(@.{field}) || !{self.chosen.cel}",
                lambda task, _: getattr(task, field) or task.kind != self.name,
                field=field,
            ),
            Rule(
                (f"task.{field}",),
                f"two {field} differ only in case or spaces; list each {noun} once",
                f"@.all(a, @.exists_one(b, a.{CEL_KEY} == b.{CEL_KEY}))",
                lambda names, _: len({*map(class_key, names)}) == len(names),
            ),
            Rule(
                (f"task.{field}[]",),
                f"the {noun} is blank; give it a name",
                "@.trim() != ''",
                lambda name, _: class_key(name),
            ),
        )
