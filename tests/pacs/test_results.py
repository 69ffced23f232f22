import io
import json
import subprocess
import zipfile
from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from click.testing import CliRunner
from pydicom import uid
from pydicom.sr.codedict import codes

from groundglass import cli, reject, report
from groundglass.imaging.files import Spool
from groundglass.imaging.synthetic import SIDE
from groundglass.imaging.window import lung_window
from groundglass.pacs.results import with_results
from groundglass.reading.reader import Choices
from tests.encodings import enhanced, in_syntax, with_pixels
from tests.known_lesions import KNOWN, POSES, images, thresholding
from tests.pacs.peers import pattern_in
from tests.phantom import chest, dataset, named, picture, volume, zipped
from tests.support import contents, form, in_spool, write

HEIGHTS = np.linspace(0, 1, 12)
ILL = range(3, 6)
SPACING = 1.35


def posed(pose):
    """One patient, with opacities in three slices of the right lung, whose middle is at x = y = 0."""
    orientation, turn = POSES[pose]
    x, y, _ = -(np.array(orientation[:3]) + orientation[3:]) * SPACING * (SIDE - 1) / 2
    return [
        dataset(
            np.ascontiguousarray(turn(chest(height, "right" if i in ILL else None))),
            ImageOrientationPatient=orientation,
            ImagePositionPatient=[round(x, 3), round(y, 3), -30 * i],
        )
        for i, height in enumerate(HEIGHTS)
    ]


@pytest.fixture
def results(reader, tmp_path_factory, monkeypatch):
    """The command's reading, and its files by kind."""
    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: reader)

    def run(files):
        folder = write(files, tmp_path_factory.mktemp("results") / "scan").parent
        done = CliRunner().invoke(
            cli.main, ["read", str(folder / "scan"), "--json", "--dicom-out", str(folder / "out")]
        )
        return json.loads(done.stdout), {path.stem.split("-")[1]: path for path in folder.glob("out/*/*")}

    return run


def places(segmentation, *segments):
    """Each marked pixel's position in the patient, from the Segmentation's own geometry alone."""
    shared, points = segmentation.SharedFunctionalGroupsSequence[0], []
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    for frame, mask in zip(segmentation.PerFrameFunctionalGroupsSequence, segmentation.pixel_array, strict=True):
        if frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber in segments:
            rows, columns = np.nonzero(mask)
            offsets = SPACING * (np.outer(columns, across) + np.outer(rows, down))
            points.append(offsets + frame.PlanePositionSequence[0].ImagePositionPatient)
    return np.concatenate(points).round(1)


@pytest.mark.parametrize("pose", [*POSES, "enhanced"])
def test_the_segmentation_lies_on_the_right_slices_and_side(pose, results):
    items = [enhanced(posed("prone")[::-1])] if pose == "enhanced" else posed(pose)
    reading, files = results(named(items[::-1]))
    segmentation = pydicom.dcmread(files["segmentation"])
    opacities = places(segmentation, 2, 3)
    lungs = np.concatenate([places(segmentation, 1), opacities])
    true = np.isin(opacities[:, 2], [-30 * i for i in ILL]) & (opacities[:, 0] < 0)
    assert true.mean() > 0.9
    assert opacities[true, 1].mean() > 10
    assert set(lungs[:, 2]) == {
        item["position_mm"] for item in reading["slices"] if item.get("outlines", {}).get("lung")
    }
    assert len(lungs) * SPACING**2 * 30 / 1000 == pytest.approx(reading["involvement"]["both"]["lung_ml"], rel=0.02)
    heights = {item.SOPInstanceUID: item.get("ImagePositionPatient") for item in items}
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        source, own = frame.DerivationImageSequence[0].SourceImageSequence[0], frame.PlanePositionSequence[0]
        if pose == "enhanced":
            plane = items[0].PerFrameFunctionalGroupsSequence[source.ReferencedFrameNumber - 1].PlanePositionSequence[0]
            assert own.ImagePositionPatient == plane.ImagePositionPatient
        else:
            assert own.ImagePositionPatient == heights[source.ReferencedSOPInstanceUID]


