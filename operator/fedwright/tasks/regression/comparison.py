"""How regressions are compared: at the promotion gate, in a study, and in `metrics.csv`."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from fedwright.results.lineage import GateFigures
from fedwright.tasks.interface.comparison import Comparer, Row, interval_ends
from fedwright.tasks.regression.metrics import ErrorIntervals, Errors, ValueMetrics
from fedwright.tasks.regression.spec import SPEC
from fedwright.tasks.regression.tally import ValueTally

_NORMAL_SPREAD = math.pi / 2 - 1
"""The variance of a normal error's absolute value, over the square of its mean."""


class ValueComparer(Comparer[ValueTally, ValueMetrics]):
    outputs_name = "targets"
    site_lacks = "has the same target in all test images"
    undefined_since = "all test images have the same target"
    study_metrics = ("mae",)
    columns = (
        *("target", "count", *Errors.model_fields, "loss"),
        *(f"{name}_{end}" for name in ErrorIntervals.model_fields for end in ("low", "high")),
    )

    def gate_figures(self, metrics: ValueMetrics, outputs: Sequence[str]) -> GateFigures:
        """Each of several targets has its own too, since one in large units would hide the others in the mean."""
        parts: dict[str, Errors] = {"": metrics}
        if len(outputs) > 1:
            parts |= {f"/{name}": errors for name, errors in zip(outputs, metrics.targets, strict=True)}
        return {each.name + part: getattr(errors, each.name) for part, errors in parts.items() for each in SPEC.metrics}

    def loss_may_rise(self, new: float, current: float, images: int, margin: float) -> float:
        """The loss is about a mean squared error. The logarithm of a ratio of two has a variance of 4 / `images`."""
        return current * ((1 + margin) ** 2 * math.exp(2 / math.sqrt(images)) - 1)

    def same_patients(self, one: ValueMetrics, other: ValueMetrics) -> bool:
        return (one.count, one.patients.count) == (other.count, other.patients.count)

    def patient_noise(self, one: ValueMetrics, other: ValueMetrics, name: str) -> tuple[float, float]:
        """The targets' errors are averaged as if they moved together, which is their worst case."""
        spreads = []
        for pair in zip(one.patients.targets, other.patients.targets, strict=True):
            # A few patients' errors can be alike by chance, so the variance of normal errors is the floor.
            floor = _NORMAL_SPREAD * fmean(each.mae for each in pair) ** 2
            spreads.append(math.sqrt(sum(max(each.rmse**2 - each.mae**2, floor) for each in pair)))
        return fmean(spreads) ** 2 / max(one.patients.count - 1, 1), 0.0

    def rows(self, metrics: ValueMetrics, outputs: list[str], withheld: set[int]) -> Iterator[Row]:
        """The mean over targets and then each target, for images and then for patients. Only images have intervals."""
        yield {"unit": "image", **vars(metrics), **interval_ends(metrics.intervals)}
        for name, errors, intervals in zip(outputs, metrics.targets, metrics.intervals.targets, strict=True):
            yield {"unit": "image", "target": name, "count": metrics.count, **vars(errors), **interval_ends(intervals)}
        yield {"unit": "patient", **vars(metrics.patients)}
        for name, errors in zip(outputs, metrics.patients.targets, strict=True):
            yield {"unit": "patient", "target": name, "count": metrics.patients.count, **vars(errors)}


COMPARER = ValueComparer()
