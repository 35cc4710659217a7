"""A real browser with no network: Chromium, driven by Playwright.

`python -m tests.support.browser report.html picture.png [WIDTH [HEIGHT]]` takes a report's picture.
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

_NO_NETWORK = ["--disable-quic", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("browser: Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=found, args=_NO_NETWORK) as browser,
    ):
        yield browser


@contextmanager
def opened(browser, file, width=1280, height=900):
    """The page, and a list that collects its errors and whatever else it asks for."""
    url, trouble = Path(file).absolute().as_uri(), []
    with browser.new_context(viewport={"width": width, "height": height}, offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(url)
        yield page, trouble


def screenshot(report, picture, width=1280, height=None):
    """The top `height` pixels of the report, or all of it."""
    with chromium() as browser, opened(browser, report, width, height or 900) as (page, _):
        page.screenshot(path=picture, full_page=height is None)


if __name__ == "__main__":
    screenshot(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
