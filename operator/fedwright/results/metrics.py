"""A model's test figures, per site and pooled, from the sites' counts."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import add

import numpy as np

from fedwright.api.base import Document
from fedwright.results import roc
from fedwright.results.confusion import Margins
from fedwright.results.counts import Counts, Evaluation, Floats, pool
from fedwright.results.intervals import Interval, delong, percentile, wilson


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
    """With more than two classes, only the classes have one."""
    balanced_accuracy: Interval | None
    kappa: Interval | None
    macro_f1: Interval | None
    weighted_f1: Interval | None
    classes: list[ClassIntervals]


class Metrics(Figures):
    """The figures per image, and beside them those per patient."""

    loss: float
    angle_error: float | None
    patients: Figures
    intervals: Intervals
    """Of the figures in `patients`: a patient's images are not independent, so those per image have none."""
    counts: Evaluation
    """What all of this was computed from, and the ROC curves are drawn from."""


class Scores(Document):
    pooled: Metrics | None
    """None if every site withheld all of its counts."""
    sites: dict[str, Metrics]
    """Those that gave counts."""
    withheld: list[str] = []
    """The sites that were tested, and withheld the counts of some classes or of all."""

    @property
    def tested(self) -> list[str]:
        return list(dict.fromkeys([*self.sites, *self.withheld]))


def score(evaluations: Mapping[str, Evaluation]) -> Scores:
    """The figures of each site and of all together. The order of the sites does not matter."""
    withheld = sorted(name for name, each in evaluations.items() if each.withheld_images)
    evaluations = {name: each for name, each in evaluations.items() if each.has_counts}
    if withheld and not evaluations:
        return Scores(pooled=None, sites={}, withheld=withheld)
    names = sorted(evaluations)
    pooled = pool([evaluations[name] for name in names])
    generator = np.random.default_rng(0)
    resamples = {name: Margins.resampled(evaluations[name].patients.confusion, generator) for name in names}
    sites = {name: _metrics(evaluation, resamples[name]) for name, evaluation in evaluations.items()}
    if len(names) == 1:
        return Scores(pooled=sites[names[0]], sites=sites, withheld=withheld)
    return Scores(pooled=_metrics(pooled, reduce(add, resamples.values())), sites=sites, withheld=withheld)


def _metrics(evaluation: Evaluation, resamples: Margins) -> Metrics:
    return Metrics(
        **dict(_figures(evaluation.images)),
        loss=evaluation.loss,
        angle_error=evaluation.angle_error,
        patients=_figures(evaluation.patients),
        intervals=_intervals(evaluation.patients, resamples),
        counts=evaluation,
    )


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
        macro=reduced(margins.macro),
        weighted=reduced(margins.weighted),
        classes=classes,
        confusion=counts.confusion,
    )


def _intervals(counts: Counts, resamples: Margins) -> Intervals:
    margins, f1 = Margins.of(counts.confusion), resamples.f1
    classes = [
        ClassIntervals(
            sensitivity=wilson(margins.correct[index], margins.true[index]),
            specificity=wilson(margins.true_negatives[index], margins.negatives[index]),
            precision=wilson(margins.correct[index], margins.predicted[index]),
            f1=percentile(f1[:, index]),
            auc=delong(area),
        )
        for index, area in enumerate(roc.areas(counts))
    ]
    return Intervals(
        accuracy=wilson(margins.correct.sum(), counts.total),
        auc=classes[1].auc if len(classes) == 2 else None,
        balanced_accuracy=percentile(resamples.macro(resamples.sensitivity)),
        kappa=percentile(resamples.kappa),
        macro_f1=percentile(resamples.macro(f1)),
        weighted_f1=percentile(resamples.weighted(f1)),
        classes=classes,
    )


def _defined(value: Floats) -> float | None:
    return None if np.isnan(value) else float(value)
