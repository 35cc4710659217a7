"""How a classifier is validated, calibrated and scored."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from fedwright.api.planning.plan import Run
from fedwright.api.resources.task import Task
from fedwright.tasks.classification import assessment, calibration, roc
from fedwright.tasks.classification.calibration import ClassCalibration
from fedwright.tasks.classification.confusion import Margins
from fedwright.tasks.classification.counts import ClassTally
from fedwright.tasks.classification.metrics import ClassMetrics, ClassValidation, measure
from fedwright.tasks.classification.spec import ClassificationTask
from fedwright.tasks.interface.scoring import Scores, Scoring, Validation


class ClassScoring(Scoring[ClassTally, ClassMetrics]):
    tally: type[ClassTally] = ClassTally

    def validate(self, tallies: Mapping[str, ClassTally]) -> ClassValidation:
        pooled = self.pool(tallies)
        return ClassValidation(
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
        point, healthy = ClassificationTask.of(task).operating_point, calibration.healthy_class(run.classes)
        counts = [tallies[site] for site in sorted(tallies)]
        return calibration.fit(counts, point, healthy=healthy, balanced=run.class_weights == "balanced")

    def uncalibrated(self, measured: ClassTally | Validation) -> ClassCalibration:
        return ClassCalibration()

    def shortfall(self, tallies: Mapping[str, ClassTally], run: Run, task: Task, model: str) -> str | None:
        point, healthy = ClassificationTask.of(task).operating_point, calibration.healthy_class(run.classes)
        if point and (caveat := calibration.caveat([*tallies.values()], point, healthy)):
            return f"New patients may fall short of {point} with {model}: {caveat}."
        return None

    def measure(self, tallies: Mapping[str, ClassTally]) -> tuple[dict[str, ClassMetrics], ClassMetrics]:
        """Patients are resampled within their sites."""
        generator = np.random.default_rng(0)
        resamples = {site: Margins.resampled(tallies[site].patients.confusion, generator) for site in sorted(tallies)}
        sites = {site: measure(tally, resamples[site]) for site, tally in tallies.items()}
        if len(sites) == 1:
            return sites, next(iter(sites.values()))
        return sites, measure(self.pool(tallies), reduce(add, resamples.values()))

    def main_figures(self, metrics: ClassMetrics) -> str:
        auc = "undefined" if metrics.auc is None else f"{metrics.auc:.3f}"
        return f"AUC {auc}, accuracy {metrics.accuracy:.3f}"

    def assess(self, scores: Scores[ClassMetrics], outputs: Sequence[str]) -> assessment.ClassAssessment:
        return assessment.assess(scores, outputs)


SCORING = ClassScoring()
