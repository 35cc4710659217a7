"""A kind's part of the spec. The operator reads it, so it imports no NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task


@dataclass(frozen=True)
class Metric:
    """A figure that selection, studies, the gate and status know by its name alone."""

    name: str
    title: str
    higher_is_better: bool = True
    chance: float | None = None
    """What guessing reaches, where that does not depend on the data."""


class Spec:
    heads: tuple[str, ...] = ()
    """The heads that this kind brings. No two kinds share a name."""
    metrics: tuple[Metric, ...] = ()

    def applies_to(self, task: Task) -> bool:
        raise NotImplementedError

    def outputs(self, task: Task) -> list[str]:
        """The names of what a model predicts. Runs, models and results record them as `classes`."""
        raise NotImplementedError
