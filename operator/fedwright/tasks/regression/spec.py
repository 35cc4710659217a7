"""Regression's fields, rules and metrics."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedwright.api.rules.rule import Rule
from fedwright.tasks.interface.spec import Fields, Metric, OutputName, Spec, output_names

if TYPE_CHECKING:
    from fedwright.api.resources.task import Task


class RegressionTask(Fields):
    targets: list[OutputName] = output_names(1, 32)
    """Required for regression: the numbers to predict, each a column of every site's table."""


def _error(name: str, title: str, description: str) -> Metric:
    return Metric(name, title, description, higher_is_better=False, bounds=(0, None), has_unit=True)


class RegressionSpec(Spec):
    name = "regression"
    task_fields = (RegressionTask,)

    heads = ("values",)
    head_title = "the regression head"
    output = "values"

    metrics = (
        _error("mae", "mean absolute error", "The largest mean absolute error allowed, in the targets' units."),
        _error("rmse", "root mean squared error", "The largest root mean squared error allowed."),
        Metric("r2", "R²", "The share of the targets' variance that is explained.", chance=0.0, bounds=(None, 1)),
    )
    selection = "mae"
    gate_metrics = ("mae",)

    purpose = "to estimate {outputs}"
    figures_sent = (
        "each target's mean and variance, sums of targets and errors, counts of answers by range of value and error"
    )
    withheld = "Figures on the targets of a split with fewer than {least} patients are withheld; totals are not."

    def outputs(self, task: Task) -> list[str]:
        return [name.strip() for name in RegressionTask.of(task).targets]

    def rules(self) -> tuple[Rule, ...]:
        return self.output_rules("targets", "target")


SPEC = RegressionSpec()
