"""How the stored model gets from its scores to a class, in words."""

from fedwright.results.report import wording
from fedwright.results.report.view import View
from fedwright.tasks.classification.calibration import Calibration


def decision_rule(view: View) -> str:
    calibration = view.stored.calibration
    if view.own_models and view.stored.site_calibrations:
        return (
            "Each hospital’s own model was calibrated on its own validation patients, or on all hospitals’ where it "
            "sent counts of fewer than two classes; result.json has the figures."
        )
    if calibration and calibration.angle_error is not None:
        return (
            "The class follows from the ANB angle that the model measures. Its probabilities allow for an ANB error of "
            f"{calibration.angle_error:.1f}°, as measured on the validation patients."
        )
    if calibration is None or not calibration.curves:
        return "The model’s probabilities were not calibrated, and it predicts the most probable class."
    patients = wording.counted(calibration.patients, "validation patient")
    return f"The model’s probabilities were calibrated on {patients}. {_rule(calibration, view.result.classes)}"


def _rule(calibration: Calibration, classes: list[str]) -> str:
    alike = "so that a rare class counts as much as a common one"
    if (threshold := calibration.threshold) is None:
        return f"It predicts the class whose probability is the largest multiple of how common that class is, {alike}."
    healthy = calibration.healthy
    of = f"“{classes[1 - healthy]}”" if len(classes) == 2 else f"any class but “{classes[healthy]}”"
    aim = f"to reach {calibration.operating_point} on their images" if calibration.operating_point else alike
    return f"It flags a patient whose probability of {of} is at least {threshold:.3g}. This threshold was set {aim}."
