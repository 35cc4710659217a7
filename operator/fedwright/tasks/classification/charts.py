"""The figures of a classifier's report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results.intervals import wilson
from fedwright.results.report import charts, process, wording
from fedwright.results.report.charts import Estimate, Line, Point
from fedwright.results.report.parts import Figure
from fedwright.results.report.svg import GREY, MUTED, PALETTE, Axis, Pen
from fedwright.tasks.classification import reliability, roc
from fedwright.tasks.classification.counts import Counts
from fedwright.tasks.classification.metrics import ClassMetrics

if TYPE_CHECKING:
    from fedwright.tasks.classification.report import ClassReport

_TICKS = (0.0, 0.25, 0.5, 0.75, 1.0)
_DIAGONAL = Line([(0, 0), (1, 1)], Pen(GREY, "3 3"), 1)
_MANY_PATIENTS = 200
_MOST_NOTES = 6
_MOST_CELLS = 12_000


def overview(view: ClassReport) -> Figure:
    chance, rows = 1 / len(view.result.classes), []
    for site, metrics in view.details.items():
        value, interval = metrics.patients.balanced_accuracy, metrics.intervals.balanced_accuracy
        rows.append(Estimate(wording.place(site), value, interval, PALETTE[0], wording.ranged(value, interval)))
    ends = [end for row in rows for end in row.interval or [row.value] if end is not None]
    return Figure(
        "sites",
        "Balanced accuracy at each hospital",
        f"Of {view.subject}, per patient. Bars are 95% intervals, and the line is what guessing gives.",
        [charts.forest(Axis.around("Balanced accuracy per patient", [chance, 1.0, *ends]), rows, chance)],
    )


def curves(view: ClassReport) -> Iterator[Figure]:
    """The stored model's, per patient."""
    classes, pen = view.result.classes, Pen(PALETTE[0])
    judged = roc.judged_classes(len(classes))
    panels = [
        _roc(wording.place(site), [(pen, [each.counts.patients], judged)], _decision(each))
        for site, each in view.details.items()
        if not view.withheld(site)
    ]
    dot = " The dot is where its own decisions lie." if len(classes) == 2 else ""
    if panels:
        yield Figure("roc", "ROC curves", f"Of {view.subject}, per patient, {_of(classes)}.{dot}", panels)
    if len(classes) > 2 and (pooled := view.scores.pooled):
        given = [(index, name) for index, name in enumerate(classes) if name not in view.withheld(None)]
        panels = [_roc(name, [(pen, [pooled.counts.patients], [index])]) for index, name in given]
        caption = f"Of {view.subject}, per patient, over all sites: each class against the rest."
        yield Figure("roc-classes", "ROC curves by class", caption, panels)


def method_curves(view: ClassReport) -> Iterator[Figure]:
    classes, methods = view.result.classes, view.with_model(view.featured.model)
    panels = []
    for site in (site for site in view.places if not view.withheld(site)):
        tested = {each: [fold.counts.images for fold in view.by_fold(each, site).values()] for each in methods}
        series = [(process.pen(view, each), folds, roc.judged_classes(len(classes))) for each, folds in tested.items()]
        panels.append(_roc(wording.place(site), series))
    caption = f"Of {view.featured.model}, per image{view.averaged}, {_of(classes)}."
    if panels:
        yield Figure(
            "roc-methods", "ROC curves of each way of training", caption, panels, process.legend(view, methods)
        )


def reliability_plot(view: ClassReport) -> Figure:
    classes, pen, panels = view.result.classes, Pen(PALETTE[0]), []
    for site, metrics in view.details.items():
        groups = reliability.groups(metrics.counts.patients, 10 if metrics.patients.count >= _MANY_PATIENTS else 5)
        drawn = [_DIAGONAL]
        for group in groups:
            ends = wilson(group.positives, group.count) or ()
            drawn.append(Line([(group.predicted, end) for end in ends], pen, 1.4, (group.predicted, group.observed)))
        x, y = Axis("Probability given", 0, 1, _TICKS), Axis("Share who had it", 0, 1, _TICKS)
        panels.append(charts.lines(wording.place(site), x, y, drawn))
    of = f"“{classes[1]}”" if len(classes) == 2 else "each class"
    caption = (
        f"Patients are grouped by the probability of {of} that {view.subject} gave them. A dot on the diagonal means "
        "that it can be taken at its word: of those given 0.8, 80% had it. Bars are 95% intervals."
    )
    return Figure("reliability", "Reliability of the probabilities", caption, panels)


