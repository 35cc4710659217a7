"""How a classifier is validated, calibrated and scored."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fedwright.api.planning.plan import Run
from fedwright.api.resources.task import Task
from fedwright.tasks.classification import assessment, calibration, metrics, roc
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.confusion import Margins
from fedwright.tasks.classification.counts import ClassTally
from fedwright.tasks.classification.metrics import ClassMetrics, ClassValidation
from fedwright.tasks.interface.scoring import Scores, Scoring, Validation


class ClassScoring(Scoring[ClassTally, ClassMetrics]):
    tally = ClassTally

    def validate(self, tallies: Mapping[str, ClassTally]) -> ClassValidation:
        pooled = self.pool(tallies)
        return self._validation(
            pooled,
            loss=pooled.loss,
            accuracy=float(Margins.of(pooled.images.confusion).accuracy) if pooled.has_counts else None,
            auc=roc.auc(pooled.images),
            sites={site: roc.auc(tally.images) for site, tally in tallies.items()},
            patients=pooled.patients.support,
        )

    def standard_error(self, metric: str, value: float, patients: list[int]) -> float:
        if metric == "auc":
            return roc.standard_error(value, patients or [0, 0])
        return super().standard_error(metric, value, patients)

    def can_calibrate(self, tally: ClassTally) -> bool:
        return calibration.can_fit(tally)

    def calibrate(self, tallies: Mapping[str, ClassTally], run: Run, task: Task) -> ClassCalibration:
        counts, healthy = [tallies[site] for site in sorted(tallies)], calibration.healthy_class(run.classes)
        return calibration.fit(counts, task.operating_point, healthy=healthy, balanced=run.class_weights == "balanced")

    def uncalibrated(self, measured: ClassTally | Validation) -> ClassCalibration:
        return ClassCalibration()

    def shortfall(self, tallies: Mapping[str, ClassTally], run: Run, task: Task, model: str) -> str | None:
        point, healthy = task.operating_point, calibration.healthy_class(run.classes)
        if point and (caveat := calibration.caveat([*tallies.values()], point, healthy)):
            return f"New patients may fall short of {point} with {model}: {caveat}."
        return None

    def measure(self, tallies: Mapping[str, ClassTally]) -> tuple[dict[str, ClassMetrics], ClassMetrics]:
        """Patients are resampled within their sites."""
        generator = np.random.default_rng(0)
        resamples = {site: Margins.resampled(tallies[site].patients.confusion, generator) for site in sorted(tallies)}
        sites = {site: self._metrics(tally, resamples[site]) for site, tally in tallies.items()}
        if len(sites) == 1:
            return sites, next(iter(sites.values()))
        return sites, self._metrics(self.pool(tallies), reduce(add, resamples.values()))

    def main_figures(self, metrics: ClassMetrics) -> str:
        auc = "undefined" if metrics.auc is None else f"{metrics.auc:.3f}"
        return f"AUC {auc}, accuracy {metrics.accuracy:.3f}"

    def assess(self, scores: Scores[ClassMetrics], outputs: Sequence[str]) -> assessment.ClassAssessment:
        return assessment.assess(scores, outputs)

    def _validation(self, pooled: ClassTally, **figures: Any) -> ClassValidation:
        return ClassValidation(**figures)

    def _metrics(self, tally: ClassTally, resamples: Margins) -> ClassMetrics:
        return ClassMetrics(**metrics.measure(tally, resamples))


SCORING = ClassScoring()
