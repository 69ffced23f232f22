"""A rejected lesion is kept and audited, and DICOM results follow it until they have left."""

import csv

import pytest
from click.testing import CliRunner
from sqlalchemy import select

from groundglass import cli
from groundglass.pacs import sending
from groundglass.records.tables import Event
from tests.pacs.peers import Desk, Ward
from tests.phantom import volume
from tests.support import free_port


@pytest.fixture
def desk(database_url, reader, tmp_path):
    yield (made := Desk(Ward(database_url, reader, tmp_path, free_port()), reader, "default"))
    made.entity.shutdown()


def test_results_follow_an_edit_until_they_are_sent(desk, stopped_orthanc, tmp_path, monkeypatch):
    [entry], client = desk.receive(volume(12, "right")), desk.clinician
    assert '"whole": true' in client.get(f"/history/{entry.id}/planes").text

    def edit(**change):
        return client.post(f"/history/{entry.id}/card", data=change)

    def send():
        sending.send_due(desk.ward.database, desk.settings(pacs_peer=stopped_orthanc.peer))

    assert edit(reject=999).status_code == 400
    assert "data-edited" in edit(reject=1).text
    assert "edited elsewhere" in desk.release(entry, rejected="").text
    assert "data-edited" not in edit(restore=1).text
    assert desk.release(entry, rejected="").status_code == 303
    send()
    assert "before the last edit" not in edit(reject=1).text
    [kept] = client.get(f"/api/v1/readings/{entry.id}").json["readings"]
    assert (kept["rejected_lesions"][0]["number"], kept["verdict"]) == (1, entry.verdict)

    client.post(f"/history/{entry.id}/feedback", data={"diagnosis": "covid", "contribute": "on"})
    monkeypatch.setenv("GROUNDGLASS_DATABASE_URL", desk.ward.url)
    assert CliRunner().invoke(cli.main, ["export-cases", str(tmp_path / "cases")]).exit_code == 0
    [row] = csv.DictReader((tmp_path / "cases/rejected-lesions.csv").read_text().splitlines())
    assert (row["number"], row["side"]) == ("1", "right")

    with stopped_orthanc.running() as orthanc:
        client.post(f"/history/{entry.id}/send-again")
        send()
        [report] = orthanc.reports()
    assert any("rejected lesion 1" in item.value for item in report.iterall() if item.keyword == "TextValue")
    assert "before the last edit" in edit(restore=1).text
    with desk.ward.database.begin() as session:
        actions = session.scalars(select(Event.action).where(Event.action.contains("lesion")).order_by(Event.id)).all()
    assert actions == ["reject-lesion-1", "restore-lesion-1"] * 2