@pytest.mark.parametrize("study", ["covid-whole", "negative-whole", "cancer-two-series", "covid-part"])
def test_validators_accept_the_results_of_real_studies(study, dicom, results, tool):
    def errors(path):
        lines = subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True).stderr.splitlines()
        return {line for line in lines if line.startswith(("Error", "Abort"))}

    reading, files = results(contents(dicom / "chest" / study))
    source = dicom / "chest" / study / reading["slices"][0]["file"]
    assert files.keys() == {"report", "segmentation", "summary"}
    inherited, original = (
        {line for line in errors(source) if "Patient" in line or "Study" in line},
        pydicom.dcmread(source),
    )
    for path in files.values():
        assert errors(path) <= inherited
        made = pydicom.dcmread(path)
        assert (made.StudyInstanceUID, made.PatientID) == (original.StudyInstanceUID, original.PatientID)
        assert "AI, unverified, for research use" in made.SeriesDescription
    # dcmtk checks values only in ASCII and Latin-1.
    subprocess.run([tool("dcmconv"), "+L1", files["report"], latin := files["report"].with_name("latin")], check=True)
    dump = subprocess.run([tool("dsrdump"), "+Pl", "+Pt", latin], capture_output=True, text=True, check=True)
    assert not dump.stderr
    assert all(
        words in dump.stdout for words in ("TID 1500", "UNVERIFIED", reading["summary"], reading["model_version"])
    )


@pytest.mark.parametrize("side", ["right", None])
def test_the_report_says_what_the_reading_does(side, results):
    items = volume(12, side, PatientName="山田^太郎", SpecificCharacterSet="ISO_IR 192")
    reading, files = results(
        {
            "scan.zip": zipped(
                {str(i): in_syntax(item, uid.DeflatedExplicitVRLittleEndian) for i, item in enumerate(items)}
            )
        }
    )
    assert {str(pydicom.dcmread(path).PatientName) for path in files.values()} == {"山田^太郎"}
    content = hd.sr.srread(files["report"]).content
    groups = {group.tracking_identifier: group for group in content.get_image_measurement_groups()}
    verdict = groups["Verdict"]
    probabilities = [one.value / 100 for one in verdict.get_measurements(codes.DCM.Probability)]
    assert probabilities == pytest.approx(list(reading["probabilities"].values()))
    answers = {"covid": "Present", "non-covid": "Absent", "indeterminate": "Indeterminate"}
    assert verdict.get_qualitative_evaluations()[0].value.meaning == answers[reading["verdict"]]
    assert (verdict.finding_type.meaning == "COVID-19") == (reading["verdict"] == "covid")
    keys = [items[key["index"]].SOPInstanceUID for key in reading["key_slices"]]
    assert [image.referenced_sop_instance_uid for image in verdict.source_images] == keys
    for name, part in reading["involvement"].items():
        assert [one.value for one in groups[f"Involvement, {name}"].get_measurements()] == [
            part[field] for field in ("percent", "opacity_ml", "ground_glass_ml", "consolidation_ml")
        ]


