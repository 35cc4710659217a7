import pytest
from PIL import Image

from fedwright.results.publish import publish
from fedwright.storage import open_storage
from tests.support.browser import chromium, opened, screenshot
from tests.support.results import make_result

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


@pytest.fixture(scope="class")
def browser():
    with chromium() as running:
        yield running


def report(folder, *arguments, **options):
    publish(open_storage(str(folder)), make_result(*arguments, **options), b"")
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
                assert page.locator(".card h3").all_inner_texts() == list(sites or ["north", "south"])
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
