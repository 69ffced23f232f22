"""The bundled models on real scans that they did not learn from. These check; nothing may be tuned to pass them."""

import cv2
import numpy as np
import pydicom
import pytest

from groundglass.imaging.files import Spool, files_at
from groundglass.imaging.upload import sort_upload
from groundglass.imaging.window import lung_window
from groundglass.reading.reader import Reader
from groundglass.settings import Settings
from tests.phantom import picture
from tests.support import contents, missed

CAUSES = {
    "no-lung": ["abdomen-ct-1", "abdomen-ct-2", "head-ct", "neck-ct-headed-chest"],
    "not-axial": ["coronal", "sagittal", "localizer"],
    "not-ct": ["chest-xray", "dose-page", "mr", "structured-report", "ultrasound"],
    "damaged": ["truncated"],
}
REFUSED = {name: reason for reason, names in CAUSES.items() for name in names}


def greys(path):
    with Spool() as spool:
        return [item.grey() for item in sort_upload(files_at(path), Settings(), spool)[0].series[0].volume.slices]


def covid(reading):
    return reading["probabilities"]["covid"]


@pytest.mark.parametrize(
    ("study", "verdicts"),
    [
        ("covid-whole", {"covid"}),
        ("covid-part", {"covid"}),
        ("negative-whole", {"non-covid"}),
        ("cancer-two-series", {"non-covid"}),
        pytest.param(
            "negative-with-opacities",
            {"non-covid", "indeterminate"},
            marks=missed("The default model calls its one-sided ground glass covid."),
        ),
    ],
)
def test_the_development_studies_verdicts(study, verdicts, dicom, everywhere):
    [reading] = everywhere(contents(dicom / "chest" / study))
    assert (reading["coverage"] == "partial") == study.endswith(("part", "opacities"))
    assert reading["verdict"] in verdicts


@pytest.mark.parametrize(
    ("study", "step"),
    [
        pytest.param("covid-whole", 2, marks=missed("It moves by 0.11, into doubt.")),
        pytest.param("covid-whole", 4, marks=missed("It moves by 0.09, into doubt.")),
        ("negative-whole", 2),
        pytest.param("negative-whole", 4, marks=missed("At 25 mm apart it moves by 0.19.")),
    ],
)
def test_fewer_slices_keep_the_verdict(study, step, dicom, read):
    files = list(contents(dicom / "chest" / study).items())
    [whole], [fewer] = read(dict(files)), read(dict(files[::step]))
    assert fewer["verdict"] == whole["verdict"]
    assert covid(fewer) == pytest.approx(covid(whole), abs=0.05)


def test_the_stomach_is_not_lung(dicom, read):
    [reading] = read(contents(dicom / "chest/covid-whole"))
    assert reading["involvement"]["left"]["lung_ml"] == pytest.approx(1600, rel=0.07)


def test_bfloat16_keeps_every_studys_verdict_and_probability(dicom, read):
    exact = Reader(Settings(precision="float32"))
    for files in map(contents, sorted((dicom / "chest").iterdir())):
        [quick], [reference] = read(files), read(files, using=exact)
        assert quick["verdict"] == reference["verdict"]
        assert covid(quick) == pytest.approx(covid(reference), abs=0.02)


def test_two_kernels_agree(dicom, read):
    files = contents(dicom / "chest/cancer-two-series")
    assert read(files, series="2")[0]["verdict"] == read(files, series="3")[0]["verdict"]


def test_other_opacities_are_neither_clear_lungs_nor_sure_covid(dicom, read):
    [reading] = read(contents(dicom / "chest/negative-with-opacities"))
    assert not reading["summary"].startswith("No ")
    assert covid(reading) <= 0.9


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_its_cause(name, dicom, everywhere):
    [result] = everywhere(contents(dicom / "refuse" / f"{name}.dcm"))
    assert result["reason"] == REFUSED[name]


@pytest.mark.parametrize("name", sorted(REFUSED.keys() - {"truncated", "structured-report"}))
def test_refused_as_a_picture_too(name, dicom, read):
    item = pydicom.dcmread(dicom / "refuse" / f"{name}.dcm")
    pixels = item.pixel_array
    views = [cv2.normalize(pixels.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)]
    if item.Modality == "CT":
        views.append(lung_window(pydicom.pixels.apply_modality_lut(pixels, item)))
    views += [255 - views[0]] if item.PhotometricInterpretation == "MONOCHROME1" else []
    assert {result["status"] for result in read({f"{i}.png": picture(view) for i, view in enumerate(views)})} == {
        "refused"
    }


def test_pictures_of_a_slice(real_slice, read, everywhere):
    [original], [grey] = read(contents(real_slice)), greys(real_slice)
    [same] = everywhere({"slice.png": picture(grey)})
    assert covid(same) == pytest.approx(covid(original), abs=0.02)
    points = np.concatenate([np.reshape(p, (-1, 2)) for p in original["slices"][0]["outlines"]["lung"]])
    (left, top), (right, bottom) = np.maximum(points.min(axis=0) - 15, 0), points.max(axis=0) + 15
    variants = {
        "cropped.png": picture(grey[top:bottom, left:right]),
        "bordered.png": picture(np.pad(grey, ((40, 90), (300, 200)), constant_values=255)),
        "wide.png": picture(cv2.resize(grey, (1500, 1500), interpolation=cv2.INTER_CUBIC)),
        "lossy.jpg": picture(grey, "JPEG", quality=85),
    }
    assert [result["verdict"] for result in everywhere(variants)] == [original["verdict"]] * 4


def test_pictures_in_the_wrong_window(real_slice, everywhere):
    item = pydicom.dcmread(real_slice)
    hounsfield = pydicom.pixels.apply_modality_lut(item.pixel_array, item)
    windows = [(-160, 240), (-1024, 3071), (hounsfield.min(), hounsfield.max())]
    files = {
        f"{i}.png": picture(np.interp(hounsfield, window, (0, 255)).astype(np.uint8))
        for i, window in enumerate(windows)
    }
    files["deep.png"] = picture(np.interp(hounsfield, windows[2], (0, 65535)).astype(np.uint16))
    assert [result.get("reason") for result in everywhere(files)] == ["wrong-window"] * 4


@pytest.mark.parametrize(("prefix", "count"), [("chest", 3), ("neck", 9)])
def test_every_transfer_syntax_gives_the_same_slice(prefix, count, dicom):
    decoded = {path.name: greys(path)[0].astype(int) for path in (dicom / "formats").glob(f"{prefix}-*")}
    assert len(decoded) == count
    reference = decoded.get("chest-uncompressed.dcm", decoded.get("neck-explicit-little.dcm"))
    for name, grey in decoded.items():
        assert np.abs(grey - reference).mean() <= (2 if "lossy" in name else 0), name


@pytest.mark.parametrize("name", ["head-enhanced-multiframe", "jpeg2000-sign-mismatch", "padding-written-unsigned"])
def test_odd_files_decode_as_pydicom_decodes_them(name, dicom):
    item = pydicom.dcmread(dicom / "formats" / f"{name}.dcm")
    rescale = item.SharedFunctionalGroupsSequence[0].PixelValueTransformationSequence[0] if "enhanced" in name else item
    hounsfield = item.pixel_array * float(rescale.RescaleSlope) + float(rescale.RescaleIntercept)
    ours = np.sort(greys(dicom / "formats" / f"{name}.dcm"), axis=None)
    assert np.array_equal(ours, np.sort(lung_window(hounsfield.reshape(-1, item.Columns)), axis=None))
