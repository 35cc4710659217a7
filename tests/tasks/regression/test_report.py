import re
from xml.etree import ElementTree

import pytest

from fedwright.api.resources.promotion import Promotion
from fedwright.promotion.gate import verdict
from fedwright.results.lineage import Judgement, Milestone, SiteTest
from fedwright.results.report import gains
from fedwright.results.report.answer import answer
from fedwright.results.report.page import report_files, view_of
from tests.support.regression_results import AGE, regression
from tests.support.retraining import draft

TWO = AGE | {"diffusion": (1e-3, 2e-4)}


def words(result):
    page = report_files(result)["report.html"].decode()
    return re.sub(r"(?s)<style>.*</style>|<pre.*?</pre>|<[^>]*>", " ", page)


def test_it_opens_with_the_verdict_and_each_sites_errors():
    result = regression()
    found, north = answer(view_of(result)), result.stored.test.sites["north"]
    assert (found.headline, found.cards[0].badge) == ("The model works.", "Better than the mean")
    assert found.cards[0].figures == [(f"{north.mae:.2f}", "mean absolute error"), (f"{north.r2:.2f}", "R²")]


def test_a_model_that_is_worse_than_the_mean_is_not_praised():
    found = answer(view_of(regression(noise=lambda *_: 2.0)))
    assert found.headline == "The model does not work."
    assert {found.tone, *(card.tone for card in found.cards)} == {"bad"}


def test_each_site_and_target_has_a_row_in_its_own_units():
    _, table, _ = view_of(regression(TWO)).tables()
    assert [row[:2] for row in table.rows] == [[site, name] for site in ("All sites", "north", "south") for name in TWO]
    for row, scale in zip(table.rows, (12, 2e-4), strict=False):
        cells = {name: cell.split()[0].replace("−", "-") for name, cell in zip(table.head, row, strict=True)}
        shown = [float(cells[name]) / scale for name in ("Bias", *table.head[-2:])]
        assert shown == pytest.approx([0.1, 0.1 - 1.96 * 0.4, 0.1 + 1.96 * 0.4], abs=0.08)


@pytest.mark.parametrize("min_count", [0, 5])
def test_the_bland_altman_plot_has_the_cells_that_were_sent(min_count):
    result = regression(sites={"north": 200}, min_count=min_count)
    plot = ElementTree.fromstring(report_files(result)["figures/bland-altman.svg"]).findall(".//{*}svg")[-1]
    (cells,) = result.stored.test.pooled.counts.histograms
    assert sum(cell.patients for cell in cells) == 200 and len(cells) > 20
    bins = sum((cell.right - cell.left) * (cell.high - cell.low) for cell in cells)
    assert sum(float(each.get("height")) > 0 for each in plot.findall("{*}rect")) == bins
    assert len(plot.findall("{*}polyline")) == 3


def test_a_lower_error_is_a_gain():
    alone = {"a": 0.8, "b": 0.15}
    result = regression(
        sites={"a": 100, "b": 101}, noise=lambda arm, site: alone[site] if arm == "local" else 0.4, baselines=["local"]
    )
    view = view_of(result)
    assert gains.answer(view, gains.findings(view)).headline == "Federating helped a. Federating did worse for b."
    assert "Left of the line" in words(result)


def test_the_gate_shows_each_target_and_its_margin_as_a_share():
    result, new, old = regression(TWO), {"mae": 2.0, "mae/age": 4.0}, {"mae": 2.5, "mae/age": 5.0}
    version, _ = draft("b", number=2, data=result.data, sites={"north": SiteTest(candidate=new, current=old)})
    trend = [Milestone(number=n, finished="", outcome="Promoted", figures={"north": new}) for n in (1, 2)]
    earlier = {"earlier": 1, "earlier_classes": result.classes, "earlier_data": result.data}
    judgement = Judgement(registry="r", verdict=verdict(version, "r"), version=version, trend=trend, **earlier)
    spec = result.spec.model_copy(update={"promotion": Promotion(metrics=["mae"])})
    said = words(result.model_copy(update={"spec": spec, "promotion": judgement}))
    assert re.search(r"mean absolute error of age\W+lower is better\D+5.000 +4.000 +−1.000", said)
    assert "The margin is 2%, for mean absolute error." in said and "Each target’s mean, then and now" in said


@pytest.mark.parametrize(
    "options",
    [
        {"targets": TWO, "baselines": ("local", "centralized"), "folds": 3},
        {"sites": {"north": 50, "south": 3, "west": 2}, "baselines": ["local"]},
        {"min_count": 500},
    ],
    ids=["study", "tiny sites", "all withheld"],
)
def test_it_says_nothing_of_classes(options):
    assert not re.search(r"\b(nan|inf|None|AUC|class|classes|accuracy|confusion)\b", words(regression(**options)))
