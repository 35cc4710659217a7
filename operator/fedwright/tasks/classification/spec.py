"""Classification's fields, defaults, rules and metrics."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedwright.tasks.interface.spec import Metric, Spec

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task


class ClassificationSpec(Spec):
    heads: tuple[str, ...] = ("class",)
    metrics = (
        Metric("auc", "AUC", chance=0.5),
        Metric("accuracy", "accuracy"),
        Metric("balancedAccuracy", "balanced accuracy"),
        Metric("sensitivity", "sensitivity"),
        Metric("specificity", "specificity"),
    )

    def applies_to(self, task: Task) -> bool:
        return True

    def outputs(self, task: Task) -> list[str]:
        return [name.strip() for name in task.classes]


SPEC = ClassificationSpec()
