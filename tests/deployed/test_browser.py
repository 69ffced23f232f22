"""A clinician's day, in Chromium, against two gunicorn workers."""

import zipfile

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from groundglass.records.tables import Credential
from tests.deployment import enter, gunicorn, staffed
from tests.phantom import named, volume, zipped


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("deployed")


@pytest.fixture(scope="module")
def database(folder):
    return staffed(f"sqlite:///{folder}/records.sqlite3")


@pytest.fixture(scope="module")
def url(database, folder, reader):
    with gunicorn(str(database.engine.url), folder / "log") as (url, _):
        yield url.replace("127.0.0.1", "localhost")


def log_in_and_read(page, files):
    enter(page, "chief")
    page.get_by_label("Files or a zip").set_input_files({"name": "scan.zip", "mimeType": "", "buffer": files})
    page.get_by_role("button", name="Read", exact=True).click()


def test_read_give_feedback_and_delete(page, visit, audit):
    visit.expected = {401}
    audit(page)
    log_in_and_read(page, zipped(named(volume(9, "right"))))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download DICOM results").click()
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 3

    page.get_by_role("link", name="History", exact=True).click()
    page.get_by_role("searchbox").fill("phantom")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    audit(page)
    page.get_by_role("link", name="Phantom Synthetic").click()
    expect(page.locator("canvas[data-painted]")).to_be_visible()
    with page.expect_response("**/exported/json"), page.expect_download():
        page.get_by_role("button", name="Download JSON").click()
    page.get_by_label("COVID-19", exact=True).check()
    page.get_by_label("Contribute").check()
    page.get_by_role("button", name="Save feedback").click()
    expect(page.get_by_text("Your feedback is saved")).to_be_visible()
    audit(page)
    entry = page.url

    for link, words in (
        ("Accuracy", "of 1"),
        ("Audit", "export-json"),
        ("Audit", "export-dicom"),
        ("chief", "API tokens"),
    ):
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_text(words).first).to_be_visible()
        audit(page)
    page.get_by_role("button", name="Make a token").click()
    expect(page.locator("#token")).to_contain_text("gg_")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The token is revoked")).to_be_visible()

    page.goto(entry)
    page.get_by_text("Delete this reading").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_text("There is no reading yet")).to_be_visible()
    with page.expect_navigation():
        page.get_by_role("button", name="Log out").click()
    page.go_back()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_a_large_upload_after_the_login_has_ended_is_told_so(visit, database):
    page = visit()
    log_in_and_read(page, b"%PDF" + bytes(40_000_000))
    expect(page.locator("[data-reason=unsupported]")).to_be_visible()
    with database.begin() as session:
        session.execute(delete(Credential))
    page.get_by_role("button", name="Read", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("The scan was not read. Your login had ended.")
    visit.complaints.clear()
