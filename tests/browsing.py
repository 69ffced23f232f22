"""Fixtures for tests in Chromium. A module that uses them has a `url` fixture."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, url):
    """Open the app. Nothing may go wrong in the console, and nothing may be asked of another origin."""
    complaints, contexts = [], []

    def run(width=1440, **options):
        viewport = {"width": width, "height": 900 if width > 600 else 844}
        # Without motion, axe cannot catch a colour halfway through a transition.
        options |= {"permissions": ["clipboard-read", "clipboard-write"], "reduced_motion": "reduce"}
        contexts.append(browser.new_context(viewport=viewport, has_touch=width < 600, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or complaints.append(request.url)
        )
        page.goto(url)
        return page

    run.complaints = complaints
    yield run
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(params=[1440, 390])
def page(request, visit):
    return visit(request.param)


@pytest.fixture
def audit():
    def run(page):
        findings = Axe().run(page).response["violations"]
        serious = [(f["id"], f["nodes"][0]["html"][:200]) for f in findings if f["impact"] in ("serious", "critical")]
        assert not serious
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    return run
