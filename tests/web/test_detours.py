"""The reading page keeps its patients apart, and its results, through a clinician's detours."""

import csv
import io
import json

import numpy as np
import pytest
from playwright.sync_api import expect

from groundglass.imaging.window import lung_window
from tests.browsing import (
    button,
    choose,
    choose_point,
    download,
    downloaded,
    identity,
    in_this_process,
    read_zip,
    shown,
)
from tests.phantom import chest, dataset, named, picture, volume
from tests.support import until


@pytest.fixture(scope="module")
def url(app):
    with in_this_process(app) as url:
        yield url


def patient(name):
    """With three series, of which the last has no lung. Every patient has the same UIDs, as after an anonymiser."""
    who = {"PatientName": name, "PatientID": name.upper()}
    soft = {"SeriesInstanceUID": "1.2.3.2", "SeriesNumber": 2, "SeriesDescription": "soft"}
    empty = dataset(chest(0.95), SeriesInstanceUID="1.2.3.3", SeriesNumber=3, **who)
    return named([*volume(5, "right", **who), *volume(3, **who, **soft), empty], name + "/{}.dcm")


def read_series(page, number):
    page.get_by_role("combobox", name="Series").select_option(f"1.2.3.{number}")
    button(page, "Read this series").click()


def test_another_series_is_read_for_that_patient_alone(visit):
    read_zip(page := visit(), patient("Ann") | patient("Bob"))
    read_series(page, 2)
    expect(identity(page)).to_contain_text("Series 2")
    page.get_by_role("link", name="Bob").click()
    choose_point(page, "Few false positives")
    choose(page, patient("Cyd"), "next.zip")
    read_series(page, 3)
    expect(page.get_by_role("alert")).to_contain_text("That series was not read. No lung")
    expect(identity(page)).to_contain_text("Series 1")
    read_series(page, 2)
    expect(identity(page)).to_contain_text("Series 2")
    saved = download(page, "Download JSON")
    reading = json.loads(saved.path().read_text())
    assert saved.suggested_filename == "BOB_2020-04-01_series-2_reading.json"
    assert (reading["patient"]["id"], reading["operating_point"]["name"]) == ("BOB", "few-false-positives")
    rows = csv.DictReader(io.StringIO(downloaded(page, "Export CSV")))
    assert [(row["patient_id"], row["series"], row["operating_point"]) for row in rows] == [
        ("ANN", "soft", "balanced"),
        ("BOB", "soft", "few-false-positives"),
    ]
    button(page, "Read").click()
    expect(identity(page)).to_contain_text("ID CYD · 2020-04-01 · Series 1")


def test_back_returns_to_the_table_and_leaving_asks_first(page, audit):
    long = named(volume(3, PatientName=None, PatientID="7" * 64), "long/{}")
    read_zip(page, named(volume(3, PatientID="ANN"), "Ann/{}") | long)
    for cell in page.locator(".studies .verdict").all():
        expect(cell).to_be_in_viewport(ratio=1)
    audit(page)
    page.get_by_role("link", name="long").click()
    expect(identity(page)).to_contain_text("777")
    expect(identity(page)).to_be_in_viewport()
    page.go_back()
    expect(identity(page)).to_contain_text("ANN")
    expect(page.locator(".studies")).to_be_in_viewport()
    page.go_forward()
    expect(identity(page)).to_contain_text("777")
    with page.expect_popup():
        page.get_by_role("link", name="Models").click()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    with page.expect_navigation():
        asked.value.accept()
    button(page, "Read").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the scan's files")
    assert page.get_by_label("Files or a zip").input_value() == ""


def test_a_choice_holds_for_one_upload_and_the_arrow_keys_stay_with_the_slices(visit):
    page, pictures = (
        visit(),
        {f"{i}.png": picture(lung_window(chest(h))) for i, h in enumerate(np.linspace(0.3, 0.7, 3))},
    )
    page.get_by_label("slices of one scan").check()
    read_zip(page, pictures)
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    choose_point(page, "Few false negatives")
    expect(page.locator(".result")).to_be_focused()
    page.keyboard.press("ArrowDown")
    assert shown(page) == 1
    expect(page.get_by_label("Few false negatives")).to_be_checked()
    read_zip(page, pictures, "next.zip")
    expect(page.locator(".studies tbody tr")).to_have_count(3)


def test_a_drop_on_the_blank_area_moves_nothing_and_is_read(visit, tmp_path):
    (tmp_path / "slice.png").write_bytes(picture(lung_window(chest())))
    page = visit()
    session, heights = page.context.new_cdp_session(page), {page.evaluate("document.documentElement.scrollHeight")}
    data = {"items": [], "files": [str(tmp_path / "slice.png")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "dragOver"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 700, "y": 880, "data": data})
        heights.add(page.evaluate("document.documentElement.scrollHeight"))
    session.send("Input.dispatchDragEvent", {"type": "drop", "x": 700, "y": 880, "data": data})
    expect(identity(page)).to_contain_text("slice.png")
    expect(page.get_by_text("Chosen: slice.png")).to_be_visible()
    assert len(heights) == 1


@pytest.mark.parametrize(("count", "part"), [(1, "canvas"), (5, ".chart svg")])
def test_a_swipe_scrolls_the_page(count, part, visit):
    read_zip(page := visit(390), named(volume(count) if count > 1 else [dataset(chest())]))
    page.locator(part).evaluate("part => part.scrollIntoView({block: 'center', behavior: 'instant'})")
    box, before, index = page.locator(part).bounding_box(), page.evaluate("scrollY"), shown(page)
    session = page.context.new_cdp_session(page)
    for kind, down in (("touchStart", 0), ("touchMove", 40), ("touchMove", 80), ("touchMove", 120)):
        finger = {"x": box["x"] + 40, "y": box["y"] + 40 + down}
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    until(lambda: page.evaluate("scrollY") < before, 30)
    assert shown(page) == index
