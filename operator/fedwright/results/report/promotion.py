"""The report's section on the promotion gate: the two models, the trend over versions, and the data's drift."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from fedwright.api.images import DataSummary
from fedwright.api.resources.promotion import Promotion
from fedwright.results.lineage import Judgement, SiteTest
from fedwright.results.report import charts, wording
from fedwright.results.report.charts import Line
from fedwright.results.report.parts import Figure, Table
from fedwright.results.report.svg import GREY, PALETTE, Axis, Pen
from fedwright.tasks.interface.report import Report
from fedwright.tasks.interface.spec import Metric

_NEW, _HELD, _EARLIER = Pen(PALETTE[0]), Pen(PALETTE[1]), Pen(GREY)


def figures(view: Report) -> list[Figure]:
    judgement, rule = view.result.promotion, view.result.spec.promotion
    return (
        [*_trend(judgement, view.metrics[rule.metrics[0]], view.digits), *_greys(judgement)]
        if judgement and rule
        else []
    )


def comparison(view: Report, judgement: Judgement, rule: Promotion) -> Table:
    version, floors = judgement.version, rule.floors.stated
    rows = []
    for site, test in version.sites.items():
        for name, new, old, floor in _measures(view, test, rule):
            absent = wording.WITHHELD if test.withheld else wording.NONE
            change = wording.NONE if new is None or old is None else wording.signed(new - old, view.digits)
            shown = [absent if value is None else wording.number(value, view.digits) for value in (old, new)]
            patients = f"{test.patients:,}" if test.patients else absent
            least = [wording.number(floor, view.digits)] if floors else []
            rows.append([site, name, "passed" if test.passed else "failed", patients, *shown, change, *least])
    current = f"Version {version.judged_against}" if version.judged_against else "Current"
    head = ["Site", "Figure", "Site’s outcome", "Test patients", current, f"Version {version.number} (new)", "Change"]
    note = "No other model was tested."
    if any(test.current for test in version.sites.values()):
        margins = "; ".join(
            f"{margin}, for {wording.listed([view.metrics[name].title for name in names])}"
            for margin, names in groupby(rule.metrics, rule.margin_for)
        )
        note = "Both models were tested today, on the same patients, and figures are per image. "
        note += f"The margin is {margins}."
    head += ["Floor"] if floors else []
    return Table("The new model beside the current one", head, rows, note, labels=3, names=2)


def _measures(
    view: Report, test: SiteTest, rule: Promotion
) -> Iterator[tuple[str, float | None, float | None, float | None]]:
    """Each figure's name, new and current values, and floor. A figure named `<metric>/<output>` follows its metric."""
    new, old, floors = test.candidate or {}, test.current or {}, rule.floors.stated
    for name in dict.fromkeys([*rule.metrics, *floors]):
        metric = view.metrics[name]
        direction = "" if metric.higher_is_better else " (lower is better)"
        for key in [name, *(each for each in new if each.startswith(f"{name}/"))]:
            title = metric.title + key.removeprefix(name).replace("/", " of ", 1) + direction
            yield title, new.get(key), old.get(key), floors.get(key)
    if test.withheld:
        yield "loss (lower is better)", test.candidate_loss, test.current_loss, None


def _trend(judgement: Judgement, metric: Metric, digits: int) -> Iterator[Figure]:
    known = {
        site: [
            (each, value)
            for each in judgement.trend
            if (value := each.figures.get(site, {}).get(metric.name)) is not None
        ]
        for site in judgement.version.sites
    }
    if len(judgement.trend) < 2 or not any(known.values()):
        return
    x = Axis.around("Version", [each.number for each in judgement.trend], digits=0)
    values = [value for points in known.values() for _, value in points]
    y = Axis.around(metric.title, [1, 0.95, *values] if metric.higher_is_better else [0, *values], digits)
    panels = []
    for site, points in known.items():
        promoted = [(each.number, value) for each, value in points if each.outcome == "Promoted"]
        dots = [Line([(each.number, value)], _NEW if each.outcome == "Promoted" else _HELD) for each, value in points]
        panels.append(charts.lines(site, x, y, [Line(promoted, _NEW), *dots] if promoted else dots))
    caption = "Each version on the test patients of its own day, so a step can come from the patients too."
    yield Figure("trend", "The trend over versions", caption, panels, {"Promoted": _NEW, "Held back": _HELD})


def drift(view: Report, judgement: Judgement) -> Iterator[Table]:
    now, then = judgement.version.data, judgement.earlier_data
    if not then:
        return
    rows = [
        [site, *_counts(then[site], data)] if site in then else [site, "new site", *_counts(None, data)[1:]]
        for site, data in now.items()
    ]
    rows += [[site, "not in this run", *[wording.NONE] * 4] for site in then if site not in now]
    head = ["Site", "Data", "Images", "Patients", "Mean grey level", "Histogram moved by"]
    note = "The last column is the earth mover’s distance between the mean histograms, in grey levels out of 255."
    yield Table(f"Drift since version {judgement.earlier}", head, rows, note, labels=2)
    if judgement.earlier_classes == view.result.classes:
        yield from view.drift(judgement)


def _counts(then: DataSummary | None, now: DataSummary) -> list[str]:
    both = [each for each in (then, now) if each]
    moved = np.abs(np.cumsum(np.subtract(now.histogram, then.histogram))).sum() if then else None
    return [
        "unchanged" if then and then.fingerprint == now.fingerprint else "changed",
        " → ".join(f"{each.images:,}" for each in both),
        " → ".join(f"{each.patients:,}" for each in both),
        " → ".join(wording.number(float(np.dot(range(256), each.histogram)), 1) for each in both),
        wording.number(moved, 1),
    ]


def _greys(judgement: Judgement) -> Iterator[Figure]:
    pairs = {
        site: [(judgement.earlier_data[site].histogram, _EARLIER, 3), (now.histogram, _NEW, 1.2)]
        for site, now in judgement.version.data.items()
        if site in judgement.earlier_data
    }
    if pairs:
        caption = "A curve that has moved suggests a new scanner or new settings."
        legend = {f"Version {judgement.earlier}": _EARLIER, "Now": _NEW}
        yield Figure("drift", "Mean intensity histograms, then and now", caption, charts.histograms(pairs), legend)
