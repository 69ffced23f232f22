"""Findings on a phantom with known lesions. A threshold of 0 makes the verdict positive, and one of 1 negative."""

import csv
import gzip
import io
import json
import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

from groundglass import cli, compare, reject, report
from groundglass.errors import ChoiceError
from groundglass.imaging.files import Spool
from groundglass.imaging.studies import Patient
from groundglass.imaging.window import lung_window
from groundglass.reading import spreadsheet
from groundglass.reading.comparison import prior_of, same_patient
from groundglass.reading.findings import at_point, totalled
from groundglass.reading.label_map import label_map
from groundglass.reading.reader import Choices
from groundglass.reading.results import as_json, from_json
from tests.encodings import enhanced
from tests.known_lesions import KNOWN, LUNGS_MM, PIXEL_MM, POSES, images, lung_section, thresholding
from tests.phantom import named, picture, volume
from tests.support import in_spool, write

LUNG_ML = lung_section().sum() * PIXEL_MM**2 * LUNGS_MM / 1000
DEPTHS = ndimage.distance_transform_edt(lung_section())
LATER = {"StudyDate": "20200410", "StudyInstanceUID": "1.2.4", "SeriesInstanceUID": "1.2.4.1"}


@pytest.fixture(scope="module")
def exact(reader):
    return thresholding(reader)


@pytest.fixture(scope="module")
def examine(exact):
    with Spool() as spool:
        yield lambda files, threshold=0, **choices: next(
            exact.examine("scan", in_spool(files, spool), Choices(threshold=threshold, **choices), spool)
        )


@pytest.fixture(scope="module")
def examined(examine):
    return examine(named(images()))


@pytest.fixture(scope="module")
def reading(examined):
    return examined.result


@pytest.fixture(scope="module")
def later(examine):
    return examine(named(images([KNOWN[1], replace(KNOWN[3], radius=20)], **LATER))).result


def millilitres_in(examined):
    labels = nibabel.Nifti1Image.from_stream(gzip.GzipFile(fileobj=io.BytesIO(label_map(examined))))
    return np.bincount(np.ravel(labels.dataobj), minlength=4)[1:] * np.prod(labels.header.get_zooms()) / 1000


@pytest.mark.parametrize(("pose", "step"), [*((pose, 5) for pose in POSES), ("supine", 2.5)])
def test_counts_sides_and_zones_are_exact_and_volumes_within_a_twentieth(pose, step, examine):
    reading = examine(named(images(pose=pose, step=step)[::-1])).result
    assert [(lesion.side, lesion.zone) for lesion in reading.lesions] == [(one.side, one.zone) for one in KNOWN]
    for lesion, known in zip(reading.lesions, KNOWN, strict=True):
        assert lesion.ml == pytest.approx(known.ml, rel=0.05)
        assert lesion.percent == pytest.approx(100 * known.ml / LUNG_ML, rel=0.05)
        assert lesion.diameter_mm == pytest.approx((2 * known.radius + 1) * PIXEL_MM, abs=2)
        assert lesion.mean_hu == pytest.approx(known.hounsfield, abs=30)
        assert lesion.consolidation == pytest.approx(float(known.hounsfield >= -200), abs=0.1)
        assert lesion.peripheral == pytest.approx(np.mean(DEPTHS[known.section] <= DEPTHS.max() / 3), abs=0.1)
        assert known.top < -reading.slices[lesion.key_slice].position_mm < known.bottom
        assert (lesion.x, lesion.y) == pytest.approx(known.centre, abs=2)
    assert reading.involvement["both"].lung_ml == pytest.approx(LUNG_ML, rel=0.02)


