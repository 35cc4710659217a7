"""The figures of a regression's report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np

from fedwright.results.report import charts, wording
from fedwright.results.report.parts import Figure
from fedwright.results.report.svg import INK, PALETTE, Axis, Pen
from fedwright.tasks.regression.histogram import ERROR_EDGES, VALUE_EDGES, density
from fedwright.tasks.regression.metrics import ValueMetrics

if TYPE_CHECKING:
    from fedwright.tasks.regression.report import ValueReport

_BIAS, _LIMIT = Pen(INK), Pen(PALETTE[1], "5 3")
_MOST_PANELS = 48


def overview(view: ValueReport) -> Figure:
    panels = []
    for row, name in enumerate(view.result.classes):
        digits, estimates = view.decimals[row], []
        for site, each in view.details.items():
            mae, interval = each.targets[row].mae, each.intervals.targets[row].mae
            note = wording.ranged(mae, interval, digits)
            estimates.append(charts.Estimate(f"{wording.place(site)}: {name}", mae, interval, PALETTE[0], note))
        baseline = next(iter(view.details.values())).targets[row].baseline_mae
        ends = [end for each in estimates for end in each.interval or [each.value or 0.0]]
        axis = Axis.around("Mean absolute error", [0, baseline, *ends], digits)
        panels.append(charts.forest(axis, estimates, baseline))
    caption = (
        f"Of {view.subject}, per image; lower is better. Bars are 95% intervals, and the line is the error of always "
        "answering the mean, on all test patients."
    )
    return Figure("sites", "Mean absolute error at each hospital", caption, panels)


def bland_altman(view: ValueReport) -> Figure:
    shown, targets = view.details, view.result.classes
    caption = (
        f"Of {view.subject}, per patient, as are the lines. Sites send only counts in cells, each of at least "
        "data.minCount patients: the darker a place, the closer together its patients lie. A slope means that the "
        "error depends on the value."
    )
    if len(shown) * len(targets) > _MOST_PANELS:
        shown, caption = dict([*shown.items()][:1]), f"{caption} Each site’s own cells are in result.json."
    panels = [each for row, name in enumerate(targets) for each in _panels(shown, row, name, view.decimals[row])]
    legend = {"Bias": _BIAS, "Limits of agreement": _LIMIT}
    return Figure("bland-altman", "Bland–Altman plots", caption, panels, legend)


def _panels(places: dict[str | None, ValueMetrics], row: int, name: str, digits: int) -> Iterator[Element]:
    """One target's, on the same axes."""
    tally = next(iter(places.values())).counts
    values = (tally.means[row] + tally.scales[row] * VALUE_EDGES).tolist()
    errors = (tally.scales[row] * ERROR_EDGES).tolist()
    cells = [cell for each in places.values() for cell in each.counts.histograms[row]]
    levels = {site: _levels(each, row) for site, each in places.items()}
    x = Axis.around("Mean of answer and truth", [values[edge] for cell in cells for edge in cell[:2]], digits)
    heights = [errors[edge] for cell in cells for edge in (cell.low, cell.high)]
    y = Axis.around("Answer minus truth", [0, *heights, *(up for each in levels.values() for up, _ in each)], digits)
    for site, metrics in places.items():
        grid = density(metrics.counts.histograms[row])
        shades = 0.1 + 0.7 * np.sqrt(grid / grid.max())  # light enough for the lines to show
        patches = [
            ((values[across], values[across + 1]), (errors[up], errors[up + 1]), float(shades[across, up]))
            for across, up in np.argwhere(grid)
        ]
        lines = [charts.Line([(x.low, up), (x.high, up)], pen, 1.4) for up, pen in levels[site]]
        yield charts.lines(f"{wording.place(site)}: {name}", x, y, lines, patches=patches)


def _levels(metrics: ValueMetrics, row: int) -> list[tuple[float, Pen]]:
    errors = metrics.patients.targets[row]
    limits = [(each, _LIMIT) for each in (errors.lower_limit, errors.upper_limit) if each is not None]
    return [(errors.bias, _BIAS), *limits]
