"""The history keeps a reading's slices for a time, and the reports that were given out."""

import io
import zipfile
from datetime import timedelta

import pydicom
import pytest
from playwright.sync_api import expect
from sqlalchemy import func, select, update

from groundglass.records import scans
from groundglass.records.tables import Entry, Plane, now
from tests.browsing import in_this_process, shown
from tests.deployment import enter, only_sqlite
from tests.phantom import named, volume
from tests.support import form

FILES = named(volume(9, "right", ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]))


@pytest.fixture
def url(hospital):
    with in_this_process(hospital.app) as url:
        yield url


def upload(client):
    with client.post("/api/v1/readings", data=form(FILES)) as answer:
        return answer.json["readings"][0]


def age(hospital, key, days, **more):
    with hospital.database.begin() as session:
        session.execute(update(Entry).filter_by(id=key).values(created=now() - timedelta(days=days), **more))
    scans.remove_older(hospital.database, 30)


def segmentation_in(answer):
    archive = zipfile.ZipFile(io.BytesIO(answer.data))
    assert len(archive.namelist()) == 3
    return pydicom.dcmread(archive.open(next(name for name in archive.namelist() if "segmentation" in name)))


def test_an_entry_has_the_same_dicom_results_until_its_slices_go(hospital):
    client = hospital.visit("first")
    young, old, waiting = (upload(client)["id"] for _ in range(3))
    kept, fresh = map(
        segmentation_in, (client.get(f"/history/{young}/dicom"), client.post("/predict/dicom", data=form(FILES)))
    )
    assert (kept.PixelData, kept.ReferencedSeriesSequence) == (fresh.PixelData, fresh.ReferencedSeriesSequence)
    age(hospital, young, 29)
    age(hospital, old, 31)
    age(hospital, waiting, 31, delivery="waiting")
    assert [scans.is_kept(hospital.database, key) for key in (young, old, waiting)] == [True, False, True]
    assert "Read the scan again" in client.get(f"/history/{old}/dicom").text
    client.post(f"/history/{young}/delete")
    with hospital.database.begin() as session:
        assert session.scalar(select(func.count()).select_from(Plane)) == len(FILES)


@only_sqlite
def test_an_entry_scrolls_like_a_fresh_reading_and_later_between_its_key_slices(hospital, visit, url):
    reading, page = upload(hospital.visit("first")), enter(visit(), "first")

    def scrolled():
        page.goto(f"{url}/history/{reading['id']}")
        shown(page)
        page.locator("canvas").press("Home")
        return {shown(page), *(page.keyboard.press("ArrowDown") or shown(page) for _ in FILES)}

    assert scrolled() == set(range(len(FILES)))
    page.get_by_label("Report text").fill("<b>As I signed it.</b>")
    with page.expect_response("**/exported/copy"):
        page.get_by_text("Copy report").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    age(hospital, reading["id"], 31)
    assert scrolled() == {key["index"] for key in reading["key_slices"]}
    expect(page.get_by_text("Only the key slices")).to_be_visible()
    page.get_by_text("Report copied by first").click()
    expect(page.get_by_text("<b>As I signed it.</b>")).to_be_visible()


@only_sqlite
def test_a_reading_is_compared_only_with_an_earlier_study_that_its_clinician_may_see(hospital):
    first, second = hospital.visit("first"), hospital.visit("second")

    def page_of(client, day, **more):
        return client.post(
            "/predict", data=form(named(volume(12, StudyDate=day, StudyInstanceUID=f"1.{day}", **more)))
        ).text

    assert "Compare with" not in page_of(first, "20200401")
    assert "Compare with" not in page_of(first, "20200405", PatientName="Another^One")
    assert "Compare with" not in page_of(second, "20200409")
    assert "CT of 2020-04-01, 10 days earlier" in page_of(first, "20200411")
