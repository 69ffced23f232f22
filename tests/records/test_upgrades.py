"""What the released version stored still opens."""

import json
import shutil
import zlib

import pytest
from alembic import command, config
from sqlalchemy import MetaData, create_engine, insert, select, text

from groundglass.errors import ChoiceError, SetupError
from groundglass.records import accounts, deliveries, history, stored
from groundglass.records.audit import OPERATOR
from groundglass.records.database import Database
from groundglass.records.tables import Diagnosis, Entry
from tests.deployment import PASSWORD, Hospital, bearer


@pytest.fixture
def released(data, database_url, tmp_path):
    """The released database's rows, at its revision, in either kind of database."""
    shutil.copyfile(data / "released/records-1.sqlite3", copy := tmp_path / "records.sqlite3")
    if database_url.startswith("postgresql"):
        source, tables = create_engine(f"sqlite:///{copy}"), MetaData()
        tables.reflect(source, only=lambda name, _: name != "alembic_version")
        with source.begin() as old, create_engine(database_url).begin() as new:
            options = config.Config(attributes={"connection": new})
            options.set_main_option("script_location", "groundglass.records:migrations")
            command.upgrade(options, "1")
            for table in tables.sorted_tables:
                for row in old.execute(select(table)).mappings():
                    new.execute(insert(table), dict(row))
            for table in ("accounts", "audit", "credentials"):
                new.execute(text(f"SELECT setval('{table}_id_seq', 1000)"))
    return database_url


def test_the_released_database_answers_as_it_did(released, data, reader):
    hospital, answered = Hospital(released, reader), json.loads((data / "released/answers-1.json").read_text())
    answers = {answer["readings"][0]["id"]: answer for answer in answered}
    accounts.add(hospital.database, "chief", PASSWORD, "admin")
    client, headers = hospital.app.test_client(), bearer(hospital.database, "clinician")
    assert {item["id"] for item in client.get("/api/v1/readings", headers=headers).json["readings"]} == answers.keys()
    for key, answer in answers.items():
        [then], [now] = answer["readings"], client.get(f"/api/v1/readings/{key}", headers=headers).json["readings"]
        assert holds(now, then)
        page = hospital.visit("chief").get(f"/history/{key}")
        assert then.get("summary", then.get("message")) in page.text
    with hospital.database.begin() as session:
        assert sorted(map(bool, session.scalars(select(Entry.diagnosis)))) == [False, True]
        assert session.scalars(select(Diagnosis.clinician)).all() == ["clinician"]
        patient = session.scalar(select(Entry.patient_id).where(Entry.diagnosis.is_not(None)))
    assert len(history.worklist(hospital.database, OPERATOR, history.Search(patient), 0, 9, "search")) == 1


def holds(now, then):
    """Every field that there was, with its value. There may be new ones."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_results_that_were_waiting_survive_and_a_negative_for_part_of_a_chest_is_held(released):
    with create_engine(released).begin() as old:
        key, blob = old.execute(text("SELECT id, result FROM history WHERE verdict != 'refused'")).one()
        negative = json.loads(zlib.decompress(blob).replace(b'"verdict": "covid"', b'"verdict": "non-covid"'))
        assert negative["coverage"] == "partial"
        change = text("UPDATE history SET delivery = 'waiting', result = :result WHERE id = :key")
        old.execute(change, {"key": key, "result": zlib.compress(json.dumps(negative).encode())})
        file = text("INSERT INTO dicom_results VALUES (:key, '1.2.3/a-report.dcm', :content, false)")
        old.execute(file, {"key": key, "content": zlib.compress(b"the report")})
    database = Database(released)
    files = deliveries.download(database, OPERATOR, key)
    assert {name: bytes(file) for name, file in files.items()} == {"1.2.3/a-report.dcm": b"the report"}
    assert history.open_entry(database, OPERATOR, key)[0].study_uid == "1.2.3"
    with pytest.raises(ChoiceError, match="made at it alone"):
        deliveries.release(database, OPERATOR, key, "few-false-negatives")
    with pytest.raises(ChoiceError, match="Only part of the chest"):
        deliveries.release(database, OPERATOR, key)


def test_a_reading_stored_by_a_newer_version_says_so():
    with pytest.raises(SetupError, match="newer Groundglass"):
        stored.unpack(b"", stored.VERSION + 1)