def test_the_totals_are_the_lesions(reading):
    first, dense, third, fourth = (known.ml for known in KNOWN)
    both, right, left = reading.involvement.values()
    assert (right.opacity_ml, left.opacity_ml) == pytest.approx((first + third, dense + fourth), rel=0.05)
    assert (right.consolidation_ml, left.consolidation_ml) == pytest.approx((0, dense), rel=0.1)
    assert both.ground_glass_ml + both.consolidation_ml == both.opacity_ml
    assert both.opacity_ml == pytest.approx(sum(lesion.ml for lesion in reading.lesions), abs=1)
    expected = 600 / LUNG_ML * np.array([third, first / 4, 3 * first / 4, dense, fourth, 0])
    assert [zone.percent for zone in reading.zones] == pytest.approx(list(expected), rel=0.05, abs=0.1)
    assert [zone.score for zone in reading.zones] == [1, 1, 1, 1, 1, 0]
    assert (reading.severity.score, reading.severity.grade, reading.category) == (5, "CT-1", "typical")


def test_the_masks_hold_the_lesions_and_no_speck(examined, reading):
    both = reading.involvement["both"]
    parts = (both.lung_ml - both.opacity_ml, both.ground_glass_ml, both.consolidation_ml)
    assert millilitres_in(examined) == pytest.approx(parts, rel=0.03)
    [specked] = [place for place, item in enumerate(reading.slices) if item.position_mm == -142.5]
    assert reading.slices[specked].outlines.lesions == [1]
    assert not examined.slices[specked].masks.drawn()[1, :, 128:].any()
    assert 0 in np.frombuffer(examined.scan.slabs[specked].score.masks.lesions, "<u2")


def test_scores_and_grades_go_by_quarters_of_the_worse_lung(examine):
    wide = [replace(KNOWN[0], centre=(72, y), radius=34, top=0, bottom=120) for y in (100, 156)]
    reading = examine(named(images(wide))).result
    assert [zone.score for zone in reading.zones] == [3, 3, 0, 0, 0, 0]
    assert reading.involvement_percent < 25 < reading.involvement["right"].percent < 50
    assert (reading.severity.score, reading.severity.grade) == (6, "CT-2")


@pytest.mark.parametrize(
    ("lesions", "category", "grade"),
    [(KNOWN, "atypical", None), (KNOWN[3:], "negative", None), ([], "negative", "CT-0")],
)
def test_a_negative_verdict_grades_no_opacity_and_calls_no_lung_clear(lesions, category, grade, examine):
    reading = examine(named(images(lesions)), threshold=1).result
    assert (reading.category, reading.severity.grade) == (category, grade)
    words = report(reading)
    assert ("needs review" in words.impression, "No opacity" in words.findings) == (bool(lesions), not lesions)
    assert ("or mass" in words.findings) == (KNOWN[1] in lesions)
    assert not any(word in " ".join(words.sections.values()).lower() for word in ("clear", "normal", "lobe"))


def test_a_mass_inside_a_wide_haze_is_named(examine):
    mass = replace(KNOWN[0], radius=10, top=120, bottom=140, hounsfield=-100)
    reading = examine(named(images([KNOWN[0], mass])), threshold=1).result
    [ml] = re.findall(r"mostly ground glass with (\d+) ml of consolidation or mass", report(reading).findings)
    assert int(ml) == pytest.approx(mass.ml, abs=1)


def test_the_category_and_the_grade_follow_the_operating_point(examine):
    reading = examine(named(images()), threshold=1).result
    categories = {"covid": "typical", "indeterminate": "indeterminate", "non-covid": "atypical"}
    for point in reading.operating_points:
        moved = at_point(reading, point)
        assert moved.category == categories[point.verdict]
        assert moved.severity.grade == (None if point.verdict == "non-covid" else "CT-1")


def test_what_a_source_cannot_support_is_left_out(examine):
    part = as_json(examine(named(images()[2:16])).result)
    pictures = {f"{i}.png": picture(lung_window(item.pixel_array)) for i, item in enumerate(images()[2:16])}
    shown = examine(pictures, one_study=True).result
    always = {"number", "percent", "peripheral", "key_slice", "x", "y"}
    assert set(part["lesions"][0]) == always | {"side", "diameter_mm", "mean_hu", "consolidation"}
    assert set(as_json(shown)["lesions"][0]) == always
    for fields in (part, as_json(shown)):
        assert len(fields["lesions"]) == 2
        assert not {"zones", "severity"} & set(fields)
        assert not any(name.endswith("_ml") for name in fields["involvement"]["both"])
    assert not any(word in report(shown).findings for word in (" ml", " mm", "HU", "right", "left", "ground glass"))
    assert f"({shown.slices[shown.lesions[0].key_slice].file})" in report(shown).findings


