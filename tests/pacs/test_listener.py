import io
import shutil
import subprocess
import time

import psutil
import pydicom
import pytest
from click.testing import CliRunner
from pydicom import uid
from pynetdicom import AE
from pynetdicom.sop_class import CTImageStorage

from groundglass import cli
from groundglass.pacs.listener import MOST_BEGINNINGS
from groundglass.pacs.receiving import SYNTAXES
from groundglass.pacs.spool import PacsSpool
from tests import encodings
from tests.pacs.peers import Ward, send
from tests.phantom import chest, dataset, named, volume
from tests.support import contents, until

THREE = ["OT", "SEG", "SR"]


@pytest.mark.parametrize("way_back", ["peer", "dicomweb"])
def test_orthanc_sends_a_study_and_gets_the_results_once_they_are_released(way_back, orthanc, ward, dicom, read):
    study = orthanc.store(files := contents(dicom / "chest/covid-whole"))
    with ward.listener(peer=getattr(orthanc, way_back), quiet_seconds=3):
        orthanc.forward(study)
        [entry] = ward.settled(1)
        assert (entry.asked_by, entry.delivery) == ("(PACS ORTHANC)", "waiting")
        assert entry.probability == read(files)[0]["probabilities"]["covid"]
        time.sleep(1.5)
        assert orthanc.results(study) == []
        clinician = ward.hospital.visit("second")
        assert "Release to the PACS" in clinician.get(f"/history/{entry.id}").text
        assert clinician.get(f"/history/{entry.id}/dicom").data.startswith(b"PK")
        assert clinician.post(f"/history/{entry.id}/delete").status_code == 404
        clinician.post(f"/history/{entry.id}/release")
        ward.delivered()
        assert orthanc.results(study) == THREE
        if way_back == "peer":
            # As a PACS does that forwards every study which has changed.
            orthanc.forward(study)
            assert ward.settled(1)[0].delivery == "sent"
    assert (orthanc.results(), len(orthanc.ask("GET", "studies"))) == (THREE, 1)


def test_dcmtk_sends_and_only_named_callers_get_in(orthanc, ward, dicom, tool, read):
    def run(program, caller, *arguments):
        command = [tool(program), "-aet", caller, "127.0.0.1", str(ward.port), *arguments]
        return subprocess.run(command, capture_output=True, env={"TCP_NODELAY": "1"}).returncode

    with ward.listener(peer=orthanc.peer, send_at_once=True, quiet_seconds=3) as process:
        assert {c.laddr.ip for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }
        assert (run("echoscu", "SCANNER"), run("echoscu", "STRANGER")) == (0, 1)
        assert run("storescu", "STRANGER", "-xs", "+sd", dicom / "chest/covid-part") != 0
        assert run("storescu", "SCANNER", "-xs", "+sd", dicom / "chest/covid-whole") == 0
        [entry] = ward.delivered()
    assert (len(ward.entries()), orthanc.results()) == (1, THREE)
    assert entry.probability == read(contents(dicom / "chest/covid-whole"))[0]["probabilities"]["covid"]
    assert "Turned away 'STRANGER'" in ward.log.read_text()


def test_every_syntax_is_taken_and_routing_and_refusals_are_recorded(ward):
    def study(number, pixels=None, **attributes):
        fields = {"StudyInstanceUID": f"1.2.3.{number}", "PatientID": str(number), "StudyDescription": "CT Thorax"}
        return dataset(chest(0.4, "right") if pixels is None else pixels, **fields | attributes)

    coded = [pydicom.dcmread(io.BytesIO(encodings.in_syntax(study(i), s))) for i, s in enumerate(encodings.SYNTAXES)]
    others = [
        study(101, PatientAge="017Y"),
        study(102, StudyDescription="CT Head"),
        study(103, chest(0)),
        study(104, StudyDescription="Trauma", SeriesDescription="lung 1 mm", PatientAge="018Y"),
    ]
    with ward.listener(read_callers="SCANNER", read_description="thorax|lung", quiet_seconds=0.5):
        offer = AE("SCANNER")
        for syntax in (*SYNTAXES, uid.MPEG2MPML):
            offer.add_requested_context(CTImageStorage, syntax)
        association = offer.associate("127.0.0.1", ward.port)
        assert [context.transfer_syntax[0] for context in association.accepted_contexts] == list(SYNTAXES)
        association.release()
        assert set(send(ward, coded + others) + send(ward, [study(105)], "ORTHANC")) == {0}
        assert send(ward, [study(106, StudyInstanceUID=None)]) == [0xC000]
        entries = {entry.patient_id: entry for entry in ward.settled(len(coded) + 5)}
    assert len({entries[str(number)].probability for number in (*range(len(coded)), 104)} - {None}) == 1
    assert all(entries[str(number)].delivery == "waiting" for number in range(len(coded)))
    for number, cause in {"101": "under 18", "102": "description", "103": "No lung", "105": "this caller"}.items():
        assert (entries[number].verdict, cause in entries[number].finding) == ("refused", True)