def _of(classes: list[str]) -> str:
    return f"for “{classes[1]}”" if len(classes) == 2 else "averaged over each class against the rest"


def _decision(metrics: ClassMetrics) -> Point | None:
    positive, *others = metrics.patients.classes[1:]
    if others or positive.specificity is None or positive.sensitivity is None:
        return None
    return 1 - positive.specificity, positive.sensitivity


def _roc(title: str, series: Sequence[tuple[Pen, list[Counts], Sequence[int]]], mark: Point | None = None) -> Element:
    """Each series is averaged over its folds and the given classes."""
    drawn, notes = [], []
    for pen, folds, indices in series:
        whole = [each for each in folds if all(each.positives[index] and each.negatives[index] for index in indices)]
        if pairs := [(each.positives[index], each.negatives[index]) for each in whole for index in indices]:
            drawn.append(Line(_averaged([roc.curve(*pair) for pair in pairs]), pen, mark=mark))
            auc = wording.mean([area.value for pair in pairs if (area := roc.area(*pair))])
            notes.append((f"{'Mean AUC' if len(folds) > 1 else 'AUC'} {wording.number(auc)}", pen.colour))
    return charts.lines(
        title,
        Axis("1 − specificity", 0, 1, _TICKS),
        Axis("Sensitivity", 0, 1, _TICKS),
        [_DIAGONAL, *drawn],
        notes=[("No curve: a class is absent", MUTED)] if not notes else notes if len(notes) <= _MOST_NOTES else [],
    )


def _averaged(shapes: list[list[Point]]) -> list[Point]:
    """The mean sensitivity at each specificity, whose area is the mean of the areas."""
    if len(shapes) == 1:
        return shapes[0]
    grid = np.linspace(0, 1, 101)
    heights = np.mean([np.interp(grid, *np.array(each).T) for each in shapes], axis=0)
    return [(0.0, 0.0), *zip(grid.tolist(), heights.tolist(), strict=True)]


def confusions(view: ClassReport) -> Figure:
    classes = view.result.classes
    shown = list(view.details.items())
    caption = f"Of {view.subject}, per patient. The shade is the share of the row."
    if len(shown) * len(classes) ** 2 > _MOST_CELLS:
        shown, caption = shown[:1], f"{caption} Each site’s own matrix is in result.json."
    if view.withholding:
        caption += " A withheld class has no row."
    panels = []
    for site, metrics in shown:
        rows = [
            (name, [(f"{count:,}", count / sum(row) if sum(row) else None) for count in row])
            for name, row in zip(classes, metrics.patients.confusion, strict=True)
            if name not in view.withheld(site)
        ]
        panels.append(charts.heat(wording.place(site), classes, rows, ("Predicted", "True")))
    return Figure("confusion", "Confusion matrices", caption, panels)


def class_counts(view: ClassReport) -> Figure:
    pens = {name: Pen(Pen.number(index).colour) for index, name in enumerate(view.result.classes)}
    totals = {site: [count or 0 for count in each.class_images] for site, each in view.result.data.items()}
    if any(each.withheld for each in view.result.data.values()):
        pens["Withheld classes together"] = Pen(GREY)
        totals = {site: [*row, sum(view.result.data[site].withheld_images.values())] for site, row in totals.items()}
    return Figure(
        "classes",
        "Images of each class",
        "All images in use: training, validation and test.",
        [charts.bars("Images", totals, [pen.colour for pen in pens.values()])],
        pens,
    )
