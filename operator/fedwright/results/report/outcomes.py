"""The figures of how well the models did on test patients."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results import roc
from fedwright.results.metrics import Metrics
from fedwright.results.report import charts, words
from fedwright.results.report.charts import Cell, Estimate, Line, Point
from fedwright.results.report.sheet import Figure
from fedwright.results.report.svg import GREY, MUTED, PALETTE, RULE, Axis, Pen
from fedwright.results.report.view import View
from fedwright.results.runs import TEST_KINDS, TestKind
from fedwright.results.schema import Method

_TICKS = (0.0, 0.25, 0.5, 0.75, 1.0)
_VERDICT_COLOURS = {"higher": PALETTE[2], "lower": PALETTE[1], "noise": GREY}
_MOST_NOTES = 6
_MOST_CELLS = 12_000


def overview(view: View) -> Figure:
    """Each hospital's gain or, without local baselines, its result."""
    if not view.primary:
        return _results(view)
    rows = []
    for site, gain in view.primary.items():
        interval = gain.deciding.interval if gain.deciding else None
        note = words.signed(gain.difference) + (f" ({words.signed_span(interval)})" if interval else "")
        label = words.place(site) + ("" if gain.metric == "auc" else " (accuracy)")
        rows.append(Estimate(label, gain.difference, interval, _VERDICT_COLOURS[gain.verdict], note))
    ends = [end for row in rows for end in row.interval or [row.value or 0.0]]
    axis = Axis.around("AUC, federated minus alone", [-0.01, 0.01, *ends])
    names = {"higher": "Helped", "noise": "Within noise", "lower": "Did worse"}
    return Figure(
        "gain",
        "What each hospital gained",
        "Right of the line, the federated model did better than the hospital’s own. Bars are 95% intervals; colours "
        "also allow for the number of hospitals compared.",
        [charts.forest(axis, rows, 0.0)],
        {label: Pen(_VERDICT_COLOURS[verdict]) for verdict, label in names.items()},
    )


def _results(view: View) -> Figure:
    by_auc = len(view.result.classes) == 2 and view.has_auc
    metric, name = ("auc", "AUC") if by_auc else ("balanced_accuracy", "Balanced accuracy")
    chance = 1 / len(view.result.classes)
    rows = []
    for site, metrics in view.details.items():
        value, interval = getattr(metrics.patients, metric), getattr(metrics.intervals, metric)
        rows.append(Estimate(words.place(site), value, interval, PALETTE[0], words.ranged(value, interval)))
    ends = [end for row in rows for end in row.interval or [row.value] if end is not None]
    return Figure(
        "sites",
        f"{name} per patient at each hospital",
        "Bars are 95% intervals, and the line is what guessing gives.",
        [charts.forest(Axis.around(f"{name} per patient", [chance, 1.0, *ends]), rows, chance)],
    )


def curves(view: View) -> Iterator[Figure]:
    classes, methods = view.result.classes, view.with_model(view.featured.model)
    panels = []
    for site in (site for site in view.places if not view.withheld(site)):
        tested = [(view.pen(method), list(view.tested(method, site).values())) for method in methods]
        panels.append(_roc(words.place(site), [(*each, roc.judged_classes(len(classes))) for each in tested]))
    of = f"for “{classes[1]}”" if len(classes) == 2 else "averaged over each class against the rest"
    folds = f" Curves are means over the {view.folds} {view.unit}s." if view.folds > 1 else ""
    caption = f"{view.featured.model}, per image, {of}. The nearer to the top left corner, the better.{folds}"
    if panels:
        yield Figure("roc", "ROC curves", caption, panels, view.legend(methods))
    if len(classes) > 2:
        pooled = list(view.tested(view.featured, None).values())
        given = [(index, name) for index, name in enumerate(classes) if name not in view.withheld(None)]
        panels = [_roc(name, [(view.pen(view.featured), pooled, [index])]) for index, name in given]
        caption = f"{words.recipe(view.featured)}, per image, over all sites: each class against the rest.{folds}"
        yield Figure("roc-classes", "ROC curves by class", caption, panels)