def test_a_killed_listener_finishes_what_it_had_accepted_and_sends_it_once(orthanc, ward, read, tmp_path):
    items, settings = volume(60, "right"), {"peer": orthanc.peer, "send_at_once": True}
    with ward.listener(quiet_seconds=600, **settings) as process:
        assert set(send(ward, items[:40])) == {0}
        process.kill()
    with ward.listener(**settings) as process:
        assert set(send(ward, items[39:])) == {0}
        until(lambda: "begun" in ward.spooled())
        process.kill()
    assert ward.entries() == []
    shutil.copytree(ward.spool / "reading", tmp_path / "again")
    with ward.listener(**settings):
        [entry] = ward.delivered()
        assert entry.probability == read(named(items))[0]["probabilities"]["covid"]
        assert len(ward.hospital.visit("first").get(f"/api/v1/readings/{entry.id}").json["readings"][0]["slices"]) == 60
    # As if killed after the history had it, but before the spool was emptied.
    shutil.copytree(tmp_path / "again", ward.spool / "reading", dirs_exist_ok=True)
    with ward.listener(**settings):
        assert ward.settled(1)[0].delivery == "sent"
    assert orthanc.results() == THREE


def test_results_wait_while_the_peer_is_down_even_over_a_kill(stopped_orthanc, ward):
    settings = {"peer": stopped_orthanc.peer, "send_at_once": True}
    with ward.listener(**settings) as process:
        send(ward, volume(7, "right"))
        [entry] = until(lambda: [entry for entry in ward.entries() if entry.trouble])
        process.kill()
    assert "cannot be reached" in ward.hospital.visit("first").get(f"/history/{entry.id}").text
    assert not ward.spooled()
    with ward.listener(**settings), stopped_orthanc.running():
        ward.delivered()
        assert stopped_orthanc.results() == THREE


def test_studies_wait_in_the_spool_while_the_database_is_down(postgres, reader, tmp_path, stopped_orthanc):
    ward = Ward(postgres.new_database(), reader, tmp_path, stopped_orthanc.listener)
    with ward.listener():
        postgres.stop()
        try:
            assert set(send(ward, volume(5, "right", PatientName="A\0B"))) == {0}
            until(lambda: "wait in the spool" in ward.log.read_text())
        finally:
            postgres.start()
        assert ward.settled(1)[0].delivery == "waiting"


def test_a_study_that_keeps_killing_the_listener_is_given_up_and_a_full_disk_is_not_acknowledged(ward):
    spool = PacsSpool(ward.spool)
    spool.accept(spool.write(named(volume(3)[1:2]).values()), "SCANNER", "../study", "../instance")
    [batch] = spool.quiet(0)
    assert [batch.begin() for _ in range(MOST_BEGINNINGS)][-1] == MOST_BEGINNINGS
    del spool
    with ward.listener():
        [entry] = ward.settled(1)
        (ward.spool / "arriving").rmdir()
        assert send(ward, volume(3)[:1]) == [0xA700]
    assert (entry.patient_id, entry.finding.startswith("The reading failed")) == ("PH-1", True)
    assert "spool cannot be written" in ward.log.read_text()
    ward.log.unlink()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "GROUNDGLASS_PACS_CALLERS="),
        ({"GROUNDGLASS_PACS_CALLERS": "A TITLE THAT IS TOO LONG"}, "GROUNDGLASS_PACS_CALLERS:"),
        ({"GROUNDGLASS_PACS_PEER": "dicom://pacs.example"}, "dicom://AE_TITLE@HOST:PORT"),
        ({"GROUNDGLASS_PACS_READ_DESCRIPTION": "*chest*"}, "regular expression"),
    ],
)
def test_a_wrong_setting_stops_it(settings, words):
    done = CliRunner().invoke(cli.main, ["listen"], env=settings)
    assert done.exit_code == 2
    assert words in done.stderr
