"""Cephalometry's fields, defaults and rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedwright.tasks.classification.spec import ClassificationSpec

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task


class CephalometrySpec(ClassificationSpec):
    heads = ("landmarks",)

    def applies_to(self, task: Task) -> bool:
        return super().applies_to(task) and task.preset == "cephalogram"


SPEC = CephalometrySpec()