@pytest.mark.parametrize("rejected", [[], [1]])
def test_findings_are_coded_and_follow_an_edit(rejected, reader, tool, tmp_path):
    items = images(step=10, PatientSex="F", PatientPosition="HFS")
    with Spool() as spool:
        [examined] = thresholding(reader).examine("scan", in_spool(named(items), spool), Choices(threshold=0), spool)
        reading = reject(examined.result, rejected)
        _, files = with_results(replace(examined, result=reading))
        assert rejected == [] or files.keys().isdisjoint(with_results(examined)[1])
    paths = {
        path.stem.split("-")[1]: path
        for path in write({name: bytes(file) for name, file in files.items()}, tmp_path).glob("*/*")
    }
    for path in paths.values():
        assert "Error" not in subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True).stderr
        assert ("edited" in pydicom.dcmread(path).SeriesDescription) == bool(rejected)

    content = hd.sr.srread(paths["report"]).content
    groups = {group.tracking_identifier: group for group in content.get_image_measurement_groups()}
    assert [name for name in groups if "Lesion" in name] == [f"Lesion {n}" for n in range(1 + len(rejected), 5)]
    for lesion in reading.lesions:
        group, known = groups[f"Lesion {lesion.number}"], KNOWN[lesion.number - 1]
        values, [site] = {one.name.meaning: one.value for one in group.get_measurements()}, group.finding_sites
        assert (site.laterality.meaning.lower(), site.value.meaning.lower()) == (
            known.side,
            f"{known.zone} zone of lung",
        )
        assert (values["Volume"], values["Mean Attenuation Coefficient"]) == (lesion.ml, lesion.mean_hu)
        assert group.source_images[0].referenced_sop_instance_uid == items[lesion.key_slice].SOPInstanceUID
    for zone in reading.zones:
        assert [m.value for m in groups[f"Zone, {zone.side} {zone.zone}"].get_measurements()] == [
            zone.percent,
            zone.score,
        ]
    assert [one.value.meaning for one in groups["Verdict"].get_qualitative_evaluations()] == [
        "Present",
        "typical",
        "CT-1",
    ]
    texts = [item.value for item in content[0].iterall() if item.keyword == "TextValue"]
    assert set(report(reading).findings.splitlines()) <= set(texts)

    segmentation, both = pydicom.dcmread(paths["segmentation"]), reading.involvement["both"]
    stated = [group.get_measurements()[0].value for group in content.get_volumetric_roi_measurement_groups()]
    drawn = [len(places(segmentation, number)) * SPACING**2 * 10 / 1000 for number in (1, 2, 3)]
    assert stated[1:] == [both.ground_glass_ml, both.consolidation_ml]
    assert drawn == pytest.approx(stated, rel=0.04)


@pytest.mark.parametrize(
    ("removed", "kinds", "note"),
    [
        (["PatientName", "PatientID", "StudyDate", "SliceThickness"], 3, None),
        (["FrameOfReferenceUID"], 2, "No Segmentation"),
        (["ImageOrientationPatient", "ImagePositionPatient"], 2, "No Segmentation"),
        (["PixelSpacing"], 2, "No Segmentation"),
        (["StudyInstanceUID"], 0, "lack valid UIDs"),
    ],
)
def test_an_anonymised_study_gets_what_can_be_made(removed, kinds, note, results):
    reading, files = results(named(dataset(chest(0.4), z, **dict.fromkeys(removed)) for z in range(3)))
    assert (len(files), [note in text for text in reading["notes"]]) == (kinds, [True] if note else [])


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        ("ISO 2022 IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Иван"),
        ("ISO_IR 6", "Plain^Name"),
        ("", "Plain^Name"),
    ],
    ids=["japanese", "korean", "latin", "cyrillic", "ascii", "empty"],
)
def test_every_character_set_gets_all_three_with_the_name_intact(character_set, name, results):
    (procedure := pydicom.Dataset()).update({"CodeValue": "1", "CodingSchemeDesignator": "99X", "CodeMeaning": name})
    fields = {"SpecificCharacterSet": character_set, "PatientName": name, "ProcedureCodeSequence": [procedure]}
    _, files = results(named(volume(4, **fields)))
    made = [pydicom.dcmread(path) for path in files.values()]
    assert [(one.SpecificCharacterSet, one.PatientName) for one in made] == [("ISO_IR 192", name)] * 3
    assert {one.ProcedureCodeSequence[0].CodeMeaning for one in made} == {name}


