import re
import shutil
import subprocess

import pytest
from PIL import Image

import fedwright
from fedwright.results.publish import publish
from fedwright.results.report.page import view_of
from fedwright.results.report.terms import Glossary
from fedwright.storage import open_storage
from tests.support.browser import chromium, opened, screenshot
from tests.support.regression_results import regression
from tests.support.reports import decided, with_tests
from tests.support.results import make_result
from tests.support.specs import ROOT

pytestmark = pytest.mark.slow

NAMES = ["<b>x", "=1+1", "$a$", "</svg>&amp;"]
TWENTY = {f"hospital-{index}": 60 + 20 * index for index in range(19)} | {"w" * 63: 100}
STUDY = {"baselines": ("local", "centralized"), "strategies": ("fedavg", "apfl"), "folds": 3}

# Text that reaches past the edge of its drawing is cut off.
CLIPPED = """() => [...document.querySelectorAll('svg text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('svg').getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1
        || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
}).map(text => text.textContent)"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll('svg text')].map(text => {
    const matrix = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b);
}))"""
# For each table that scrolls, once it is at its right end: the rows' names that are still in sight.
ROW_NAMES = """() => [...document.querySelectorAll('.scroll:has(table)')].flatMap(box => {
    box.scrollLeft = box.scrollWidth;
    const edge = box.getBoundingClientRect(), inSight = cell => {
        const own = cell.getBoundingClientRect();
        return own.left >= edge.left - 1 && own.right < edge.right - 100;
    };
    const names = [...box.querySelectorAll('tbody th')].map(cell => inSight(cell) ? cell.innerText : '');
    return box.scrollLeft ? [names] : [];
})"""


@pytest.fixture(scope="class")
def browser():
    with chromium() as running:
        yield running


def report(folder, *arguments, **options):
    return published(folder, make_result(*arguments, **options))


def published(folder, result):
    publish(open_storage(str(folder)), result, b"")
    return folder / "report.html"


