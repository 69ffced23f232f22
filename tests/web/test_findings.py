"""Findings, edits and follow-up on the page, in the local mode and with a history."""

import csv
import io
import json
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from playwright.sync_api import expect

from tests.browsing import (
    button,
    choose_point,
    download,
    downloaded,
    identity,
    in_this_process,
    pixels,
    read_zip,
    shown,
    verdict,
)
from tests.deployment import Hospital, enter, staffed
from tests.phantom import named, volume


@pytest.fixture(params=["local", "deployed"])
def url(request, app, sqlite_url, reader):
    if request.param == "deployed":
        staffed(sqlite_url)
        app = Hospital(sqlite_url, reader).app
    with in_this_process(app) as url:
        yield url


@pytest.fixture
def page(visit):
    page = visit()
    return enter(page, "first") if page.url.endswith("/login") else page


def study(folder, day, count, opacity, patient="PH-1"):
    uids = {"StudyInstanceUID": f"1.2.{day}", "SeriesInstanceUID": f"1.2.{day}.1"}
    return named(volume(count, opacity, StudyDate=f"202004{day}", PatientID=patient, **uids), folder + "/{}")


def as_json(page):
    return json.loads(downloaded(page, "Download JSON"))


def test_a_lesion_is_shown_rejected_and_restored(page, audit, tmp_path):
    read_zip(page, study("a", 10, 12, "right"))
    choose_point(page, "Few false negatives")
    first, words, report = as_json(page), verdict(page).inner_text(), page.get_by_label("Report text")
    lesion = first["lesions"][0]
    assert page.locator(".zones [class*=score]").all_inner_texts()[::2] == [
        f"{z['percent']:.1f}%" for z in first["zones"][:3]
    ]
    page.locator("canvas").press("Home")
    page.locator("[data-lesion='1']").click()
    assert shown(page) == lesion["key_slice"]
    outlined, text = pixels(page), report.input_value()

    button(page, "Reject lesion 1").dblclick()
    expect(page.locator("[data-edited]")).to_be_visible()
    edited = as_json(page)
    assert edited["involvement_percent"] == pytest.approx(first["involvement_percent"] - lesion["percent"], abs=0.11)
    assert (edited["operating_point"]["name"], verdict(page).inner_text()) == ("few-false-negatives", words)
    assert ("rejected lesion 1" in report.input_value(), pixels(page) != outlined) == (True, True)
    download(page, "Download label map").save_as(tmp_path / "labels.nii.gz")
    labels = np.asarray(nibabel.load(tmp_path / "labels.nii.gz").dataobj)
    assert 100 * (labels > 1).sum() / (labels > 0).sum() == pytest.approx(edited["involvement_percent"], abs=0.5)
    archive = zipfile.ZipFile(download(page, "Download DICOM results").path())
    assert "rejected lesion 1" in str(
        [
            e.value
            for e in pydicom.dcmread(archive.open(next(n for n in archive.namelist() if "report" in n))).iterall()
            if e.VR == "UT"
        ]
    )
    audit(page)

    button(page, "Restore lesion 1").click()
    expect(report).to_have_value(text)
    assert as_json(page) == first


def test_two_studies_of_one_patient_are_compared_and_scroll_together(page, audit):
    read_zip(
        page, study("before", 10, 12, "right") | study("after", 20, 23, None) | study("other", 15, 12, None, "PH-2")
    )
    page.get_by_role("link", name="other").click()
    expect(identity(page)).to_contain_text("PH-2")
    expect(button(page, "Side by side")).to_have_count(0)
    page.get_by_role("link", name="after").click()
    report, both = page.locator("textarea:visible"), page.locator(".changes tr", has_text="Both lungs")
    assert "CT of 2020-04-10, 10 days earlier" in report.input_value()
    expect(page.locator(".changes tr", has_text="zone")).to_have_count(6)
    expect(both.locator("td").last).to_contain_text("−")

    button(page, "Side by side").click()
    now, then = (page.locator(".result:visible .viewer").nth(place) for place in (0, 1))
    expect(then).to_have_attribute("data-planes", "here")
    page.get_by_role("slider").fill("8")
    expect(then).to_have_attribute("data-index", "4")
    then.locator("canvas").press("ArrowDown")
    expect(now).to_have_attribute("data-index", "10")
    then.get_by_role("button", name="Bone").click()
    expect(now.get_by_role("button", name="Bone")).to_have_attribute("aria-pressed", "true")
    audit(page)

    before = both.inner_text()
    page.get_by_role("link", name="before").click()
    button(page, "Reject lesion 1").click()
    expect(both).not_to_have_text(before, use_inner_text=True)
    rows = {row["source"]: row for row in csv.DictReader(io.StringIO(downloaded(page, "Export CSV")))}
    assert float(rows["scan.zip/before"]["involvement_percent"]) == as_json(page)["involvement_percent"]
    page.get_by_role("link", name="after").click()
    page.get_by_label("Compare with").select_option("")
    expect(page.locator(".changes")).to_have_count(0)
    assert "COMPARISON\nNone." in report.input_value()
