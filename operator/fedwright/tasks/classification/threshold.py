"""Fitting one site's own threshold: the healthy class against all others."""

import numpy as np
from pydantic import ValidationError

from fedwright.common.errors import InputError
from fedwright.tasks.classification.calibration import ClassCalibration, caveat, healthy_class, own_threshold
from fedwright.tasks.classification.counts import ClassTally
from fedwright.tasks.classification.spec import OperatingPoint
from fedwright.tasks.interface.prediction import Count, Rates, Threshold


def operating_point(sensitivity: float | None, specificity: float | None) -> OperatingPoint | None:
    if sensitivity is None and specificity is None:
        return None
    if sensitivity is not None and specificity is not None:
        raise InputError("one threshold meets one target; give either a sensitivity or a specificity")
    try:
        return OperatingPoint(sensitivity=sensitivity, specificity=specificity)
    except ValidationError as error:
        raise InputError(f"the {error.errors()[0]['loc'][0]} must lie between 0 and 1, such as 0.95") from None


def fit(
    count: Count, classes: list[str], stored: ClassCalibration, site: str, point: OperatingPoint | None
) -> Threshold:
    stored = stored.model_copy(update={"healthy": healthy_class(classes)})
    before: ClassTally = count(stored)
    if (threshold := own_threshold(before, stored, point)) is None:
        raise InputError(
            f"site {site}'s validation patients are all {classes[stored.healthy]} or none are, so no threshold "
            "can be fitted; keep the model's own"
        )
    patients = before.patients.total
    own = stored.model_copy(
        update={"threshold": threshold, "threshold_site": site, "operating_point": point, "patients": patients}
    )
    doubt = point and caveat([before], point, own.healthy)
    return Threshold(
        calibration=own,
        images=before.images.total,
        patients=patients,
        before=_rates(before, stored),
        after=_rates(count(own), own),
        warnings=[f"New patients may fall short of {point}: {doubt}."] if doubt else [],
    )


def _rates(counts: ClassTally, calibration: ClassCalibration) -> Rates:
    confusion, healthy = np.array(counts.images.confusion), calibration.healthy
    well, ill = confusion[healthy], np.delete(confusion, healthy, axis=0).sum(axis=0)
    return Rates(calibration.threshold, float(1 - ill[healthy] / ill.sum()), float(well[healthy] / well.sum()))
