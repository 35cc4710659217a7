"""How a regression is scaled, validated and scored. It needs no calibration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import DataSummary
from fedwright.common.errors import InputError
from fedwright.tasks.interface.scoring import Assessment, Scores, Scoring
from fedwright.tasks.regression.assessment import assess
from fedwright.tasks.regression.histogram import BINS
from fedwright.tasks.regression.metrics import ValueMetrics, ValueValidation, figures, measure
from fedwright.tasks.regression.tally import ValueTally
from fedwright.tasks.regression.targets import Moments


class ValueScoring(Scoring[ValueTally, ValueMetrics]):
    tally = ValueTally

    def accepts(self, tally: Any, outputs: int) -> bool:
        return super().accepts(tally, outputs) and max(map(len, tally.histograms)) <= BINS**2

    def first_tensors(self, summaries: Mapping[str, DataSummary]) -> dict[str, NDArray[Any]]:
        """Each target's mean and standard deviation over the training images of all sites that give them."""
        sites = [each.details for _, each in sorted(summaries.items()) if isinstance(each.details, Moments)]
        if not sites:
            raise InputError(
                "every site withholds the mean and variance of its targets, so they cannot be scaled; one site needs "
                "at least 3 patients in each split, and no fewer than its data.minCount"
            )
        images, means = [each.images for each in sites], np.array([each.mean for each in sites])
        mean = np.average(means, axis=0, weights=images)
        variance = np.average([each.variance for each in sites] + (means - mean) ** 2, axis=0, weights=images)
        scale = np.sqrt(variance).astype(np.float32)
        return {"head.mean": mean.astype(np.float32), "head.scale": np.where(scale > 0, scale, np.float32(1))}

    def validate(self, tallies: Mapping[str, ValueTally]) -> ValueValidation:
        pooled = self.pool(tallies)
        sites = {site: figures(each.images).mae if each.has_counts else None for site, each in tallies.items()}
        errors = figures(pooled.images).model_dump(include={"mae", "rmse", "r2"}) if pooled.has_counts else {}
        return ValueValidation(loss=pooled.loss, sites=sites, patients=[pooled.patients.count], **errors)

    def standard_error(self, metric: str, value: float, patients: list[int]) -> float:
        """What R² leaves unexplained is a ratio of two means of squares, which varies twice as much as one mean."""
        return super().standard_error(metric, 2 * (1 - value) if metric == "r2" else value, patients)

    def measure(self, tallies: Mapping[str, ValueTally]) -> tuple[dict[str, ValueMetrics], ValueMetrics]:
        return {site: measure(tally) for site, tally in tallies.items()}, measure(self.pool(tallies))

    def main_figures(self, metrics: ValueMetrics) -> str:
        r2 = "undefined" if metrics.r2 is None else f"{metrics.r2:.3f}"
        return f"mean absolute error {metrics.mae:,.4g}, R² {r2}"

    def assess(self, scores: Scores[ValueMetrics], outputs: Sequence[str]) -> Assessment:
        return assess(scores, outputs)


SCORING = ValueScoring()
