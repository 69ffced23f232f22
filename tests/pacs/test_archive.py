"""Finding and reading a study over DICOMweb, with no upload."""

import zipfile

import pytest
from playwright.sync_api import expect

from tests.deployment import PASSWORD, Hospital, gunicorn, staffed
from tests.phantom import named, volume
from tests.support import contents, until


@pytest.fixture
def url(orthanc, sqlite_url, reader, tmp_path):
    staffed(sqlite_url)
    peers = {"GROUNDGLASS_DICOMWEB_URL": orthanc.dicomweb, "GROUNDGLASS_PACS_PEER": orthanc.dicomweb}
    with gunicorn(sqlite_url, tmp_path / "log", **peers) as (url, _):
        yield url
    assert "MIDRC" not in (tmp_path / "log").read_text()


def test_find_read_download_and_release_in_the_browser(orthanc, dicom, visit, audit, read):
    study = orthanc.store(files := contents(dicom / "chest/covid-whole"))
    page = visit()
    page.get_by_label("Name").fill("first")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_label("find a study").fill(orthanc.ask("GET", f"studies/{study}")["PatientMainDicomTags"]["PatientID"])
    with page.expect_navigation():
        page.get_by_role("button", name="Find").click()
    page.get_by_role("button", name="Read this study").click()
    expect(page.locator("[data-verdict]:visible")).to_have_attribute("data-verdict", read(files)[0]["verdict"])
    audit(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download DICOM results").click()
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == 3
    assert orthanc.results(study) == []
    page.get_by_role("link", name="Open in the history").click()
    page.get_by_label("Few false negatives").check()
    shown = page.locator("[data-verdict]:visible").inner_text()
    with page.expect_navigation():
        page.get_by_role("button", name="Release to the PACS").click()
    until(lambda: orthanc.results(study) == ["OT", "SEG", "SR"])
    texts = {item.value for item in orthanc.reports()[0].iterall() if item.keyword == "TextValue"}
    assert shown in texts
    assert any("operating point few-false-negatives" in text for text in texts)
    page.get_by_label("Balanced").click()
    expect(page.get_by_role("alert")).to_contain_text("the results were released at it")
    expect(page.get_by_label("Few false negatives")).to_be_checked()
    assert "400" in visit.complaints.pop()


def test_searches_are_exact_and_trouble_is_told(stopped_orthanc, sqlite_url, reader, caplog):
    staffed(sqlite_url)
    client = Hospital(sqlite_url, reader, dicomweb_url=stopped_orthanc.dicomweb).visit("first")

    def find(number):
        answer = client.post("/pacs", data={"number": number})
        return answer.status_code, answer.text.count("Read this study")

    assert "cannot be reached" in client.post("/pacs", data={"number": "Secret-1"}).text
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
        assert "<script>x" not in client.post("/pacs", data={"number": "Secret-1"}).text
        asked = [client.post("/api/v1/readings", data={"pacs_study": uid}) for uid in ("1.2.3", "4.5", "../../system")]
        assert [answer.status_code for answer in asked] == [200, 422, 400]
        stranger = Hospital(sqlite_url, reader, dicomweb_url=orthanc.dicomweb.replace("reader", "other")).visit("first")
        assert "answered 401" in stranger.post("/pacs", data={"number": "Secret-1"}).text
    assert "Secret" not in caplog.text
