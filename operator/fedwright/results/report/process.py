"""The figures of what went into training, and how it went."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results.report import charts, wording
from fedwright.results.report.charts import Line
from fedwright.results.report.figure import Figure
from fedwright.results.report.svg import GREY, PALETTE, Axis, Pen
from fedwright.results.report.view import View
from fedwright.results.schema import RoundResult, RunResult

Measure = Callable[[RoundResult], float | None]

_MEASURES: dict[str, Measure] = {
    "Validation AUC": lambda each: each.validation.auc,
    "Validation loss": lambda each: each.validation.loss,
    "Training loss": lambda each: each.train_loss,
    "ANB error, degrees": lambda each: each.validation.angle_error,
}


def megabytes(count: int | None) -> float | None:
    return None if count is None else count / 1e6


def convergence(view: View) -> Figure:
    single = len(view.result.runs) == 1
    panels = []
    for model in view.models:
        for label, measure in _MEASURES.items():
            drawn = [
                _line(run, measure, view.pen(method), 2 if single else 0.6 if method.arm == "local" else 1.1)
                for method in view.with_model(model)
                for run in view.of(method)
            ]
            if single and label == "Validation AUC" and len(view.sites) > 1:
                drawn = [*(_line(view.example, _auc_at(site), Pen(GREY), 0.7) for site in view.sites), *drawn]
            panels += _panel(model if len(view.models) > 1 else label, label, drawn)
    caption = "Per image. A dot marks the round that was kept and tested."
    if not single:
        caption = f"One line for each run. {caption}"
    legend = view.legend(view.methods) | ({"Each site": Pen(GREY)} if single and len(view.sites) > 1 else {})
    return Figure("convergence", "Convergence", caption, panels, legend)


def cost(view: View) -> Figure:
    pens = [Pen(PALETTE[0]), Pen(PALETTE[1]), Pen(PALETTE[2]), Pen(PALETTE[3], "6 3")]
    measures: dict[str, Measure] = {
        "Training and aggregation": lambda each: each.seconds,
        "Whole round": lambda each: each.wall_seconds,
        "To the sites": lambda each: megabytes(each.bytes_sent),
        "From the sites": lambda each: megabytes(each.bytes_received),
    }
    drawn = [
        Line(_line(view.example, each, pen, 0).points, pen) for each, pen in zip(measures.values(), pens, strict=True)
    ]
    return Figure(
        "cost",
        "Time and traffic per round",
        f"{wording.recipe(view.featured)}{f', {view.unit} {view.example.fold + 1}' if view.folds > 1 else ''}.",
        [*_panel("Time", "Seconds", drawn[:2], 0.0), *_panel("Traffic, all sites", "Megabytes", drawn[2:], 0.0)],
        {label: line.pen for label, line in zip(measures, drawn, strict=True) if line.points},
    )


def class_counts(view: View) -> Figure:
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


def intensities(view: View) -> Figure:
    shares = {site: 100 * np.array(summary.histogram) for site, summary in view.result.data.items()}
    average = Line(list(enumerate(np.mean(list(shares.values()), axis=0).tolist())), Pen(GREY), 1)
    x = Axis("Grey level", 0, 255, (0, 64, 128, 192, 255))
    y = Axis.around("Pixels, % (square-root scale)", [0, *(float(each.max()) for each in shares.values())], root=True)
    panels = [
        charts.lines(site, x, y, [average, Line(list(enumerate(each.tolist())), Pen(PALETTE[0]), 1.5)])
        for site, each in shares.items()
    ]
    return Figure(
        "intensity",
        "Mean intensity histograms",
        "Curves that differ suggest other scanners or settings, which can make one shared model harder to learn.",
        panels,
        {"This site": Pen(PALETTE[0]), "Mean of the sites": Pen(GREY)},
    )


def _auc_at(site: str) -> Measure:
    return lambda each: each.validation.sites.get(site)


def _line(run: RunResult, measure: Measure, pen: Pen, width: float) -> Line:
    points = [(each.round, value) for each in run.rounds if (value := measure(each)) is not None]
    chosen = next((point for point in points if point[0] == run.best_round), None)
    return Line(points, pen, width, chosen if width >= 1 else None)


def _panel(title: str, label: str, drawn: list[Line], *included: float) -> list[Element]:
    """Nothing, if nothing was measured."""
    points = [point for line in drawn for point in line.points]
    if not points:
        return []
    x = Axis.around("Round", [across for across, _ in points], whole=True)
    y = Axis.around(label, [*included, *(up for _, up in points)])
    return [charts.lines(title, x, y, [line for line in drawn if line.points])]
