"""A classifier's figures and their intervals, from counts."""

from collections.abc import Callable

import numpy as np

from fedwright.api.base import Document
from fedwright.results.intervals import Interval, newcombe, percentile, wilson
from fedwright.tasks.classification import reliability, roc
from fedwright.tasks.classification.confusion import Margins
from fedwright.tasks.classification.counts import BINS, ClassTally, Counts, Floats, Histogram
from fedwright.tasks.interface.scoring import Metrics, Validation


class Rates(Document):
    """One class against the rest, or a mean over classes. A figure that is undefined is None."""

    sensitivity: float | None
    specificity: float | None
    precision: float | None
    """0 for a class that is never predicted."""
    f1: float | None


class ClassFigures(Rates):
    support: int
    auc: float | None
    auc_bound: float | None
    sensitivity_at_90: float | None = None
    """The best sensitivity of any threshold whose specificity is at least 90%."""
    sensitivity_at_95: float | None = None


class Figures(Document):
    """Point estimates."""

    count: int
    accuracy: float
    auc: float | None
    """Of the second class if there are two, or else the mean of each class against the rest. None if a class is
    absent."""
    auc_bound: float | None
    """The most that `auc`, which comes from binned scores, can differ from the exact AUC."""
    balanced_accuracy: float
    kappa: float | None
    brier: float | None = None
    """The mean squared error of the second of two classes' probability, or else its sum over the classes."""
    macro: Rates
    weighted: Rates
    classes: list[ClassFigures]
    confusion: list[list[int]]
    """Rows are true classes."""


class ClassIntervals(Document):
    sensitivity: Interval | None
    specificity: Interval | None
    precision: Interval | None
    f1: Interval | None
    auc: Interval | None


class Intervals(Document):
    """95% confidence intervals."""

    accuracy: Interval | None
    auc: Interval | None
    balanced_accuracy: Interval | None
    kappa: Interval | None
    macro_f1: Interval | None
    weighted_f1: Interval | None
    classes: list[ClassIntervals]


class ClassMetrics(Metrics, Figures):
    """The figures per image, and beside them those per patient."""

    kind: str = "classification"
    patients: Figures
    intervals: Intervals
    """Of the figures in `patients`: a patient's images are not independent, so those per image have none."""
    counts: ClassTally


class ClassValidation(Validation):
    kind: str = "classification"
    accuracy: float | None
    """None if every site withholds its counts."""
    auc: float | None


def any_disease(tally: ClassTally, normal: int) -> tuple[ClassFigures, ClassFigures, ClassIntervals]:
    """All other classes together against `normal`: per image, per patient, and the latter's intervals."""
    images, patients = (_against(counts, normal) for counts in (tally.images, tally.patients))
    intervals = _intervals(patients, Margins.resampled(patients.confusion, np.random.default_rng(0)))
    return _figures(images).classes[1], _figures(patients).classes[1], intervals.classes[1]


def _against(counts: Counts, normal: int) -> Counts:
    """Two classes. The log-odds of any disease are minus those of `normal`, and the bins are symmetric."""

    def mirrored(histogram: Histogram) -> Histogram:
        return {BINS - 1 - index: count for index, count in histogram.items()}

    merge = np.eye(2, dtype=np.int64)[[int(index != normal) for index in range(len(counts.confusion))]]
    healthy, diseased = counts.positives[normal], counts.negatives[normal]
    return Counts(
        confusion=(merge.T @ counts.confusion @ merge).tolist(),
        positives=[healthy, mirrored(diseased)],
        negatives=[diseased, mirrored(healthy)],
    )


def measure(tally: ClassTally, resamples: Margins) -> ClassMetrics:
    """`resamples` are of the patients."""
    patients, intervals = _figures(tally.patients), _intervals(tally.patients, resamples)
    figures = dict(_figures(tally.images))
    return ClassMetrics(**figures, loss=tally.loss, patients=patients, intervals=intervals, counts=tally)


def _figures(counts: Counts) -> Figures:
    margins = Margins.of(counts.confusion)
    rates: dict[str, Floats] = {name: getattr(margins, name) for name in Rates.model_fields}

    def reduced(how: Callable[[Floats], Floats]) -> Rates:
        return Rates(**{name: _defined(how(values)) for name, values in rates.items()})

    classes = [
        ClassFigures(
            **{name: _defined(values[index]) for name, values in rates.items()},
            support=int(margins.true[index]),
            auc=area.value if area else None,
            auc_bound=area.bound if area else None,
            sensitivity_at_90=roc.sensitivity_at(0.9, counts.positives[index], counts.negatives[index]),
            sensitivity_at_95=roc.sensitivity_at(0.95, counts.positives[index], counts.negatives[index]),
        )
        for index, area in enumerate(roc.areas(counts))
    ]
    return Figures(
        count=counts.total,
        accuracy=float(margins.accuracy),
        auc=roc.mean_over_classes([each.auc for each in classes]),
        auc_bound=roc.mean_over_classes([each.auc_bound for each in classes]),
        balanced_accuracy=float(margins.macro(rates["sensitivity"])),
        kappa=_defined(margins.kappa),
        brier=reliability.brier(counts),
        macro=reduced(margins.macro),
        weighted=reduced(margins.weighted),
        classes=classes,
        confusion=counts.confusion,
    )


def _intervals(counts: Counts, resamples: Margins) -> Intervals:
    margins, f1, areas = Margins.of(counts.confusion), resamples.f1, roc.areas(counts)
    classes = [
        ClassIntervals(
            sensitivity=wilson(margins.correct[index], margins.true[index]),
            specificity=wilson(margins.true_negatives[index], margins.negatives[index]),
            precision=wilson(margins.correct[index], margins.predicted[index]),
            f1=percentile(f1[:, index]),
            auc=roc.delong(area),
        )
        for index, area in enumerate(areas)
    ]
    return Intervals(
        accuracy=wilson(margins.correct.sum(), counts.total),
        auc=roc.delong(*(areas[index] for index in roc.judged_classes(len(areas)))),
        balanced_accuracy=newcombe([(row[index], sum(row)) for index, row in enumerate(counts.confusion) if any(row)]),
        kappa=percentile(resamples.kappa),
        macro_f1=percentile(resamples.macro(f1)),
        weighted_f1=percentile(resamples.weighted(f1)),
        classes=classes,
    )


def _defined(value: Floats) -> float | None:
    return None if np.isnan(value) else float(value)
