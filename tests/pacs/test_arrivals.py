"""A study that comes in parts, again, corrected, or by two ways has one standing entry, released at most once."""

import copy
import io
import zipfile

import highdicom as hd
import pydicom
import pytest
from pynetdicom import AE
from pynetdicom.sop_class import CTImageStorage

from groundglass.pacs import sending
from tests.deployment import Hospital, only_sqlite
from tests.pacs.peers import pattern_in
from tests.phantom import chest, dataset, named, volume

WHOLE = volume(16)


def changed(items, **attributes):
    """The same images, under the same SOP Instance UIDs."""
    items = copy.deepcopy(items)
    for item in items:
        item.update(attributes)
    return items


def coronal():
    return [dataset(chest(), SeriesInstanceUID="1.2.3.2", ImageOrientationPatient=[1, 0, 0, 0, 0, -1])]


def report_of(desk, entry):
    archive = zipfile.ZipFile(io.BytesIO(desk.clinician.get(f"/history/{entry.id}/dicom").data))
    assert len(archive.namelist()) == 3
    return hd.sr.srread(archive.open(next(name for name in archive.namelist() if "report" in name)))


def test_a_paused_sender_gets_one_entry_and_no_part_is_cleared(desk):
    parts = []
    for part in (WHOLE[:5], WHOLE[5:11]):
        parts += desk.receive(part)
        assert (parts[-1].verdict, pattern_in(report_of(desk, parts[-1]))) == ("indeterminate", "Indeterminate")
        assert "Only part of the chest arrived" in desk.page(parts[-1])
    [whole] = desk.receive(WHOLE[11:])
    assert (whole.verdict, pattern_in(report_of(desk, whole)), whole.corrects) == ("non-covid", "Absent", False)
    for part in parts:
        assert (desk.release(part).status_code, "is superseded" in desk.page(part)) == (400, True)
        assert desk.clinician.get(f"/api/v1/readings/{part.id}").json["superseded_by"] == whole.id
    for again in (coronal(), WHOLE[:3], WHOLE):
        assert [(entry.id, entry.late_images) for entry in desk.receive(again)] == [(whole.id, 0)]
    assert [item["id"] for item in desk.clinician.get("/api/v1/readings").json["readings"]] == [whole.id]
    desk.ward.hospital.visit("chief").post(f"/history/{whole.id}/delete")
    assert [desk.clinician.get(f"/history/{entry.id}").status_code for entry in (*parts, whole)] == [404] * 3


@only_sqlite
def test_after_the_grace_period_the_images_are_gone_and_late_ones_still_join(desk):
    [first] = desk.receive(WHOLE[:10])
    assert len(list(desk.ward.spool.glob("kept/*/*"))) == 10
    desk.listener.spool.tidy(grace_seconds=0)
    assert not list(desk.ward.spool.glob("*/*"))
    for late, count in ((WHOLE[10:], 6), (coronal(), 7)):
        [entry] = desk.receive(late)
        assert (entry.id, entry.verdict, entry.late_images) == (first.id, "indeterminate", count)
    assert "send the whole study again" in desk.page(entry)
    [entry] = desk.receive(WHOLE)
    assert (entry.verdict, entry.late_images) == ("non-covid", 0)


@only_sqlite
def test_a_refused_study_has_one_row_until_it_can_be_read(desk):
    [refused] = desk.receive(coronal())
    assert (refused.verdict, [entry.id for entry in desk.receive(coronal())]) == ("refused", [refused.id])
    assert [entry.verdict for entry in desk.receive(WHOLE)] == ["non-covid"]
    child = volume(3, PatientID="child", PatientAge="006Y", StudyInstanceUID="1.2.4")
    assert [len(desk.receive(child)) for _ in range(2)] == [2, 2]
    placeholder = volume(16, PatientID="adult", PatientAge="000Y", StudyInstanceUID="1.2.5")
    assert desk.receive(placeholder)[-1].verdict == "non-covid"


@only_sqlite
@pytest.mark.parametrize(
    "correction",
    [{"PatientID": "PH-2", "PatientName": "Right^One"}, {"AccessionNumber": "A-2"}, {"StudyInstanceUID": "1.2.4"}],
    ids=lambda correction: next(iter(correction)),
)
def test_a_correction_takes_the_wrong_entrys_place(correction, desk):
    [wrong] = desk.receive(WHOLE + volume(5, SeriesInstanceUID="1.2.3.2"))
    [right] = desk.receive(changed(WHOLE, **correction))
    report = report_of(desk, right)
    assert {keyword: report.get(keyword) for keyword in correction} == correction
    assert [desk.release(entry).status_code for entry in (wrong, right)] == [400, 303]


@only_sqlite
def test_a_correction_that_is_not_read_still_withdraws_the_wrong_entry(desk):
    [wrong] = desk.receive(WHOLE)
    [right] = desk.receive(changed(WHOLE, PatientID="child", PatientAge="006Y"))
    assert (right.verdict, desk.release(wrong).status_code) == ("refused", 400)


