"""Fixtures for tests in Chromium. A module that uses them has a `url` fixture."""

import contextlib
import re
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from tests.phantom import zipped

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, url):
    """Open the app. Nothing may be asked of another origin, or go wrong in the console but the `expected` statuses."""
    complaints, contexts = [], []

    def run(width=1440, **options):
        viewport = {"width": width, "height": 900 if width > 600 else 844}
        # Without motion, axe cannot catch a colour halfway through a transition.
        options |= {"permissions": ["clipboard-read", "clipboard-write"], "reduced_motion": "reduce"}
        contexts.append(browser.new_context(viewport=viewport, has_touch=width < 600, **options))
        contexts[-1].set_default_timeout(PATIENCE_MS)
        contexts[-1].on("console", lambda message: message.type == "error" and complaints.append(message.text))
        contexts[-1].on("weberror", lambda error: complaints.append(str(error.error)))
        contexts[-1].on(
            "request", lambda asked: asked.url.startswith((url, "data:", "blob:")) or complaints.append(asked.url)
        )
        page = contexts[-1].new_page()
        page.goto(url)
        return page

    run.complaints, run.expected = complaints, set()
    yield run
    for context in contexts:
        context.close()
    assert not [text for text in complaints if not run.expected & set(map(int, re.findall(r"status of (\d+)", text)))]


@contextlib.contextmanager
def in_this_process(app):
    """Its URL. Unlike gunicorn, it needs no models loaded anew."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://localhost:{server.port}"
    finally:
        server.shutdown()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, files, name="scan.zip"):
    page.get_by_label("Files or a zip").set_input_files({"name": name, "mimeType": "", "buffer": zipped(files)})


def read_zip(page, files, name="scan.zip"):
    choose(page, files, name)
    button(page, "Read").click()
    expect(identity(page)).to_contain_text(name)


def identity(page):
    return page.locator(".identity:visible")


def verdict(page):
    return page.locator("[data-verdict]:visible")


def shown(page):
    """The slice on the canvas, once the canvas has caught up."""
    viewer = page.locator(".viewer:visible").first
    expect(viewer).not_to_have_attribute("data-planes", "coming")
    index = viewer.get_attribute("data-index")
    expect(viewer.locator("canvas")).to_have_attribute("data-painted", index)
    return int(index)


def pixels(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator("canvas:visible").first.evaluate("canvas => canvas.toDataURL()")


def download(page, name):
    with page.expect_download() as pending:
        page.get_by_text(name).locator("visible=true").click()
    return pending.value


def downloaded(page, name):
    return download(page, name).path().read_text("utf-8-sig")


def open_model(page):
    page.locator(".model:visible").evaluate("details => details.open = true")


def choose_point(page, label):
    open_model(page)
    page.locator("label:visible", has_text=label).click()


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
