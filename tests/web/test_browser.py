"""The reading page in Chromium, on a workstation and on a phone."""

import csv
import io
import json
import tarfile

import numpy as np
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect
from pydicom import uid
from pypdf import PdfReader

from groundglass.imaging.window import lung_window
from groundglass.reading.verdicts import percent
from tests.browsing import downloaded, open_model, pixels, shown, verdict
from tests.phantom import chest, dataset, named, picture, volume, zipped
from tests.support import contents, numbers, post, write


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Folders of the phantom: `long`, `short` and `two-series`, and a `radiograph.dcm`."""
    sharp = volume(15, "right", SeriesNumber=2, SeriesDescription="B70f")
    soft = volume(12, "right", SeriesNumber=3, SeriesDescription="B40f", SeriesInstanceUID="1.2.3.3")
    files = named(volume(51, "right"), "long/{}") | named(volume(7, "right")[1:6], "short/{}")
    files |= named(sharp + soft, "two-series/{}") | named(
        [dataset(chest(), Modality="DX", SOPClassUID=uid.DigitalXRayImageStorageForPresentation)], "radiograph.dcm"
    )
    return write(files, tmp_path_factory.mktemp("scans"))


@pytest.fixture
def page(visit):
    return visit()


def send(page, path):
    page.get_by_label("whole folder" if path.is_dir() else "Files or a zip").set_input_files(path)
    page.get_by_role("button", name="Read", exact=True).click()


def upload(page, path):
    send(page, path)
    expect(page.locator(".result:visible")).to_be_visible()


def tab_to(page, target):
    for _ in range(150):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("The keyboard does not reach it.")


@pytest.mark.parametrize(
    ("study", "width"),
    [("covid-whole", 1440), ("covid-part", 390), ("negative-whole", 390), ("cancer-two-series", 1440)],
)
def test_the_page_shows_the_apis_reading(study, width, dicom, visit, url, audit):
    [reading] = post(url, contents(dicom / "chest" / study)).json()["readings"]
    upload(page := visit(width), dicom / "chest" / study)
    expect(verdict(page)).to_have_text(reading["summary"])
    expect(verdict(page)).to_be_in_viewport()
    expect(page.locator(".found")).to_be_in_viewport()
    open_model(page)
    for name, probability in reading["probabilities"].items():
        assert page.get_by_role("progressbar", name=name, exact=True).evaluate("bar => bar.value") == probability
    for fact in (
        *map(reading["patient"].get, ("name", "id", "study_date")),
        " ".join(reading["series"]["description"].split()),
    ):
        assert fact in page.locator(".identity").inner_text()
    assert shown(page) == reading["key_slices"][0]["index"]
    number = reading["slices"][reading["key_slices"][0]["index"]]["instance_number"]
    expect(page.locator(".caption")).to_contain_text(f"Image {number},")
    assert page.locator(".side").all_inner_texts() == ["R", "L"]
    assert page.locator(".members tr").count() == 1 + len(reading["members"])
    assert page.locator("body").inner_text().count("not a certified medical device") == 1
    assert numbers(json.loads(downloaded(page, "Download JSON"))) == numbers(reading)
    audit(page)


def test_the_viewer_and_the_chart(scans, page):
    upload(page, scans / "long")
    canvas, first = page.locator("canvas"), shown(page)
    canvas.hover()
    page.mouse.wheel(0, 120)
    expect(page.get_by_role("slider")).to_have_value(str(first + 1))
    expect(page.locator(".cursor")).to_have_attribute("transform", f"translate({first + 1})")
    box = canvas.bounding_box()

    def drag(dx, dy):
        page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(x + dx, y + dy, steps=4)
        page.mouse.up()

    drag(0, -box["height"] / 10)
    assert shown(page) == first + 1 - 5
    whole = pixels(page)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -240)
    page.keyboard.up("Control")
    assert (zoomed := pixels(page)) != whole
    page.keyboard.down("Shift")
    drag(30, 30)
    page.keyboard.up("Shift")
    assert (shown(page), pixels(page) != zoomed) == (first - 4, True)
    page.get_by_role("button", name="Reset").click()
    assert pixels(page) == whole

    chart = page.locator(".chart svg")
    chart.click(position={"x": chart.bounding_box()["width"] / 2, "y": 20})
    assert shown(page) == 25
    page.locator(".strip button").first.click()
    assert shown(page) == first


def test_touch_scrolls_and_pinches(scans, visit):
    page = visit(390)
    upload(page, scans / "short")
    page.locator("canvas").scroll_into_view_if_needed()
    shown(page)
    box, session = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)

    def touch(*moments):
        for kind, fingers in zip(("touchStart", "touchMove", "touchEnd"), (*moments, []), strict=True):
            points = [{"x": box["x"] + x, "y": box["y"] + y, "id": i} for i, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([(150, box["height"] - 60)], [(150, 5)])
    assert shown(page) == 0
    before = pixels(page)
    touch([(140, 150), (180, 150)], [(100, 150), (220, 150)])
    assert (shown(page), pixels(page) != before) == (0, True)


def test_by_keyboard_alone(scans, page):
    press = page.keyboard.press
    # Listening from the start, since a key can open the chooser before Playwright has begun to intercept it.
    page.on("filechooser", lambda chooser: None)
    tab_to(page, page.get_by_label("whole folder"))
    with page.expect_file_chooser() as chooser:
        press("Space")
    chooser.value.set_files(scans / "two-series")
    tab_to(page, page.get_by_role("button", name="Read", exact=True))
    press("Enter")
    expect(page.locator(".result")).to_be_focused()
    first, outlined = shown(page), pixels(page)
    press("o")
    assert pixels(page) != outlined
    press("o")
    assert pixels(page) == outlined
    press("+")
    assert (zoomed := pixels(page)) != outlined
    press("Shift+ArrowLeft")
    assert pixels(page) != zoomed
    tab_to(page, page.locator("canvas"))
    press("Home")
    press("ArrowDown")
    assert shown(page) == 1
    tab_to(page, page.locator(".strip button").first)
    press("Enter")
    assert shown(page) == first
    tab_to(page, page.get_by_role("slider"))
    press("End")
    assert shown(page) == 14
    tab_to(page, page.get_by_text("Probabilities, members"))
    press("Enter")
    tab_to(page, page.get_by_label("Balanced"))
    press("ArrowDown")
    expect(page.locator(".alert[data-point=few-false-negatives]")).to_be_visible()
    tab_to(page, page.get_by_label("Series", exact=True))
    press("ArrowDown")
    press("Tab")
    press("Enter")
    expect(page.locator(".identity")).to_contain_text("B40f")
    expect(page.locator(".skipped")).to_contain_text("B70f")
    tab_to(page, page.get_by_role("button", name="Copy report text"))
    press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()


def test_another_model_needs_no_second_choosing(scans, page):
    upload(page, scans / "short")
    page.get_by_label("Model", exact=True).select_option("always-clear")
    page.get_by_role("button", name="Read", exact=True).click()
    expect(page.get_by_role("link", name="always-clear")).to_be_visible()
    expect(verdict(page)).to_contain_text("Opacities that are not typical of COVID-19")


def test_an_operating_point_changes_the_verdict_the_text_and_the_download(scans, page, url):
    upload(page, scans / "short")
    open_model(page)
    page.route("**/predict/**", lambda route: pytest.fail("The server was asked again."))
    for point in post(url, contents(scans / "short")).json()["readings"][0]["operating_points"]:
        page.get_by_label(point["name"].replace("-", " ")).check()
        expect(verdict(page)).to_have_text(point["summary"])
        expect(page.locator("tr:has(:checked)")).to_contain_text(percent(point["sensitivity"]))
        page.locator("[data-action=copy]").click()
        text = page.evaluate("navigator.clipboard.readText()")
        assert point["summary"] in text
        assert point["name"] in text
        assert json.loads(downloaded(page, "Download JSON"))["operating_point"] == point


def test_the_report_is_one_page(dicom, page):
    upload(page, dicom / "chest/covid-whole")
    page.evaluate("window.print = () => { document.title = 'printed' }; 0")
    page.get_by_role("button", name="Print").click()
    expect(page).to_have_title("printed")
    for paper in ("A4", "Letter"):
        [sheet] = PdfReader(io.BytesIO(page.pdf(format=paper, prefer_css_page_size=True))).pages
        text = " ".join(sheet.extract_text().split())
        for words in (
            verdict(page).inner_text(),
            "Millilitres",
            "counted most",
            "Model default",
            "version",
            "IMPRESSION",
        ):
            assert words in text
        assert len(sheet.images) == 4


def test_several_studies_make_a_sortable_table_and_a_csv(page, tmp_path, audit):
    files = named(volume(5, "right", PatientID="2"), "b/{}") | named(volume(4, "left", PatientID="3"), "c/{}")
    files |= named([dataset(chest(), Modality="MR", PatientID="4")], "mr.dcm")
    files |= named(volume(7, PatientName="=cmd()", PatientID="<b>1</b>"), "phantom/{}")
    upload(page, write({"all.zip": zipped(files)}, tmp_path) / "all.zip")
    cells = page.locator(".studies tbody tr td:nth-child(5)")
    for descending in (False, True):
        page.get_by_role("button", name="Probability").click()
        values = cells.evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")
        assert (len(values), values) == (4, sorted(values, reverse=descending))
    page.get_by_role("link", name="all.zip/phantom").press("Enter")
    expect(page.locator(".identity:visible")).to_contain_text("<b>1</b>")
    assert shown(page) in range(7)
    rows = list(csv.DictReader(io.StringIO(downloaded(page, "Export CSV"))))
    assert [row["status"] for row in rows].count("read") == 3
    assert "'=cmd()" in [row["patient_name"] for row in rows]
    audit(page)


def test_volume_files_in_a_tar_are_read_and_each_has_its_label_map(visit, tmp_path):
    with tarfile.open(tmp_path / "scans.tar.gz", "w:gz") as archive:
        for name, count in (("a.nii.gz", 5), ("b.mha", 7), ("c.nrrd", 9)):
            image = sitk.GetImageFromArray(np.stack([item.pixel_array for item in volume(count, "right")][::-1]))
            image.SetSpacing((1.35, 1.35, 320 / (count - 1)))
            sitk.WriteImage(image, tmp_path / name)
            archive.add(tmp_path / name, name)
    upload(page := visit(), tmp_path / "scans.tar.gz")
    page.get_by_role("link", name="b.mha").click()
    expect(page.get_by_role("button", name="Download DICOM results")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download label map").click()
    download.value.save_as(tmp_path / "labels.nii.gz")
    labels, scan = (sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name)) for name in ("labels.nii.gz", "b.mha"))
    assert labels.shape == scan.shape
    assert np.median(scan[labels == 1]) < -700


def test_dropping_a_folder(scans, page):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(scans / "long")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})
    expect(page.locator(".caption")).to_contain_text("of 51")


def test_pasting_a_screenshot(page, url):
    put = """bytes => navigator.clipboard.write([
        new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    page.evaluate(put, list(picture(lung_window(chest(0.4, "right")))))
    page.keyboard.press("Control+V")
    [original] = post(url, named([dataset(chest(0.4, "right"))])).json()["readings"]
    probability = page.locator('[data-class="covid"]').get_attribute("data-probability")
    assert float(probability) == pytest.approx(original["probabilities"]["covid"], abs=0.02)
    assert page.locator(".side").count() == 0


def test_progress_shows_and_can_be_cancelled(scans, page, audit):
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")

    def throttle(up, down):
        session.send(
            "Network.emulateNetworkConditions",
            {"offline": False, "latency": 0, "uploadThroughput": up, "downloadThroughput": down},
        )

    for speeds, stage in (((3e5, -1), "Sending…"), ((-1, 3e3), "Reading slice")):
        throttle(*speeds)
        send(page, scans / "long")
        expect(page.locator("#stage")).to_contain_text(stage)
        expect(page.locator("#progress")).not_to_have_attribute("value", "0")
        audit(page)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Cancelled")
        assert page.locator(".result").count() == 0
    throttle(-1, -1)
    page.keyboard.press("Enter")
    expect(verdict(page)).to_be_visible()


def test_refusals_and_errors_appear_in_place(scans, page, visit, url, audit):
    audit(page)
    page.get_by_role("button", name="Read", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the scan's files")
    upload(page, scans / "radiograph.dcm")
    expect(page.get_by_role("alert")).to_contain_text("radiograph, not a CT image. Send the axial series")
    audit(page)
    page.context.set_offline(True)
    send(page, scans / "short")
    expect(page.get_by_role("alert")).to_contain_text("Press Read to try again")
    assert (page.url, page.locator(".result").count()) == (f"{url}/", 0)
    assert "ERR_INTERNET_DISCONNECTED" in visit.complaints.pop()


def test_the_plain_form_works_without_script(scans, visit, url):
    page = visit(java_script_enabled=False)
    page.get_by_label("Series number").fill("3")
    upload(page, scans / "two-series")
    assert page.url == f"{url}/predict"
    expect(page.locator(".identity")).to_contain_text("B40f")
    expect(verdict(page)).to_be_visible()
    assert page.locator(".slice").first.bounding_box()["width"] > 400
    expect(page.locator("canvas")).to_be_hidden()


def test_the_models_page(page, audit):
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("heading", name="Default model")).to_be_visible()
    expect(page.locator(".in-short li")).to_have_count(5)
    assert page.get_by_alt_text("curves of default").evaluate("image => image.decode().then(() => image.naturalWidth)")
    audit(page)
