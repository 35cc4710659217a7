"""The figures of how well the models did on test patients."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results.intervals import wilson
from fedwright.results.report import charts, wording
from fedwright.results.report.charts import Cell, Estimate, Line, Point
from fedwright.results.report.figure import Figure
from fedwright.results.report.svg import GREY, MUTED, PALETTE, Axis, Pen
from fedwright.results.report.view import View
from fedwright.results.runs import TEST_KINDS, TestKind
from fedwright.results.schema import Method
from fedwright.tasks.classification import reliability, roc
from fedwright.tasks.classification.counts import Counts
from fedwright.tasks.classification.metrics import Metrics

_TICKS = (0.0, 0.25, 0.5, 0.75, 1.0)
_DIAGONAL = Line([(0, 0), (1, 1)], Pen(GREY, "3 3"), 1)
_MANY_PATIENTS = 200
_MOST_NOTES = 6
_MOST_CELLS = 12_000


def overview(view: View) -> Figure:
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


def curves(view: View) -> Iterator[Figure]:
    """The stored model's, per patient."""
    classes, pen = view.result.classes, Pen(PALETTE[0])
    judged, counts = (
        roc.judged_classes(len(classes)),
        {site: each.counts.patients for site, each in view.details.items()},
    )
    panels = [
        _roc(wording.place(site), [(pen, [each], judged)], _decision(view.details[site]))
        for site, each in counts.items()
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


def method_curves(view: View) -> Iterator[Figure]:
    classes, methods = view.result.classes, view.with_model(view.featured.model)
    panels = []
    for site in (site for site in view.places if not view.withheld(site)):
        tested = [
            (view.pen(each), [fold.counts.images for fold in view.tested(each, site).values()]) for each in methods
        ]
        panels.append(_roc(wording.place(site), [(*each, roc.judged_classes(len(classes))) for each in tested]))
    caption = f"Of {view.featured.model}, per image{view.averaged}, {_of(classes)}."
    if panels:
        yield Figure("roc-methods", "ROC curves of each way of training", caption, panels, view.legend(methods))


def reliability_plot(view: View) -> Figure:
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


def _decision(metrics: Metrics) -> Point | None:
    positive, *others = metrics.patients.classes[1:]
    if others or positive.specificity is None or positive.sensitivity is None:
        return None
    return 1 - positive.specificity, positive.sensitivity


def _roc(title: str, series: list[tuple[Pen, list[Counts], Sequence[int]]], mark: Point | None = None) -> Element:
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


def confusions(view: View) -> Figure:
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


def cross_site(view: View) -> Figure:
    metric = "auc" if view.has_auc else "accuracy"

    def cell(method: Method, site: str | None, kind: TestKind) -> Cell:
        folds = view.tested(method, site, kind)
        value = wording.mean([getattr(each, metric) for each in folds.values()])
        withheld = any(site in scores.withheld for run in view.of(method) if (scores := getattr(run, kind)))
        absent = wording.WITHHELD if withheld else "n/a"
        return wording.number(value) if folds else absent, None if value is None else 2 * value - 1

    panels, personal = [], False
    for model in view.models:
        own = [Method(arm="local", model=model, site=site) for site in view.sites]
        rows = []
        for method in [*own, *(each for each in view.with_model(model) if each.arm != "local")]:
            for kind in TEST_KINDS:
                if runs := [run for run in view.of(method) if getattr(run, kind)]:
                    marked = method.arm == "federated" and runs[0].personal
                    suffix = f", {'personal' if kind == 'test' else kind.removesuffix('_test')}" if marked else ""
                    rows.append((wording.training(method) + suffix, [cell(method, site, kind) for site in view.places]))
                    personal |= marked
        panels.append(charts.heat(model, [wording.place(site) for site in view.places], rows, ("Tested at", "Model")))
    caption = f"Each model’s {wording.METRICS[metric]} per image{view.averaged}, at each hospital."
    if any(method.arm == "local" for method in view.methods):
        caption += " n/a: not available, because a hospital’s own model travels only if the hospital shares it."
    if personal:
        caption += (
            " In a personal row each hospital uses its own private part, which no other can test. Global is the shared "
            "model alone; a newcomer was left out of training and fitted only its private part."
        )
    return Figure("cross-site", "Every model at every hospital", caption, panels)