def _roc(title: str, series: list[tuple[Pen, list[Metrics], Iterable[int]]]) -> Element:
    """Each series is averaged over its folds and the given classes."""
    drawn, notes = [], []
    for pen, folds, indices in series:
        whole = [each for each in folds if all(each.classes[index].auc is not None for index in indices)]
        parts = [(each, index) for each in whole for index in indices]
        if parts:
            shapes = [roc.curve(each.counts.images.positives[i], each.counts.images.negatives[i]) for each, i in parts]
            drawn.append(Line(_averaged(shapes), pen))
            notes.append((f"AUC {words.number(words.mean([each.classes[i].auc for each, i in parts]))}", pen.colour))
    return charts.lines(
        title,
        Axis("1 − specificity", 0, 1, _TICKS),
        Axis("Sensitivity", 0, 1, _TICKS),
        [Line([(0, 0), (1, 1)], Pen(RULE), 1.2), *drawn],
        notes=[("No curve: a class is absent", MUTED)] if not notes else notes if len(notes) <= _MOST_NOTES else [],
    )


def _averaged(shapes: list[list[Point]]) -> list[Point]:
    """The mean sensitivity at each specificity, whose area is the mean of the areas."""
    if len(shapes) == 1:
        return shapes[0]
    grid = np.linspace(0, 1, 101)
    heights = np.mean([np.interp(grid, *np.array(each).T) for each in shapes], axis=0)
    return [(0.0, 0.0), *zip(grid.tolist(), heights.tolist(), strict=True)]


def confusions(view: View) -> Figure:
    classes = view.result.classes
    shown = list(view.details.items())
    caption = f"Test images for {view.details_note}. The shade is the share of the row."
    if len(shown) * len(classes) ** 2 > _MOST_CELLS:
        shown, caption = shown[:1], f"{caption} Each site’s own matrix is in result.json."
    if view.withholding:
        caption += " A withheld class has no row."
    panels = []
    for site, metrics in shown:
        rows = [
            (name, [(f"{count:,}", count / sum(row) if sum(row) else None) for count in row])
            for name, row in zip(classes, metrics.confusion, strict=True)
            if name not in view.withheld(site)
        ]
        panels.append(charts.heat(words.place(site), classes, rows, ("Predicted", "True")))
    return Figure("confusion", "Confusion matrices", caption, panels)


def cross_site(view: View) -> Figure:
    metric = "auc" if view.has_auc else "accuracy"

    def cell(method: Method, site: str | None, kind: TestKind) -> Cell:
        folds = view.tested(method, site, kind)
        value = words.mean([getattr(each, metric) for each in folds.values()])
        withheld = any(site in scores.withheld for run in view.of(method) if (scores := getattr(run, kind)))
        absent = words.WITHHELD if withheld else "n/a"
        return words.number(value) if folds else absent, None if value is None else 2 * value - 1

    panels, personal = [], False
    for model in view.models:
        own = [Method(arm="local", model=model, site=site) for site in view.sites]
        rows = []
        for method in [*own, *(each for each in view.with_model(model) if each.arm != "local")]:
            for kind in TEST_KINDS:
                if runs := [run for run in view.of(method) if getattr(run, kind)]:
                    marked = method.arm == "federated" and runs[0].personal
                    suffix = f", {'personal' if kind == 'test' else kind.removesuffix('_test')}" if marked else ""
                    rows.append((words.training(method) + suffix, [cell(method, site, kind) for site in view.places]))
                    personal |= marked
        panels.append(charts.heat(model, [words.place(site) for site in view.places], rows, ("Tested at", "Model")))
    caption = f"Each model’s {words.METRICS[metric]} per image on each hospital’s test patients."
    if any(method.arm == "local" for method in view.methods):
        caption += " n/a: not available, because a hospital’s own model travels only if the hospital shares it."
    if personal:
        caption += (
            " In a personal row each hospital uses its own private part, which no other can test. Global is the shared "
            "model alone; a newcomer was left out of training and fitted only its private part."
        )
    return Figure("cross-site", "Every model at every hospital", caption, panels)