def test_rejecting_lesions_gives_the_findings_of_a_scan_without_them(examined, reading, examine):
    stored = from_json(json.dumps(as_json(reading)).encode())
    edited, without = reject(reject(stored, [1]), [4]), examine(named(images(KNOWN[1:3])))
    assert edited == reject(reading, [4, 1])
    assert [[one.number for one in own] for own in (edited.lesions, edited.rejected_lesions)] == [[2, 3], [1, 4]]
    for field in ("involvement", "involvement_percent", "zones", "severity"):
        assert getattr(edited, field) == getattr(without.result, field)
    for item, expected in zip(edited.slices, without.result.slices, strict=True):
        assert item.involvement_percent == expected.involvement_percent
        assert not item.outlines or item.outlines.opacity == expected.outlines.opacity
    assert label_map(replace(examined, result=edited)) == label_map(without)

    assert (edited.edited, reading.edited, reject(reading, []).edited) == (True, False, False)
    assert (edited.verdict, edited.probabilities) == (reading.verdict, reading.probabilities)
    assert "rejected lesions 1 and 4" in report(edited).findings
    assert "model's own" in report(edited).impression
    assert "No other opacity" in report(reject(reading, [1, 2, 3, 4])).findings
    with pytest.raises(ChoiceError, match="no lesion numbered 9"):
        reject(reading, [9])


def test_the_report_cites_images_as_a_pacs_numbers_them(reading, examine):
    words, lesion = report(reading), reading.lesions[0]
    assert list(words.sections) == ["Technique", "Comparison", "Findings", "Impression"]
    assert words.heading == "Phantom Synthetic, ID PH-1, 2020-04-01"
    assert "40 images 5 mm apart" in words.technique
    assert "4 opacities were outlined in both lungs" in words.impression
    assert (
        f"Lesion 1: right middle and lower zones, mainly away from the pleura, mostly ground glass, "
        f"{lesion.diameter_mm} mm across, {lesion.ml:.0f} ml, mean {lesion.mean_hu} HU "
        f"(series 1, image {101 + lesion.key_slice})."
    ) in words.findings
    framed = examine(named([enhanced(images()[::-1])])).result
    assert f"(series 1, image 140 frame {40 - lesion.key_slice})" in report(framed).findings
    unnumbered = replace(reading, slices=[replace(item, instance_number=1) for item in reading.slices])
    assert f"(series 1, slice {lesion.key_slice + 1} of 40 from the head)" in report(unnumbered).findings


def test_the_report_names_a_lung_whose_only_lesion_rounds_to_nothing_and_does_not_characterise_it(reading):
    tiny = replace(reading.lesions[3], percent=0.01, ml=0.6)
    words = report(totalled(replace(reading, lesions=[reading.lesions[0], tiny]))).findings
    assert "of the right lung and under 1% of the left lung." in words
    assert re.search("Lesion 4: left middle zone, .*too small to characterise", words)
    assert "left lung" not in report(reject(reading, [2, 4])).findings


@pytest.mark.parametrize("lesions", [[], KNOWN[1:2]])
def test_a_negative_impression_does_not_exclude_other_disease(examine, lesions):
    assert "tumour, is not excluded" in report(examine(named(images(lesions)), threshold=1).result).impression


def test_the_report_states_unread_images_and_keeps_a_headers_text_on_its_line(examine):
    files = named(images(KNOWN[:1], SeriesDescription="Chest\nIMPRESSION"))
    words = report(examine(files | {"9.dcm": files["9.dcm"][:9000]}, threshold=1).result)
    assert "1 image could not be read" in words.technique
    assert "part of the lungs may not have been read" in words.impression
    assert words.text.splitlines().count("IMPRESSION") == 1


