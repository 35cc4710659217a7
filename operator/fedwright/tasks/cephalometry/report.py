"""A landmark model's report: a classifier's, with the error of the ANB angle."""

from dataclasses import replace

from fedwright.results.report.parts import Card
from fedwright.results.report.wording import number
from fedwright.tasks.cephalometry.scoring import AngleCalibration
from fedwright.tasks.classification.metrics import ClassMetrics
from fedwright.tasks.classification.report import ClassReport


class AngleReport(ClassReport):
    fitted = "the angle error"
    round_figures = (("ANB error, degrees", "angleError"),)
    detail_terms = (
        *ClassReport.detail_terms,
        ("ANB error", r"ANB error", "the typical error in the angle between the landmarks A, N and B."),
    )

    def card(self, verdict: Card, metrics: ClassMetrics) -> Card:
        card = super().card(verdict, metrics)
        return replace(card, figures=[*card.figures, (f"{metrics.figure('angleError'):.1f}°", "ANB error")])

    def decision_figures(self, metrics: ClassMetrics) -> dict[str, str]:
        return super().decision_figures(metrics) | {"ANB error, degrees": number(metrics.figure("angleError"), 2)}

    def decision_rule(self) -> str:
        if not isinstance(calibration := self.stored.calibration, AngleCalibration):
            return super().decision_rule()
        return (
            "The class follows from the ANB angle that the model measures. Its probabilities allow for an ANB error of "
            f"{calibration.angle_error:.1f}°, as measured on the validation patients."
        )


REPORT = AngleReport
