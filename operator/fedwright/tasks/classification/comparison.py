"""How classifiers are compared: at the promotion gate, in a study, and in `metrics.csv`."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from fedwright.results.lineage import GateFigures, SiteTest
from fedwright.tasks.classification import roc
from fedwright.tasks.classification.counts import ClassTally, Counts
from fedwright.tasks.classification.metrics import ClassMetrics, Figures, any_disease
from fedwright.tasks.classification.spec import normal_class
from fedwright.tasks.interface.comparison import Comparer, Row, interval_ends

ANY_DISEASE = "(any disease)"
_WAS_RIGHT, _NOW_WRONG = 0.75, 0.25
_RATES = ["sensitivity", "specificity", "precision", "f1"]
_RANGED = ["accuracy", "auc", "balanced_accuracy", "kappa", "macro_f1", "weighted_f1", *_RATES]


class ClassificationComparer(Comparer[ClassTally, ClassMetrics]):
    outputs_name = "classes"
    site_lacks = "lacks a class"
    undefined_since = "a class has no test patient"
    study_metrics = ("auc", "accuracy")
    columns = (
        *("class", "count", "accuracy", "auc", "auc_bound", "balanced_accuracy", "kappa", *_RATES),
        *(f"{mean}_{rate}" for mean in ("macro", "weighted") for rate in _RATES),
        *("loss", "angle_error"),  # every classifier's file has the same columns, whatever its head
        *(f"{name}_{end}" for name in _RANGED for end in ("low", "high")),
        *("scans", "withheld", "brier", "sensitivity_at_90", "sensitivity_at_95"),
    )

    def gate_figures(self, metrics: ClassMetrics, outputs: Sequence[str]) -> GateFigures:
        """Over the classes that the site has."""
        judged = [metrics.classes[index] for index in roc.judged_classes(len(metrics.classes))]
        aucs = [each.auc for each in judged if each.auc is not None]
        return {
            "auc": fmean(aucs) if aucs else None,
            "accuracy": metrics.accuracy,
            "balancedAccuracy": metrics.balanced_accuracy,
            "sensitivity": min((each.sensitivity for each in judged if each.sensitivity is not None), default=None),
            "specificity": min((each.specificity for each in judged if each.specificity is not None), default=None),
        }

    def loss_may_rise(self, new: float, current: float, images: int, margin: float) -> float:
        """A loss is mostly the sum of a few mistakes, so its variance is about as large as itself."""
        return margin + math.sqrt(abs(new + current) / images)

    def loss_beats_chance(self, tallies: Sequence[ClassTally]) -> bool:
        """The loss must be below that of any model that answers all alike, even if just one image has another class."""
        least = sum(n * math.log(n) - (n - 1) * math.log(n - 1) for each in tallies if (n := each.size) > 1)
        return sum(each.loss * each.size for each in tallies) < least

    def fault_was_accepted(self, tally: ClassTally, then: SiteTest) -> bool:
        """One hard patient can keep a tiny site's loss high."""
        return not tally.has_counts and (then.candidate_loss or 0) > (tally.guessing_loss or math.inf)

    def broken_targets(self, now: SiteTest, then: SiteTest | None, *, current_fails: bool) -> str | None:
        before, today = ((then and then.candidate) or {}).get("auc"), (now.current or {}).get("auc")
        if before is not None and today is not None and before >= _WAS_RIGHT and today <= _NOW_WRONG:
            sign = f"the current model's AUC has turned from {before:.3f} to {today:.3f}"
        elif current_fails and now.patients and (before is None or before >= _WAS_RIGHT):
            sign = "the current model is worse than guessing"
        else:
            return None
        return f"{sign}, as if the test labels were swapped; check this site's labels"

    def same_patients(self, one: ClassMetrics, other: ClassMetrics) -> bool:
        return one.counts.patients.support == other.counts.patients.support

    def patient_noise(self, one: ClassMetrics, other: ClassMetrics, name: str) -> tuple[float, float]:
        return (auc_noise if name == "auc" else accuracy_noise)(one.counts.patients, other.counts.patients)

    def rows(self, metrics: ClassMetrics, outputs: list[str], withheld: set[int]) -> Iterator[Row]:
        normal = normal_class(outputs)
        hidden = {outputs[index] for index in withheld}
        for row in _rows(metrics, outputs, None if normal in withheld else normal):
            if row.get("class") in hidden:
                yield {"unit": row["unit"], "class": row["class"], "withheld": "all"}
            else:
                yield row


COMPARER = ClassificationComparer()


def accuracy_noise(first: Counts, second: Counts) -> tuple[float, float]:
    """The variance is that of two models that are equally good."""
    shared = float(np.trace(first.confusion) + np.trace(second.confusion)) / (first.total + second.total)
    inverse = 1 / first.total + 1 / second.total
    return shared * (1 - shared) * inverse, inverse / 2


def auc_noise(first: Counts, second: Counts) -> tuple[float, float]:
    """The classes' errors are averaged as if they moved together, which is their worst case."""
    errors, steps = [], []
    for index in roc.judged_classes(len(first.confusion)):
        one, other = (roc.area(each.positives[index], each.negatives[index]) for each in (first, second))
        assert one and other, "only folds with an AUC are compared"
        positives = first.support[index]
        negatives = first.total - positives
        # DeLong's variance falls to 0 when a few patients happen to be ranked perfectly, so Newcombe's is its floor.
        shared = (one.value + other.value) / 2
        spread = (1 - shared) / (2 - shared) + shared / (1 + shared)
        floor = shared * (1 - shared) * (1 + (first.total / 2 - 1) * spread) / (positives * negatives)
        errors.append(math.sqrt(sum(max(each.variance or 0.0, floor, 0.0) for each in (one, other))))
        steps.append(1 / (positives * negatives))
    return fmean(errors) ** 2, fmean(steps)


def _rows(metrics: ClassMetrics, classes: list[str], normal: int | None) -> Iterator[Row]:
    """Overall and then per class, for images and then for patients. Only patients have intervals."""
    yield {"unit": "image", **_overall(metrics)}
    for name, figures in zip(classes, metrics.classes, strict=True):
        yield {"unit": "image", "class": name, "count": figures.support, **vars(figures)}
    yield {"unit": "patient", **_overall(metrics.patients), **interval_ends(metrics.intervals)}
    for name, figures, intervals in zip(classes, metrics.patients.classes, metrics.intervals.classes, strict=True):
        yield {"unit": "patient", "class": name, "count": figures.support, **vars(figures), **interval_ends(intervals)}
    if normal is not None and len(classes) > 2:
        images, patients, intervals = any_disease(metrics.counts, normal)
        yield {"unit": "image", "class": ANY_DISEASE, "count": images.support, **vars(images)}
        yield {
            "unit": "patient",
            "class": ANY_DISEASE,
            "count": patients.support,
            **vars(patients),
            **interval_ends(intervals),
        }


def _overall(figures: Figures) -> Row:
    means = {"macro": figures.macro, "weighted": figures.weighted}
    return vars(figures) | {f"{mean}_{rate}": getattr(means[mean], rate) for mean in means for rate in _RATES}
