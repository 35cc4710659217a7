"""`metrics.csv`: every test figure of every run."""

import csv
import io
from collections.abc import Iterator

from fedwright.api.resources.task import normal_class
from fedwright.results.runs import TEST_KINDS
from fedwright.results.schema import Result
from fedwright.tasks.classification.metrics import ClassIntervals, Figures, Intervals, Metrics, Scores, any_disease

POOLED, ANY_DISEASE = "(all)", "(any disease)"
_KEYS = ["arm", "trained_at", "model", "strategy", "fold", "test", "site", "unit", "class"]
_RATES = ["sensitivity", "specificity", "precision", "f1"]
_OVERALL = ["accuracy", "auc", "auc_bound", "balanced_accuracy", "kappa"]
_MEANS = [f"{mean}_{rate}" for mean in ("macro", "weighted") for rate in _RATES]
_RANGED = ["accuracy", "auc", "balanced_accuracy", "kappa", "macro_f1", "weighted_f1", *_RATES]
_COLUMNS = [
    *_KEYS,
    "count",
    *_OVERALL,
    *_RATES,
    *_MEANS,
    "loss",
    "angle_error",
    *(f"{name}_{end}" for name in _RANGED for end in ("low", "high")),
    "scans",
    "withheld",
    "brier",
    "sensitivity_at_90",
    "sensitivity_at_95",
]

_Row = dict[str, object]


def metrics_csv(result: Result) -> bytes:
    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a name.
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC, extrasaction="ignore")
    writer.writeheader()
    classes = [_inert(name) for name in result.classes]
    for run in result.runs:
        keys: _Row = {
            "arm": run.arm,
            "trained_at": _inert(run.site or ""),
            "model": _inert(run.model),
            "strategy": _inert(run.strategy or ""),
            "fold": run.fold,
            "scans": "synthetic" if result.synthetic else "real",
        }
        for kind in TEST_KINDS:
            if scores := getattr(run, kind):
                keys["test"] = "personal" if kind == "test" and run.personal else kind.removesuffix("_test")
                pooled = [POOLED] if run.site is None or len(scores.tested) > 1 else []
                for site in [*pooled, *scores.tested]:
                    rows = _rows_at(site, scores, result, classes)
                    writer.writerows(keys | {"site": _inert(site)} | row for row in rows)
    content = text.getvalue()
    return content.encode("ascii" if content.isascii() else "utf-8-sig")  # Excel needs the mark to read UTF-8


def _rows_at(site: str, scores: Scores, result: Result, classes: list[str]) -> Iterator[_Row]:
    """A withheld figure is empty and marked `all`, and one that lacks withheld patients is marked `some`."""
    metrics = scores.pooled if site == POOLED else scores.sites.get(site)
    if metrics is None:
        for unit in ("image", "patient"):
            yield {"unit": unit, "withheld": "all"}
        return
    summaries = [result.data[name] for name in scores.tested if site in (name, POOLED)]
    hidden = [name for index, name in enumerate(classes) if all(index in each.withheld for each in summaries)]
    normal = normal_class(result.classes)
    if normal is not None and classes[normal] in hidden:
        normal = None
    for row in _rows(metrics, classes, normal):
        if row.get("class") in hidden:
            yield {"unit": row["unit"], "class": row["class"], "withheld": "all"}
        else:
            yield row | {"withheld": "some" if any(name == site or site == POOLED for name in scores.withheld) else ""}


def _rows(metrics: Metrics, classes: list[str], normal: int | None) -> Iterator[_Row]:
    """Overall and then per class, for images and then for patients. Only patients have intervals."""
    yield {"unit": "image", **_overall(metrics)}
    for name, figures in zip(classes, metrics.classes, strict=True):
        yield {"unit": "image", "class": name, "count": figures.support, **vars(figures)}
    yield {"unit": "patient", **_overall(metrics.patients), **_ends(metrics.intervals)}
    for name, figures, intervals in zip(classes, metrics.patients.classes, metrics.intervals.classes, strict=True):
        yield {"unit": "patient", "class": name, "count": figures.support, **vars(figures), **_ends(intervals)}
    if normal is not None and len(classes) > 2:
        images, patients, intervals = any_disease(metrics.counts, normal)
        yield {"unit": "image", "class": ANY_DISEASE, "count": images.support, **vars(images)}
        yield {"unit": "patient", "class": ANY_DISEASE, "count": patients.support, **vars(patients), **_ends(intervals)}


def _overall(figures: Figures) -> _Row:
    means = {"macro": figures.macro, "weighted": figures.weighted}
    return vars(figures) | {f"{mean}_{rate}": getattr(means[mean], rate) for mean in means for rate in _RATES}


def _ends(intervals: Intervals | ClassIntervals) -> _Row:
    return {
        f"{name}_{end}": value
        for name, interval in vars(intervals).items()
        if isinstance(interval, tuple)
        for end, value in zip(("low", "high"), interval, strict=True)
    }


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
