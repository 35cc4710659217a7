"""The figures of what went into training, and how it went."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results.report import charts, wording
from fedwright.results.report.charts import Line
from fedwright.results.report.parts import Figure
from fedwright.results.report.svg import GREY, INK, PALETTE, Axis, Pen
from fedwright.results.schema import Method, RoundResult, RunResult
from fedwright.tasks.interface.report import Report

Measure = Callable[[RoundResult], float | None]


def megabytes(count: int | None) -> float | None:
    return None if count is None else count / 1e6


def pen(view: Report, method: Method) -> Pen:
    """The same for a way of training in every figure."""
    if method.arm != "federated":
        return Pen(GREY) if method.arm == "local" else Pen(INK, "5 3")
    return Pen.number(list(dict.fromkeys(each.strategy for each in view.federated)).index(method.strategy))


def legend(view: Report, methods: list[Method]) -> dict[str, Pen]:
    return {wording.training(method): pen(view, method) for method in methods}


def convergence(view: Report) -> Figure:
    first, *_ = view.metrics.values()
    measures: dict[str, Measure] = {
        f"Validation {first.title}": _validation(first.name),
        "Validation loss": _validation("loss"),
        "Training loss": lambda each: each.train_loss,
    } | {label: _validation(name) for label, name in view.round_figures}
    single, panels = len(view.result.runs) == 1, []
    by_site = single and len(view.sites) > 1
    for model in view.models:
        for index, (label, measure) in enumerate(measures.items()):
            drawn = [
                _line(run, measure, pen(view, method), 2 if single else 0.6 if method.arm == "local" else 1.1)
                for method in view.with_model(model)
                for run in view.of(method)
            ]
            if by_site and index == 0:
                drawn = [*(_line(view.example, _at(site), Pen(GREY), 0.7) for site in view.sites), *drawn]
            panels += _panel(model if len(view.models) > 1 else label, label, drawn, digits=view.digits)
    caption = "Per image. A dot marks the round that was kept and tested."
    if not single:
        caption = f"One line for each run. {caption}"
    keys = legend(view, view.methods) | ({"Each site": Pen(GREY)} if by_site else {})
    return Figure("convergence", "Convergence", caption, panels, keys)


def cost(view: Report) -> Figure:
    pens = [Pen(PALETTE[0]), Pen(PALETTE[1]), Pen(PALETTE[2]), Pen(PALETTE[3], "6 3")]
    measures: dict[str, Measure] = {
        "Training and aggregation": lambda each: each.seconds,
        "Whole round": lambda each: each.wall_seconds,
        "To the sites": lambda each: megabytes(each.bytes_sent),
        "From the sites": lambda each: megabytes(each.bytes_received),
    }
    drawn = [Line(_points(view.example, each), pen) for each, pen in zip(measures.values(), pens, strict=True)]
    return Figure(
        "cost",
        "Time and traffic per round",
        f"{wording.recipe(view.featured)}{f', {view.unit} {view.example.fold + 1}' if view.folds > 1 else ''}.",
        [*_panel("Time", "Seconds", drawn[:2], 0.0), *_panel("Traffic, all sites", "Megabytes", drawn[2:], 0.0)],
        {label: line.pen for label, line in zip(measures, drawn, strict=True) if line.points},
    )


def intensities(view: Report) -> Figure:
    shares = {site: summary.histogram for site, summary in view.result.data.items()}
    average = np.mean(list(shares.values()), axis=0).tolist(), Pen(GREY), 1
    return Figure(
        "intensity",
        "Mean intensity histograms",
        "Curves that differ suggest other scanners or settings, which can make one shared model harder to learn.",
        charts.histograms({site: [average, (each, Pen(PALETTE[0]), 1.5)] for site, each in shares.items()}),
        {"This site": Pen(PALETTE[0]), "Mean of the sites": Pen(GREY)},
    )


def _validation(name: str) -> Measure:
    return lambda each: each.validation.figure(name)


def _at(site: str) -> Measure:
    return lambda each: each.validation.sites.get(site)


def _points(run: RunResult, measure: Measure) -> list[tuple[int, float]]:
    return [(each.round, value) for each in run.rounds if (value := measure(each)) is not None]


def _line(run: RunResult, measure: Measure, pen: Pen, width: float) -> Line:
    points = _points(run, measure)
    chosen = next((point for point in points if point[0] == run.best_round), None)
    return Line(points, pen, width, chosen if width >= 1 else None)


def _panel(title: str, label: str, drawn: list[Line], *included: float, digits: int = 3) -> list[Element]:
    """Nothing, if nothing was measured."""
    points = [point for line in drawn for point in line.points]
    if not points:
        return []
    x = Axis.around("Round", [across for across, _ in points], digits=0)
    y = Axis.around(label, [*included, *(up for _, up in points)], digits)
    return [charts.lines(title, x, y, [line for line in drawn if line.points])]
