"""Uploads that are read, with a word on what happened."""

import numpy as np
from pydicom import uid

from groundglass.imaging.dicom.pixels import Pixels
from groundglass.imaging.window import lung_window
from tests.encodings import in_syntax
from tests.phantom import chest, dataset, encoded, named, picture, volume, zipped
from tests.support import numbers

CORONAL = [1, 0, 0, 0, 0, -1]


def series(number, count=12, opacity=None, **attributes):
    items = volume(count, opacity, SeriesInstanceUID=f"1.2.3.{number}", SeriesNumber=number, **attributes)
    return named(items, f"series-{number}/{{}}.dcm")


def hospital_study():
    return (
        series(1, 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
        | series(2, 12, SeriesDescription="Soft")
        | series(3, 14, "left", SeriesDescription="Sharp")
        | series(4, 20, ImageOrientationPatient=CORONAL)
        | series(5, 20, SeriesDescription="Lung MIP")
        | series(9, 1, SOPClassUID=uid.SecondaryCaptureImageStorage, ImageOrientationPatient=None)
    )


def test_the_best_axial_series_is_read_and_the_others_listed(everywhere):
    [reading] = everywhere(hospital_study())
    assert reading["series"]["description"] == "Sharp"
    assert {item["number"]: item["reason"] for item in reading["skipped"]} == {
        1: "not-axial", 2: "other-series", 4: "not-axial", 5: "other-series", 9: "not-ct",
    }  # fmt: skip


def test_another_series_can_be_chosen(everywhere, read):
    [alone] = read(series(2, 12))
    for choice in ("2", "1.2.3.2"):
        [reading] = everywhere(hospital_study(), series=choice)
        assert numbers(reading) == numbers(alone)


def test_only_the_chosen_series_is_decoded(read, monkeypatch):
    decoded, stored = set(), Pixels.stored
    monkeypatch.setattr(Pixels, "stored", lambda self, frame: decoded.add(self.file.name[:8]) or stored(self, frame))
    read(hospital_study())
    assert decoded == {"series-3"}


def test_a_series_with_no_lung_gives_way_to_the_next(everywhere):
    head = [dataset(chest(0), -20 * i, SeriesInstanceUID="1.2.3.7", SeriesDescription="CHEST") for i in range(20)]
    [reading] = everywhere(named(head) | series(2))
    assert reading["series"]["number"] == 2
    assert [item["reason"] for item in reading["skipped"]] == ["no-lung"]


def test_a_damaged_slice_is_named_and_the_rest_is_read(everywhere):
    study = volume(12)
    files = named(study)
    compressed = in_syntax(study[6], uid.JPEG2000Lossless)
    start = compressed.index(b"\xff\x4f\xff\x51")
    files |= {"3.dcm": files["3.dcm"][:-999], "4.dcm": files["4.dcm"][:150], "5.dcm": b""}
    files["6.dcm"] = compressed[:start] + bytes(60) + compressed[start + 60 :]
    [reading] = everywhere(files)
    assert len(reading["slices"]) == 8
    assert {item["file"]: item["reason"] for item in reading["skipped"]} == {
        "3.dcm": "damaged", "4.dcm": "damaged", "5.dcm": "empty", "6.dcm": "damaged",
    }  # fmt: skip


def test_patients_and_studies_are_never_pooled(everywhere, read):
    uploads = [
        named(volume(7, "right"), "a{}"),
        named(volume(7, PatientID="PH-2"), "b{}"),
        named(volume(7, "left", StudyInstanceUID="1.2.4"), "c{}"),
    ]
    readings = everywhere(uploads[0] | uploads[1] | uploads[2])
    assert [numbers(reading) for reading in readings] == [numbers(read(files)[0]) for files in uploads]
    assert [reading["patient"]["id"] for reading in readings] == ["PH-1", "PH-2", "PH-1"]


def test_patients_with_no_names_and_no_uids_are_told_apart_or_refused(everywhere, read):
    blank = {"PatientID": "", "PatientName": "", "StudyInstanceUID": None, "SeriesInstanceUID": None}
    first = named(volume(5, "right", **blank), "a{}")
    wider, alike = (named(volume(5, PixelSpacing=[mm, mm], **blank), "b{}") for mm in (1.5, 1.35))
    assert list(map(numbers, everywhere(first | wider))) == [numbers(read(files)[0]) for files in (first, wider)]
    assert [result["reason"] for result in everywhere(first | alike)] == ["ambiguous"]


def test_a_zip_with_a_folder_a_patient_gives_a_row_each(everywhere):
    pictures = {f"{who}/{i}.png": picture(lung_window(chest(0.3 + i / 10))) for who in ("c", "d") for i in range(2)}
    files = named(volume(5), "a/{}") | {"b/1.dcm": b"", "b/2.dcm": b""} | pictures
    results = everywhere({"all.zip": zipped(files | named(volume(5, PatientID="PH-2"), "e/{}"))}, one_study=True)
    rows = {result["source"]: result.get("reason") or len(result["slices"]) for result in results}
    assert rows == {f"scan/all.zip/{who}": row for who, row in zip("abcde", (5, "empty", 2, 2, 5), strict=True)}


def test_coverage_is_in_the_verdicts_words_and_only_whole_lungs_have_volumes(everywhere):
    study = volume(16)
    for items, coverage, words in (
        (study, "whole", "in this scan"),
        (study[:9], "partial", "in the part of the chest that was sent"),
        (study[:7] + study[9:], "partial", "in the images that could be read"),
        (study[7:8], "slice", "in this slice"),
    ):
        [reading] = everywhere(named(items))
        assert reading["coverage"] == coverage
        assert reading["summary"].endswith(words)
        assert ("lung_ml" in reading["involvement"]["both"]) == (coverage == "whole")


def test_pictures_are_separate_unless_the_user_says_otherwise(everywhere):
    files = {f"{n}.png": picture(lung_window(chest(height, "right"))) for n, height in ((10, 0.6), (2, 0.4), (1, 0.3))}
    assert [reading["source"] for reading in everywhere(files)] == ["scan/1.png", "scan/2.png", "scan/10.png"]
    [reading] = everywhere(files, one_study=True)
    assert [item["file"] for item in reading["slices"]] == ["1.png", "2.png", "10.png"]
    assert list(reading["involvement"]) == ["both"]


def test_a_series_stripped_of_its_geometry_is_read_without_sides(everywhere):
    stripped = {"ImageOrientationPatient": None, "ImagePositionPatient": None}
    items = [
        dataset(chest(height, "right"), InstanceNumber=3 - i, **stripped) for i, height in enumerate((0.3, 0.4, 0.5))
    ]
    [reading] = everywhere(named(items))
    assert [item["file"] for item in reading["slices"]] == ["2.dcm", "1.dcm", "0.dcm"]
    assert list(reading["involvement"]) == ["both"]


def test_two_phases_in_one_series_are_not_mixed(everywhere, read):
    first, second = volume(7, "right", AcquisitionNumber=1), volume(7, AcquisitionNumber=2)
    [reading] = everywhere(named([*second, *first]))
    assert numbers(reading) == numbers(read(named(first))[0])


def test_three_thousand_files_in_one_form(everywhere):
    filler = dataset(np.zeros((8, 8), np.int16), SeriesInstanceUID="1.2.3.4", ImageOrientationPatient=CORONAL)
    [reading] = everywhere(named(volume(7)) | dict.fromkeys((f"coronal/{i}" for i in range(3000)), encoded(filler)))
    assert len(reading["slices"]) == 7