class TestInOneBrowser:
    @pytest.mark.parametrize("sites", [None, TWENTY], ids=["2 sites", "20 sites"])
    @pytest.mark.parametrize("options", [{"classes": ["a", "b", "Long name " * 6]}, STUDY], ids=["run", "study"])
    def test_the_page_stands_alone_and_fits_wide_and_narrow_screens(self, browser, tmp_path, sites, options):
        alone = report(tmp_path / "all", sites, **options).rename(tmp_path / "report.html")
        for width in (1280, 360):
            with opened(browser, alone, width) as (page, trouble):
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(CLIPPED) == []
                assert page.evaluate(SMALLEST_TEXT) >= 11.9
                assert page.locator("#answer .card h3").all_inner_texts() == list(sites or ["north", "south"])
                assert page.locator("figure").count() == len(list((tmp_path / "all/figures").iterdir()))
                assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
                assert "synthetic" not in page.inner_text("body").lower()
                assert trouble == []

    def test_names_stay_text_in_the_page_and_the_figures(self, browser, tmp_path):
        file = report(tmp_path, classes=NAMES, warnings=["<b>careful"], name="<b>name", **STUDY)
        with opened(browser, file) as (page, trouble):
            assert page.locator("b").count() == 0
            assert page.inner_text(".warnings li") == "<b>careful"
            assert set(NAMES) <= set(page.locator("td").all_text_contents())
            assert set(NAMES) <= set(page.locator("#figure-confusion text").all_text_contents())
            assert trouble == []
        for figure in ("confusion", "classes", "roc-classes"):
            with opened(browser, tmp_path / f"figures/{figure}.svg") as (page, trouble):
                assert set(NAMES) <= set(
                    page.evaluate("[...document.querySelectorAll('text')].map(t => t.textContent)")
                )
                assert page.evaluate(CLIPPED) == []

    def test_synthetic_data_is_the_first_thing_said(self, browser, tmp_path):
        with opened(browser, report(tmp_path, synthetic=True)) as (page, _):
            assert page.inner_text("body").startswith("Synthetic data.")
            assert "synthetic" in page.title()

    @pytest.mark.parametrize("study", [{}, {"baselines": ["local"], "folds": 3}], ids=["run", "study"])
    def test_a_perfect_ranking_that_finds_nobody_gets_nothing_green(self, browser, tmp_path, study):
        blind = {"north": decided(100, 100, flagged=0, found=0), "south": decided(20, 15, flagged=0, found=0)}
        file = published(tmp_path, with_tests(make_result(skill=lambda *_: 0.3, **study), blind))
        with opened(browser, file) as (page, _):
            assert page.inner_text(".headline") == "The model does not work."
            assert not re.search("Federating helped|Better than guessing", page.inner_text("body"))
            assert page.locator(".good").count() == 0
            assert page.locator("#figure-gain [fill='#009e73']").count() == 0
            assert page.locator("#answer .card").last.locator("dd").all_inner_texts() == ["0 of 15", "15", "0 of 20"]

    @pytest.mark.parametrize("screen", [(1280, 800), (390, 844)])
    def test_a_studys_first_screen_counts_the_stored_models_patients(self, browser, tmp_path, screen):
        tests = {"noor": decided(14, 10, flagged=12, found=10), "kermany": decided(40, 40, flagged=1, found=39)}
        result = make_result({"noor": 300, "kermany": 300}, baselines=["local"], folds=3)
        file = published(tmp_path, with_tests(result, tests, lambda run: run.stored))
        with opened(browser, file, *screen) as (page, _):
            assert page.inner_text(".headline") == "The model works overall, but is often wrong at noor."
            noor = page.locator("#answer .card.bad", has_text="noor")
            assert noor.locator("dd").all_inner_texts() == ["10 of 10", "0", "12 of 14"]
            assert noor.locator("dl").evaluate("each => each.getBoundingClientRect().bottom") < screen[1]
            cells = page.locator("#figure-confusion svg", has_text="noor").locator("text").all_text_contents()
            assert [each for each in cells if each.isdigit()] == ["2", "12", "0", "10"]

    def test_every_auc_says_what_it_is_of_and_plus_minus_has_one_meaning(self, browser, tmp_path):
        with opened(browser, report(tmp_path, **STUDY)) as (page, _):
            for block in page.locator(".block, .card").all():
                said = block.text_content()
                if re.search(r"AUC.*\d\.\d{3}", said, re.DOTALL):
                    assert re.search("per (image|patient)", said, re.IGNORECASE), said
                if "±" in said:
                    assert "± is the standard deviation between the folds" in said
            ranking = page.locator(".block", has_text="Its ranking").locator("tr", has_text="north")
            curve = page.locator("#figure-roc svg", has_text="north").text_content()
            assert f"AUC {ranking.locator('td').first.inner_text()[:5]}" in curve

    @pytest.mark.parametrize("options", [{"classes": ["normal", "cnv", "drusen"]}, STUDY], ids=["run", "study"])
    def test_each_term_is_explained_where_it_first_appears(self, browser, tmp_path, options):
        with opened(browser, report(tmp_path, **options)) as (page, _):
            explanations = page.locator(".terms:visible").all_inner_texts()
            said = page.inner_text("main")
        for name, pattern, meaning in Glossary(view_of(make_result())).left:
            before, explained, _ = said.partition(f"{name}: {meaning}")
            for each in explanations:  # from here on, they only divide the page into its parts
                before = before.replace(each, "\0")
            earlier, _, beside = before.rpartition("\0")
            assert not re.search(pattern, earlier if explained else earlier + beside, re.IGNORECASE), name
        assert {"AUC", "Brier score", "Sensitivity at 90% specificity"} <= set(re.findall(r"(?m)^(.+?): ", said))

    def test_on_a_phone_tables_keep_their_row_names(self, browser, tmp_path):
        with opened(browser, report(tmp_path, classes=["normal", "cnv", "drusen"], **STUDY), 390) as (page, _):
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            tables = page.evaluate(ROW_NAMES)
        assert len(tables) > 8
        assert all(all(names) and len(set(names)) == len(names) for names in tables), tables

    def test_long_names_that_differ_in_the_middle_stay_whole(self, browser, tmp_path):
        names = [f"university-hospital-of-the-{each}-region-department-of-imaging" for each in ("east", "west")]
        with opened(browser, report(tmp_path, dict.fromkeys(names, 200), **STUDY), 390) as (page, _):
            for figure in ("sites", "gain", "confusion", "roc", "reliability", "cross-site", "classes", "intensity"):
                assert set(names) <= set(page.locator(f"#figure-{figure} text").all_text_contents())
            assert page.evaluate(CLIPPED) == []

    @pytest.mark.parametrize("height", ["297mm", "230mm", "160mm"])
    def test_in_print_a_title_stays_with_its_table(self, browser, tmp_path, height):
        if not shutil.which("pdftotext"):
            pytest.skip("browser: pdftotext (poppler-utils) is not on PATH")
        with opened(browser, report(tmp_path, classes=["normal", "cnv", "drusen"], **STUDY)) as (page, _):
            # Marks of no size, which the PDF's text gives away.
            blocks = page.evaluate("""() => [...document.querySelectorAll('h2, h3, summary')].map((title, index) => {
                const below = [...document.querySelectorAll('tbody th, .panels > div, p, pre, dd')].find(
                    each => title.compareDocumentPosition(each) == Node.DOCUMENT_POSITION_FOLLOWING);
                const mark = text => `<span style="font-size: 2px; white-space: pre">${text}${index}Z</span>`;
                title.insertAdjacentHTML('beforeend', mark('TITLE'));
                below.insertAdjacentHTML('afterbegin', mark('BELOW'));
            }).length""")
            page.pdf(path=tmp_path / "report.pdf", width="210mm", height=height)
        pages = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True).split("\f")
        titles, below = ([set(re.findall(rf"{mark}(\d+)Z", each)) for each in pages] for mark in ("TITLE", "BELOW"))
        assert titles == below
        assert sum(map(len, titles)) == blocks

    @pytest.mark.parametrize("kind", ["run", "study"])
    def test_a_result_of_the_first_release_gets_todays_report(self, browser, tmp_path, kind):
        file = fedwright.report(ROOT / f"tests/fixtures/v1/results/{kind}.json", out=tmp_path)
        with opened(browser, file) as (page, trouble):
            assert page.inner_text(".headline") in ("The model does not work.", "The model is not shown to work.")
            assert page.locator("#gains").count() == (kind == "study")
            ranking = page.locator(".block", has_text="Its ranking").locator("tbody tr").first
            assert "–" not in ranking.inner_text()
            assert trouble == []

    def test_a_regressions_page_fits_wide_and_narrow_screens_in_any_units(self, browser, tmp_path):
        targets = {"age": (60, 12), "diffusion": (1e-3, 2e-4), "cells": (4e6, 1e6)}
        file = published(tmp_path, regression(targets, baselines=["local"], folds=3))
        for width in (1280, 360):
            with opened(browser, file, width) as (page, trouble):
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert (page.evaluate(CLIPPED), trouble) == ([], [])
                assert page.locator("#figure-bland-altman .panels svg").count() == 9

    def test_a_folded_table_opens(self, browser, tmp_path):
        with opened(browser, report(tmp_path, **STUDY)) as (page, _):
            folded = page.locator("details", has_text="Sacrifice")
            assert not folded.locator("table").is_visible()
            folded.locator("summary").click()
            assert "Nadeau–Bengio" in folded.locator("table").inner_text()


def test_a_reports_picture_can_be_taken(tmp_path):
    screenshot(report(tmp_path), tmp_path / "report.png", 800, 600)
    with Image.open(tmp_path / "report.png") as picture:
        assert picture.size == (800, 600)