@pytest.mark.parametrize("saved_as", [list, lambda items: [enhanced(items)]], ids=["slices", "enhanced"])
def test_placeholders_and_rounding_cost_no_result(saved_as, results):
    items = volume(6, PatientSex="U", PatientBirthDate="00000000", StudyDate="2020.04.01", StudyTime="25:61")
    for place, item in enumerate(items):
        item.ImageOrientationPatient = [1, place * 1e-6, 0, 0, 1, 0]
    reading, files = results(named(saved_as(items)))
    made = [pydicom.dcmread(path) for path in files.values()]
    assert [(one.PatientSex, one.PatientBirthDate, one.StudyDate) for one in made] == [("", "", "20200401")] * 3
    assert reading["notes"] == []


def test_the_segmentation_of_pixels_that_are_not_square_lies_on_the_sources_grid(results):
    pixels = np.ascontiguousarray(chest()[::2])
    _, files = results(named(dataset(pixels, z, PixelSpacing=[2.7, 1.35]) for z in range(3)))
    segmentation = pydicom.dcmread(files["segmentation"])
    marked, lungs = segmentation.pixel_array.any(axis=0), pixels < -500
    lungs[:35] = lungs[95:] = lungs[:, :34] = lungs[:, 222:] = False
    assert segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing == [2.7, 1.35]
    assert (marked & lungs).sum() / (marked | lungs).sum() > 0.8


def test_frames_that_end_within_a_byte_are_packed_bit_by_bit(results):
    _, paths = results(named([with_pixels(item, item.pixel_array[:-1, :-3]) for item in posed("supine")]))
    frames = hd.seg.segread(paths["segmentation"]).pixel_array
    assert frames.shape[1:] == (SIDE - 1, SIDE - 3)
    # A frame that began a few bits off would lie to one side of the first.
    lungs = frames[frames.sum(axis=(1, 2)) > 5000]
    middles = [np.flatnonzero(frame.any(axis=0))[[0, -1]].mean() for frame in lungs]
    assert len(middles) > 4
    assert np.ptp(middles) <= 3


def test_no_report_says_absent_for_part_of_a_chest_and_unread_images_are_counted(clear):
    def verdict_and_report(files):
        with Spool() as spool:
            [examined] = clear.examine("scan", in_spool(files, spool), Choices("clear"), spool)
            [report] = [bytes(content) for name, content in with_results(examined)[1].items() if "report" in name]
        return examined.result.verdict, hd.sr.srread(io.BytesIO(report))

    verdict, report = verdict_and_report(named(volume(16)[5:9]))
    assert (verdict, pattern_in(report)) == ("non-covid", "Indeterminate")
    files = named(volume(16))
    verdict, report = verdict_and_report(files | {name: files[name][:9000] for name in ("7.dcm", "8.dcm")})
    assert (verdict, pattern_in(report)) == ("indeterminate", "Indeterminate")
    texts = " ".join(item.value for item in report.iterall() if item.keyword == "TextValue")
    assert all(words in texts for words in ("missing or unreadable: 2.", "part of the lungs may not have been read"))


def test_a_mistake_of_ours_is_not_blamed_on_the_headers(results, monkeypatch, caplog):
    monkeypatch.setattr("groundglass.pacs.results.report", lambda: None)
    reading, _ = results(named(volume(4)))
    assert ["Groundglass failed" in note for note in reading["notes"]] == [True]
    assert "TypeError in the DICOM results" in caplog.text


def test_the_page_downloads_the_chosen_study_alone(client):
    files = named(volume(5), "a{}") | named(
        volume(5, PatientID="2", StudyInstanceUID="4.5", SeriesInstanceUID="4.5.6"), "b{}"
    )
    archive = zipfile.ZipFile(io.BytesIO(client.post("/predict/dicom", data=form(files, series="4.5.6")).data))
    assert [pydicom.dcmread(archive.open(name)).PatientID for name in archive.namelist()] == ["2"] * 3
    answer = client.post("/predict/dicom", data=form({"a.png": picture(lung_window(chest()))}))
    assert answer.status_code == 422
    assert "pictures belong to no DICOM study" in answer.text
