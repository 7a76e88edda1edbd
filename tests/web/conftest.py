import pytest
from playwright.sync_api import expect, sync_playwright

from tests.api.conftest import project, serve  # noqa: F401
from tests.driver import program

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running in this thread, which other tests must not find.
@pytest.fixture(scope="module")
def browser():
    executable = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as started:
        yield started


@pytest.fixture
def page(browser):
    """A tab in Tokyo. A script's error or a breach of the Content-Security-Policy fails the test."""
    options = {"timezone_id": "Asia/Tokyo", "locale": "en-GB", "reduced_motion": "reduce"}
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        tab, faults = context.new_page(), []
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield tab
    assert faults == []
