"""The viewer in Chromium, on the phantom, whose every value is known."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from groundglass.imaging.synthetic import PIXEL_MM, SIDE
from groundglass.imaging.window import lung_window
from tests.browsing import button, choose_point, identity, in_this_process, pixels, read_zip, shown
from tests.phantom import chest, dataset, named, picture, volume

COUNT, MARKED, MARK = 17, 6, 1500
"""Slices 20 mm apart. One has a dense block in the patient's right chest wall, towards the front."""


@pytest.fixture(scope="module")
def url(app):
    with in_this_process(app) as url:
        yield url


def marked_scan():
    items = volume(COUNT, "right")
    values = items[MARKED].pixel_array.copy()
    values[90:100, 30:40] = MARK
    items[MARKED] = dataset(values, -20.0 * MARKED)
    return named(items)


def point_at(page, x, y, height=SIDE):
    """In the pixels of what is shown, which is SIDE wide."""
    box = page.locator("canvas").bounding_box()
    scale = min(box["width"] / SIDE, box["height"] / height)
    page.mouse.move(
        box["x"] + box["width"] / 2 + (x - SIDE / 2) * scale, box["y"] + box["height"] / 2 + (y - height / 2) * scale
    )


def painted(page):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(pixels(page).partition(",")[2]))).convert("RGB"))


def middle_grey(page):
    image = painted(page)
    rows, columns = (side // 2 for side in image.shape[:2])
    return np.median(image[rows - 30 : rows - 20, columns - 5 : columns + 5])


def test_windows_hounsfield_units_and_three_planes(visit, audit):
    read_zip(page := visit(), marked_scan())
    shown(page)
    page.get_by_role("slider").fill(str(MARKED))
    assert shown(page) == MARKED
    value, greys = page.locator(".value"), []
    for window in ("Lung", "Mediastinum", "Bone"):
        button(page, window).click()
        expect(button(page, window)).to_have_attribute("aria-pressed", "true")
        greys.append(middle_grey(page))
    # The heart is 45 HU.
    assert greys == pytest.approx([237, 131, 77], abs=4)
    page.get_by_label("level").fill("-855")
    assert middle_grey(page) >= 252
    point_at(page, 35, 95)
    expect(value).to_have_text(f"{MARK} HU")
    page.mouse.down(button="right")
    point_at(page, 80, 95)
    page.mouse.up(button="right")
    assert int(page.get_by_label("width").input_value()) > 1800

    point_at(page, 35, 95)
    page.mouse.down()
    page.mouse.up()
    row = 20 / PIXEL_MM
    for key, along, sides in (("c", 35, ["R", "L"]), ("s", 95, ["A", "P"])):
        page.keyboard.press(key)
        expect(page.locator(".side")).to_have_text(sides)
        point_at(page, along, (MARKED + 0.5) * row, COUNT * row)
        expect(value).to_have_text(f"{MARK} HU")
        point_at(page, SIDE - along, (MARKED + 0.5) * row, COUNT * row)
        expect(value).not_to_have_text(f"{MARK} HU")
    for _ in range(40):
        page.keyboard.press("ArrowDown")
    expect(page.locator(".caption")).to_contain_text("Sagittal 7")
    red, _, blue = np.moveaxis(painted(page).astype(int), -1, 0)
    assert (blue - red > 80).sum() > 300
    audit(page)


def test_a_picture_gets_only_what_it_supports(visit):
    read_zip(page := visit(), {"a.png": picture(lung_window(chest()))})
    shown(page)
    point_at(page, 128, 128)
    page.keyboard.press("2")
    assert middle_grey(page) == pytest.approx(237, abs=4)
    assert page.locator(".windows:visible, .planes:visible, .value:visible").count() == 0


def test_a_study_whose_slices_did_not_follow_fetches_them_when_opened(visit, monkeypatch):
    monkeypatch.setattr("groundglass.web.live.SLICES_UNASKED", 1)
    read_zip(page := visit(), named(volume(3), "a/{}") | named(volume(6, PatientID="Z"), "b/{}"))
    page.get_by_role("link", name="scan.zip/b").click()
    expect(page.locator(".viewer:visible")).to_have_attribute("data-planes", "here")
    page.locator("canvas:visible").press("End")
    assert shown(page) == 5


def test_the_example_is_labelled_and_its_report_can_be_edited(visit):
    (page := visit()).get_by_role("link", name="synthetic example").click()
    expect(identity(page)).to_contain_text("Synthetic example, not a patient")
    expect(button(page, "Coronal")).to_be_visible()
    report = page.get_by_label("Report text")
    choose_point(page, "Few false negatives")
    assert "few-false-negatives" in report.input_value()
    report.fill("My own words.")
    choose_point(page, "Few false positives")
    expect(page.get_by_text("changed since this text was edited")).to_be_visible()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => document.getElementById('upload').requestSubmit())")
    asked.value.dismiss()
    page.get_by_text("Copy report").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator(".printed").text_content() == "My own words."
    button(page, "Discard my edits").click()
    assert "few-false-positives" in report.input_value()