@only_sqlite
def test_the_clinician_is_told_when_superseded_results_were_released(desk, orthanc):
    [sent] = desk.receive(WHOLE[:8])
    desk.release(sent)
    sending.send_due(desk.ward.database, desk.settings(pacs_peer=orthanc.peer))
    [held_up] = desk.receive(WHOLE[8:11])
    desk.release(held_up)
    [whole] = desk.receive(WHOLE[11:])
    sending.send_due(desk.ward.database, desk.settings(pacs_peer=orthanc.peer))
    assert (orthanc.results(), whole.delivery) == (["OT", "SEG", "SR"], "waiting")
    assert "Supersedes results that were released" in desk.clinician.get("/history").text
    assert all(words in desk.page(whole) for words in ("Have them removed there", sent.id, held_up.id))


def test_the_verdict_on_the_screen_is_released_and_kept(desk, orthanc):
    [entry] = desk.receive(WHOLE)
    assert desk.release(entry, operating_point="nope").status_code == 400
    assert desk.release(entry, operating_point="few-false-negatives").status_code == 303
    sending.send_due(desk.ward.database, desk.settings(pacs_peer=orthanc.peer))
    assert (orthanc.results(), [pattern_in(report) for report in orthanc.reports()]) == (
        ["OT", "SEG", "SR"],
        ["Present"],
    )
    [kept] = desk.clinician.get(f"/api/v1/readings/{entry.id}").json["readings"]
    assert (entry.verdict, desk.ward.entries()[0].verdict, kept["verdict"]) == ("non-covid", "covid", "covid")
    assert desk.clinician.post(f"/history/{entry.id}/point", data={"operating_point": "balanced"}).status_code == 400


@only_sqlite
@pytest.mark.parametrize("ways", ["listener find release", "find listener release", "listener release find"])
def test_a_study_read_by_the_listener_and_through_find_is_released_once(ways, desk, orthanc, clear):
    orthanc.store(named(WHOLE))
    finder = Hospital(desk.ward.url, clear, dicomweb_url=orthanc.dicomweb, pacs_peer=orthanc.peer).visit("first")
    keys = set()
    for way in (*ways.split(), "release"):
        if way == "listener":
            keys.add(desk.receive(WHOLE)[0].id)
        elif way == "find":
            answer = finder.post("/api/v1/readings", data={"pacs_study": "1.2.3", "model": "clear"})
            keys.add(answer.json["readings"][0]["id"])
        else:
            for key in keys:
                finder.post(f"/history/{key}/release")
            sending.send_due(desk.ward.database, desk.settings(pacs_peer=orthanc.peer))
    assert orthanc.results() == ["OT", "SEG", "SR"]
    assert all(desk.clinician.get(f"/history/{key}").status_code == 200 for key in keys)
    assert len(desk.ward.entries()) == 1


@only_sqlite
@pytest.mark.parametrize("kind", ["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.8"], ids=["private", "retired"])
def test_an_unlisted_storage_class_does_not_end_the_association(kind, desk):
    entity = AE("SCANNER")
    for offered in (CTImageStorage, kind, "1.2.840.10008.5.1.4.1.2.2.1"):
        entity.add_requested_context(offered, pydicom.uid.ExplicitVRLittleEndian)
    association = entity.associate("127.0.0.1", desk.ward.port)
    assert [context.abstract_syntax.keyword for context in association.rejected_contexts] == [
        "StudyRootQueryRetrieveInformationModelFind"
    ]
    items = [*WHOLE[:8], dataset(chest(), SOPClassUID=kind), *WHOLE[8:]]
    assert {association.send_c_store(item).Status for item in items} == {0}
    association.release()
    assert [entry.verdict for entry in desk.receive([])] == ["non-covid"]


@only_sqlite
def test_a_fault_of_the_machine_makes_a_study_wait_and_the_health_check_says_why(desk, monkeypatch, caplog):
    def health():
        return desk.clinician.get("/healthz").json["faults"]

    monkeypatch.setattr("groundglass.pacs.listener.SHORTEST_WAIT_SECONDS", 0)
    deflated = changed(WHOLE)
    for item in deflated:
        item.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    desk.send(deflated)
    with monkeypatch.context() as full:
        # Deflated files are inflated into a temporary file, and this device is always full.
        full.setattr("tempfile.TemporaryFile", lambda *_, **__: open("/dev/full", "r+b", buffering=0))  # noqa: PTH123, SIM115
        assert [desk.receive([]) for _ in range(8)] == [[]] * 8
    assert health() == ["The listener's machine reports: No space left on device. Studies wait in the spool."]
    assert "No space left on device" in caplog.text
    assert ([entry.verdict for entry in desk.receive([])], health()) == (["non-covid"], [])
