"""Back, reload, a double click, a second tab and an ended login, in the deployed mode."""

import io
from datetime import timedelta

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader
from sqlalchemy import delete, func, select, update

from groundglass.records.tables import Credential, Entry, Event, now
from tests.browsing import button, identity, in_this_process, read_zip, shown
from tests.deployment import PASSWORD, Hospital, enter, staffed
from tests.phantom import named, volume
from tests.support import form, until

TWO = named(volume(3, PatientName="Ann", PatientID="1"), "Ann/{}") | named(
    volume(3, PatientName="Bob", PatientID="7" * 64), "Bob/{}"
)


@pytest.fixture
def site(sqlite_url, reader):
    staffed(sqlite_url)
    return Hospital(sqlite_url, reader)


@pytest.fixture
def url(site):
    with in_this_process(site.app) as url:
        yield url


@pytest.fixture
def entry(site, url):
    [reading] = site.visit("first").post("/api/v1/readings", data=form(named(volume(3)))).json["readings"]
    return f"{url}/history/{reading['id']}"


def sql(site, statement):
    with site.database.begin() as session:
        result = session.execute(statement)
        return result.scalar() if statement.is_select else None


def idle_for(site, **time):
    sql(site, update(Credential).values(used=now() - timedelta(**time)))


def come_back_to(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_results_and_searches_survive_back_and_reload(page, url, audit):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    read_zip(enter(page, "first"), TWO)
    page.get_by_role("link", name="Bob").click()
    page.reload()
    expect(identity(page)).to_contain_text("Bob")
    page.get_by_role("link", name="History", exact=True).click()
    for cell in page.locator(".worklist td").all():
        assert not (box := cell.bounding_box()) or box["x"] + box["width"] <= page.viewport_size["width"]
    audit(page)
    page.get_by_role("searchbox").fill("bob")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_role("link", name="Bob").click()
    expect(identity(page)).to_contain_text("Bob")
    page.go_back()
    expect(page.locator(".worklist tbody tr")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("bob")
    page.go_back()
    page.go_back()
    expect(identity(page)).to_contain_text("Bob")
    page.go_back()
    expect(identity(page)).to_contain_text("Ann")
    assert not [asked for asked in urls if asked.startswith(url) and "bob" in asked.lower()]


def test_an_ended_login_says_what_was_not_done_and_keeps_what_was_typed(visit, site, entry, audit):
    visit.expected = {401}
    enter(page := visit(), "first").goto(entry)
    page.get_by_label("Not COVID-19").check()
    idle_for(site, minutes=31)
    button(page, "Save feedback").dispatch_event("click")
    expect(page.get_by_role("alert")).to_contain_text("Your feedback was not saved. Your login had ended.")
    assert "Phantom" not in page.content()
    audit(page)
    enter(page, "first", "a wrong password")
    expect(page.get_by_text("the password is wrong")).to_be_visible()
    enter(page, "first")
    expect(page.get_by_label("Not COVID-19")).to_be_checked()
    expect(page.get_by_text("Your feedback was not saved")).to_be_in_viewport()
    button(page, "Save feedback").click()
    expect(page.get_by_text("Your feedback is saved")).to_be_in_viewport()
    assert sql(site, select(Entry.diagnosis)) == "non-covid"


def test_without_script_too(visit, site, entry):
    enter(page := visit(java_script_enabled=False), "first").goto(entry)
    page.get_by_label("Not COVID-19").check()
    idle_for(site, minutes=31)
    button(page, "Save feedback").click()
    expect(page.get_by_role("alert")).to_contain_text("Your feedback was not saved")
    enter(page, "first")
    expect(page.get_by_label("Not COVID-19")).to_be_checked()
    expect(page.get_by_text("Your feedback was not saved")).to_be_visible()


def test_scrolling_is_use_and_an_idle_page_warns_and_then_hides_its_patient(visit, site, entry):
    visit.expected = {401}
    enter(page := visit(), "first").goto(entry)
    shown(page)
    idle_for(site, minutes=29)
    come_back_to(page)
    expect(page.get_by_text("about to end")).to_be_visible()
    page.mouse.wheel(0, 100)
    expect(page.get_by_text("about to end")).to_be_hidden()
    until(lambda: now() - sql(site, select(func.max(Credential.used))) < timedelta(minutes=5))
    idle_for(site, minutes=29, seconds=59)
    come_back_to(page)
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert "Phantom" not in page.content()
    enter(page, "second")
    expect(page.get_by_role("heading", name="Read a chest CT")).to_be_visible()


def test_tabs_share_a_login_and_a_stale_one_undoes_nothing(visit, site, entry):
    visit.expected = {400, 401}
    enter(page := visit(), "first").goto(entry)
    page.get_by_label("COVID-19", exact=True).check()
    page.get_by_label("Contribute").check()
    button(page, "Save feedback").click()
    expect(page.get_by_text("Your feedback is saved")).to_be_visible()
    page.wait_for_load_state()
    sql(site, delete(Credential))
    (other := page.context.new_page()).goto(entry)
    enter(other, "first")
    button(other, "Withdraw the case").click()
    expect(other.get_by_text("The case is withdrawn")).to_be_visible()
    other.wait_for_load_state()
    button(page, "Save feedback").click()
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert sql(site, select(Entry.contributed)) is False
    with page.expect_navigation():
        button(page, "Log out").click()
    assert sql(site, select(func.count(Credential.id))) == 0
    expect(other.get_by_role("heading", name="Log in")).to_be_visible()


def test_double_clicks_reloads_and_errors_cost_nothing(visit, site, entry):
    visit.expected = {400}
    enter(page := visit(), "first").get_by_role("link", name="first").click()
    button(page, "Make a token").dblclick()
    expect(page.locator("#token")).to_be_visible()
    page.reload()
    expect(button(page, "Revoke")).to_have_count(1)
    button(page, "Revoke").dblclick()
    expect(page.get_by_text("The token is revoked")).to_be_visible()
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD + "!")
    button(page, "Change password").click()
    expect(page.get_by_role("alert")).to_have_text("Your password was not changed. That is not your present password.")
    expect(page.get_by_label("again")).to_have_value(PASSWORD + "!")
    page.goto(entry)
    page.get_by_text("Delete this reading").click()
    button(page, "Delete for good").dblclick()
    expect(page.get_by_text("The reading is deleted")).to_be_visible()
    page.context.set_offline(True)
    button(page, "Log out").click()
    expect(page.get_by_role("alert")).to_contain_text("was not done")
    visit.complaints[:] = [text for text in visit.complaints if "ERR_INTERNET_DISCONNECTED" not in text]


def test_nothing_is_exported_once_the_login_has_ended(visit, site):
    def printed():
        return "".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)

    visit.expected, downloads = {401}, []
    read_zip(page := enter(visit(), "first"), TWO)
    assert "Ann" in printed()
    assert sql(site, select(Event.action).order_by(Event.id.desc())) == "export-print"
    page.on("download", downloads.append)
    page.evaluate("window.print = () => { document.title = 'printed' }; navigator.clipboard.writeText('before')")
    for name in ("Print or save", "Copy report", "Download JSON", "Export CSV"):
        control = page.get_by_text(name).first.element_handle()
        sql(site, delete(Credential))
        control.evaluate("control => control.click()")
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        enter(page, "first")
        expect(page.get_by_text("was not printed, copied or saved").first).to_be_visible()
    assert (downloads, page.evaluate("navigator.clipboard.readText()")) == ([], "before")
    assert page.title() != "printed"
    sql(site, delete(Credential))
    assert "Ann" not in printed()
