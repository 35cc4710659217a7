"""The report's section on the promotion gate: the two models, the trend over versions, and the data's drift."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedwright.api.images import DataSummary
from fedwright.api.resources.promotion import METRIC_NAMES, GateMetric, Promotion
from fedwright.results.lineage import Judgement, SiteTest
from fedwright.results.report import charts, wording
from fedwright.results.report.charts import Line
from fedwright.results.report.figure import Figure
from fedwright.results.report.svg import GREY, PALETTE, Axis, Pen
from fedwright.results.report.tables import Table
from fedwright.results.report.view import View

_NEW, _HELD, _EARLIER = Pen(PALETTE[0]), Pen(PALETTE[1]), Pen(GREY)
_MOST_SHARES = 400


@dataclass(frozen=True)
class Section:
    judgement: Judgement
    comparison: Table
    drift: list[Table]


def section(view: View) -> Section | None:
    """What `promotion.html` shows, or None if the experiment has no such section."""
    judgement, rule = view.result.promotion, view.result.spec.promotion
    if judgement is None or rule is None:
        return None
    return Section(judgement, _comparison(judgement, rule), [*_drift(judgement, view.result.classes)])


def figures(view: View) -> list[Figure]:
    judgement, rule = view.result.promotion, view.result.spec.promotion
    return [*_trend(judgement, rule.metrics[0]), *_greys(judgement)] if judgement and rule else []


def _comparison(judgement: Judgement, rule: Promotion) -> Table:
    version, floors = judgement.version, rule.floors.stated
    rows = []
    for site, test in version.sites.items():
        for name, new, old, floor in _measures(test, [*dict.fromkeys([*rule.metrics, *floors])], floors):
            absent = wording.WITHHELD if test.withheld else wording.NONE
            change = wording.NONE if new is None or old is None else wording.signed(new - old)
            shown = [absent if value is None else wording.number(value) for value in (old, new)]
            patients = f"{test.patients:,}" if test.patients else absent
            least = [wording.number(floor)] if floors else []
            rows.append([site, name, "passed" if test.passed else "failed", patients, *shown, change, *least])
    current = f"Version {version.judged_against}" if version.judged_against else "Current"
    head = ["Site", "Figure", "Site’s outcome", "Test patients", current, f"Version {version.number} (new)", "Change"]
    note = (
        f"Both models were tested today, on the same patients, and figures are per image. The margin is "
        f"{rule.margin:g}, for {wording.listed([METRIC_NAMES[metric] for metric in rule.metrics])}."
        if any(test.current for test in version.sites.values())
        else "No other model was tested."
    )
    head += ["Floor"] if floors else []
    return Table("The new model beside the current one", head, rows, note, labels=3, names=2)


def _measures(
    test: SiteTest, metrics: list[GateMetric], floors: dict[GateMetric, float]
) -> Iterator[tuple[str, float | None, float | None, float | None]]:
    for metric in metrics:
        new, old = ((figures or {}).get(metric) for figures in (test.candidate, test.current))
        yield METRIC_NAMES[metric], new, old, floors.get(metric)
    if test.withheld:
        yield "loss (lower is better)", test.candidate_loss, test.current_loss, None


def _trend(judgement: Judgement, metric: GateMetric) -> Iterator[Figure]:
    known = {
        site: [
            (each, value) for each in judgement.trend if (value := each.figures.get(site, {}).get(metric)) is not None
        ]
        for site in judgement.version.sites
    }
    if len(judgement.trend) < 2 or not any(known.values()):
        return
    x = Axis.around("Version", [each.number for each in judgement.trend], whole=True)
    y = Axis.around(METRIC_NAMES[metric], [1, *(min(value, 0.95) for points in known.values() for _, value in points)])
    panels = []
    for site, points in known.items():
        promoted = [(each.number, value) for each, value in points if each.outcome == "Promoted"]
        dots = [Line([(each.number, value)], _NEW if each.outcome == "Promoted" else _HELD) for each, value in points]
        panels.append(charts.lines(site, x, y, [*[Line(promoted, _NEW)] * bool(promoted), *dots]))
    caption = "Each version on the test patients of its own day, so a step can come from the patients too."
    yield Figure("trend", "The trend over versions", caption, panels, {"Promoted": _NEW, "Held back": _HELD})


def _drift(judgement: Judgement, classes: list[str]) -> Iterator[Table]:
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
    if judgement.earlier_classes == classes:
        shares = [
            [site, name, old, new]
            for site in now
            if site in then
            for name, old, new in zip(classes, _shares(then[site]), _shares(now[site]), strict=True)
        ]
        head = ["Site", "Class", f"Version {judgement.earlier}", "Now"]
        yield Table(
            "Each class’s share of the images", head, shares[:_MOST_SHARES], labels=2, folded=len(shares) > 12, names=2
        )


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


def _shares(data: DataSummary) -> list[str]:
    return [
        wording.WITHHELD if count is None else wording.percent(count / (data.images or 1))
        for count in data.class_images
    ]


def _greys(judgement: Judgement) -> Iterator[Figure]:
    pairs = {
        site: [100 * np.array(each.histogram) for each in (judgement.earlier_data[site], data)]
        for site, data in judgement.version.data.items()
        if site in judgement.earlier_data
    }
    if not pairs:
        return
    x = Axis("Grey level", 0, 255, (0, 64, 128, 192, 255))
    y = Axis.around("Pixels, % (square-root scale)", [0, *(float(np.max(each)) for each in pairs.values())], root=True)
    panels = [
        charts.lines(
            site, x, y, [Line([*enumerate(then.tolist())], _EARLIER, 3), Line([*enumerate(now.tolist())], _NEW, 1.2)]
        )
        for site, (then, now) in pairs.items()
    ]
    caption = "A curve that has moved suggests a new scanner or new settings."
    legend = {f"Version {judgement.earlier}": _EARLIER, "Now": _NEW}
    yield Figure("drift", "Mean intensity histograms, then and now", caption, panels, legend)