def test_a_reading_that_version_0_1_stored_has_a_report_and_a_row(data):
    answers = json.loads((data / "released/answers-1.json").read_text())
    old = from_json(json.dumps(answers[0]["readings"][0]).encode())
    assert (old.lesions, old.zones, old.category, old.edited) == (None, None, None, False)
    assert f"Opacities fill {old.involvement_percent:.0f}% of the lung that was read" in report(old).findings
    assert row_of(old)["lesions"] == ""


def row_of(reading):
    return next(csv.DictReader((spreadsheet.heading() + spreadsheet.rows([reading])).decode("utf-8-sig").splitlines()))


def test_the_spreadsheet(reading):
    row, both = row_of(reading), reading.involvement["both"]
    expected = {"category": "typical", "lesions": "4", "severity_score": "5", "grade": "CT-1", "edited": "no"}
    expected |= {"consolidation_ml": str(both.consolidation_ml), "right_lower_percent": str(reading.zones[2].percent)}
    assert {column: row[column] for column in expected} == expected
    assert all(row[column] for column in spreadsheet.COLUMNS[spreadsheet.COLUMNS.index("category") :])


def test_follow_up(reading, later):
    found = compare(reading, later)
    assert (found.prior_date, found.days, found.same_model) == ("2020-04-01", 9, True)
    assert found.involvement["both"].points == pytest.approx(later.involvement_percent - reading.involvement_percent)
    assert [int(np.sign(round(zone.points))) for zone in found.zones] == [-1, -1, -1, 0, 1, 0]
    words = report(later, reading)
    assert all(
        part in words.comparison for part in ("9 days", "rise is in the left middle", "fall is in the right lower")
    )
    assert "has decreased" in words.impression
    assert (prior_of(later, [later, reading]), prior_of(reading, [later, reading])) == (reading, None)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("Doe Jane", "1234567A"), ("Doe Jane", "7654321A")),
        (("Doe Jane", "1234567A"), ("Roe Ann", "1234567A")),
        (("Doe Jane", "1234567A", "1950-01-01"), ("Doe Jane", "1234567A", "1961-01-01")),
        *[(same, same) for same in [("Doe Jane", ""), ("Anonymous", "ANON"), ("", "000000"), ("anonymized", "1")]],
    ],
)
def test_studies_that_are_not_known_to_be_one_patients_are_never_paired(one, other, reading, later):
    prior, current = (
        replace(study, patient=Patient(*who[:2], study.patient.study_date, *who[2:]))
        for study, who in ((reading, one), (later, other))
    )
    assert prior_of(current, [prior]) is None
    with pytest.raises(ChoiceError, match="one patient"):
        report(current, prior)


def test_a_pseudonym_is_an_id():
    assert same_patient(Patient("", "ANON0042", ""), Patient("", "ANON0042", "", "1950-01-01"))


def test_only_whole_studies_in_a_known_order_are_compared(reading, later):
    morning, evening = (replace(reading, study_time=time) for time in ("08:00", "19:30"))
    assert compare(morning, evening).days == 0
    for pair in (
        (later, reading),
        (reading, reading),
        (reading, evening),
        (replace(reading, coverage="partial"), later),
    ):
        with pytest.raises(ChoiceError):
            compare(*pair)


def test_the_command_line_compares_two_studies_of_one_upload(exact, reading, tmp_path, monkeypatch):
    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: exact)
    write(named(images(), "a/{}") | named(images(KNOWN[1:2], **LATER), "b/{}"), tmp_path)
    reports = CliRunner().invoke(cli.main, ["read", str(tmp_path), "--report", "--threshold", "0"]).stdout
    assert reports.startswith(report(reading).text)
    assert "CT of 2020-04-01, 9 days earlier" in reports
    assert (
        "One opacity was outlined in the left lung"
        in CliRunner().invoke(cli.main, ["read", str(tmp_path / "b")]).stdout
    )


def test_the_bundled_models_findings_add_up_on_every_interface(everywhere):
    [reading] = everywhere(named(volume(9, "right")))
    assert reading["lesions"][0]["side"] == "right"
    assert sum(one["percent"] for one in reading["lesions"]) == pytest.approx(reading["involvement_percent"], abs=0.05)
    assert sum(zone["lung_share"] for zone in reading["zones"]) == pytest.approx(1, abs=1e-4)
