"""Finding and reading a study over DICOMweb, with no upload."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from groundglass.pacs import sending
from tests.browsing import button, choose_point, download, in_this_process, verdict
from tests.deployment import Hospital, enter, staffed
from tests.phantom import chest, dataset, named, volume


@pytest.fixture
def site(stopped_orthanc, sqlite_url, reader):
    staffed(sqlite_url)
    return Hospital(sqlite_url, reader, dicomweb_url=stopped_orthanc.dicomweb, pacs_peer=stopped_orthanc.dicomweb)


@pytest.fixture
def url(site):
    with in_this_process(site.app) as url:
        yield url


def test_find_read_download_and_release_in_the_browser(stopped_orthanc, site, visit, audit):
    visit.expected, page = {400}, enter(visit(390), "first")

    def find(number):
        page.get_by_label("find a study").fill(number)
        with page.expect_navigation():
            button(page, "Find").click()

    def send_and_see(state):
        expect(page.locator("[data-delivery]")).to_have_attribute("data-delivery", "sending")
        sending.send_due(site.database, site.site.settings)
        expect(page.locator("[data-delivery]")).to_have_attribute("data-delivery", state)
        assert "Phantom" in site.visit("second").get(f"/history?delivery={state}").text

    with stopped_orthanc.running() as orthanc:
        study = orthanc.store(named(volume(16, "right")))
        find("PH*")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        expect(page.get_by_label("find a study")).to_have_value("PH*")
        find("PH-1")
        expect(button(page, "Read this study")).to_be_in_viewport()
        button(page, "Read this study").click()
        expect(page.get_by_text("await release")).to_be_visible()
        audit(page)
        page.go_back()
        expect(verdict(page)).to_have_count(0)
        expect(button(page, "Read this study")).to_be_visible()
        page.go_forward()
        assert len(zipfile.ZipFile(download(page, "Download DICOM results").path()).namelist()) == 3
        assert (orthanc.results(study), "PH-1" in page.url) == ([], False)
    choose_point(page, "Few false negatives")
    button(page, "Release to the PACS").click()
    send_and_see("failing")
    expect(page.locator("[data-delivery]")).to_contain_text("cannot be reached")
    with stopped_orthanc.running() as orthanc:
        for _ in range(2):
            button(page, "Send again").click()
            send_and_see("sent")
        assert orthanc.results(study) == ["OT", "SEG", "SR"]
        texts = {item.value for item in orthanc.reports()[0].iterall() if item.keyword == "TextValue"}
    assert verdict(page).inner_text() in texts
    assert any("operating point few-false-negatives" in text for text in texts)
    choose_point(page, "Balanced")
    expect(page.get_by_role("alert")).to_contain_text("the results were released at it")
    expect(page.get_by_label("Few false negatives")).to_be_checked()


def test_find_takes_any_alphabet_and_tells_two_studies_of_one_day_apart(orthanc, site):
    who = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Иванов^Иван"}
    for n, (number, time) in enumerate((("MÜ-1", "0815"), ("MÜ-1", "173000"), ("MÖ-1", "0900"), ("ИД-1", "1000"))):
        uids = {"StudyInstanceUID": f"1.2.{n}", "SeriesInstanceUID": f"1.2.{n}.1"}
        orthanc.store(named([dataset(chest(), PatientID=number, StudyTime=time, **who, **uids)]))
    client = site.visit("first")
    for number, times in (("MÜ-1", ["17:30", "08:15"]), ("ИД-1", ["10:00"])):
        page = client.post("/pacs", data={"number": number}, follow_redirects=True).text
        assert (re.findall(r"2020-04-01 (\S+)", page), page.count("Иванов Иван")) == (times, len(times))
    client.post("/api/v1/readings", data={"pacs_study": "1.2.1"})
    assert "2020-04-01 17:30<small>Series 1, 1 image" in client.get("/history").text


def test_searches_are_exact_and_trouble_is_told(stopped_orthanc, sqlite_url, reader, caplog):
    staffed(sqlite_url)
    client = Hospital(sqlite_url, reader, dicomweb_url=stopped_orthanc.dicomweb).visit("first")

    def find(number):
        answer = client.post("/pacs", data={"number": number}, follow_redirects=True)
        return answer.status_code, answer.text.count("Read this study")

    assert "cannot be reached" in client.post("/pacs", data={"number": "Secret-1"}, follow_redirects=True).text
    assert "cannot be reached" in client.post("/predict/live", data={"pacs_study": "1.2.3"}).text
    with stopped_orthanc.running() as orthanc:
        orthanc.store(named(volume(3, PatientID="Secret-1", AccessionNumber="A 7&b", PatientName="<script>x")))
        orthanc.store(
            named(volume(3, PatientID="Secret-11", StudyInstanceUID="4.5", SeriesInstanceUID="4.5.6", Modality="MR"))
        )
        assert [find(number) for number in (" Secret-1 ", "A 7&b", "Secret", "Secret-11")] == [(200, 1)] * 2 + [
            (200, 0)
        ] * 2
        assert [find(number) for number in ("Secret*", "")] == [(400, 0)] * 2
        assert "<script>x" not in client.post("/pacs", data={"number": "Secret-1"}, follow_redirects=True).text
        asked = [client.post("/api/v1/readings", data={"pacs_study": uid}) for uid in ("1.2.3", "4.5", "../../system")]
        assert [answer.status_code for answer in asked] == [200, 422, 400]
        stranger = Hospital(sqlite_url, reader, dicomweb_url=orthanc.dicomweb.replace("reader", "other")).visit("first")
        assert "answered 401" in stranger.post("/pacs", data={"number": "Secret-1"}, follow_redirects=True).text
    assert "Secret" not in caplog.text
