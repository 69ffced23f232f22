import csv
import io
import re
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image
from sqlalchemy import update

from groundglass import cli
from groundglass.imaging.window import lung_window
from groundglass.models.store import sha256
from groundglass.records import history
from groundglass.records.accuracy import site_accuracy
from groundglass.records.audit import OPERATOR
from groundglass.records.tables import Entry, now
from tests.deployment import ROLES, Hospital, only_sqlite, staffed
from tests.phantom import chest, dataset, named, picture, volume
from tests.support import ROOT, form

ILL = {
    "PatientName": "Müller^Zoë",
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientID": "ID_77",
    "AccessionNumber": "A-9",
}


def upload(client, side="right", height=0.4, **attributes):
    files = named([dataset(chest(height, side), **attributes)], "Private-{}.dcm")
    return client.post("/api/v1/readings", data=form(files)).json["readings"][0]


def table(answer):
    return list(csv.DictReader(io.StringIO(answer.data.decode("utf-8-sig"))))


def test_a_reading_comes_back_as_it_was_answered(hospital):
    client = hospital.visit("first")
    [reading] = client.post("/api/v1/readings", data=form(named(volume(7, "right", **ILL)))).json["readings"]
    assert client.get(f"/api/v1/readings/{reading['id']}").json["readings"] == [reading]
    page = client.get(f"/history/{reading['id']}").text
    assert sha256(ROOT / "model_store/default/model.h5") in page
    assert reading["key_slices"][0]["image"] in page
    for route in ("/predict", "/predict/live"):
        assert "/history/" in client.post(route, data=form({"notes.pdf": b"%PDF"})).text
    listed = client.get("/api/v1/readings").json["readings"]
    assert [(item["asked_by"], item["verdict"]) for item in listed] == [("first", "refused")] * 2 + [
        ("first", reading["verdict"])
    ]


def test_the_chosen_operating_point_is_kept(sqlite_url, clear):
    staffed(sqlite_url)
    client = Hospital(sqlite_url, clear).visit("first")
    [reading] = client.post("/api/v1/readings", data=form(named(volume(3)), model="clear", threshold=0.9)).json[
        "readings"
    ]
    for point, verdict in (("few-false-negatives", "covid"), ("threshold", "non-covid")):
        assert client.post(f"/history/{reading['id']}/point", data={"operating_point": point}).status_code == 204
        [row] = table(client.post("/history/csv"))
        [kept] = client.get(f"/api/v1/readings/{reading['id']}").json["readings"]
        assert (row["operating_point"], row["verdict"], kept["verdict"]) == (point, verdict, verdict)
    assert kept == reading


def test_search_and_export(hospital):
    client = hospital.visit("first")
    upload(client, **ILL)
    upload(client, PatientName="=cmd()^<script>a\0b", PatientID="ID177")

    def found(words, **more):
        return [row["patient_id"] for row in table(client.post("/history/csv", data={"words": words, **more}))]

    assert found("") == ["ID177", "ID_77"]
    assert [found(words) for words in ("muller, ZOE", "Müller^Zoë", "id_77", "a-9 2020-04")] == [["ID_77"]] * 4
    assert found("%") == found("' OR 1=1 --") == found("x\0y") == found("", verdict="refused") == []
    assert table(client.post("/history/csv"))[0]["patient_name"].startswith("'=")
    assert "<script>a" not in client.get("/history").text


def test_search_finds_what_a_clinician_means(hospital):
    client, utf8 = hospital.visit("first"), {"SpecificCharacterSet": "ISO_IR 192"}
    for number, name, day in (
        ("12", "Sørensen^First", "20260105"),
        ("P120", "O\u2019Brien", "20261230"),
        ("3", "Иванов", ""),
    ):
        upload(client, PatientID=number, PatientName=name, StudyDate=day, **utf8)
    for expected, searches in {
        "12": ("sorensen", "SØRENSEN", "12", "first", "5.1.2026", "2026-01"),
        "P120": ("o'brien", "obrien", "O\u02bcBrien", "20261230", "30.12.2026", "12/30/2026", "2026-12-30", "p120"),
        "3": ("иванов",),
    }.items():
        for words in searches:
            assert [row["patient_id"] for row in table(client.post("/history/csv", data={"words": words}))] == [
                expected
            ]
    assert [len(table(client.post("/history/csv", data={"clinician": name}))) for name in ("first", "chief")] == [3, 0]
    url = client.post("/history", data={"words": "Иванов"}).location
    assert ("Иванов" in (page := client.get(url).text), "Brien" in page) == (True, False)
    assert "no longer kept" in hospital.visit("chief").get(url).text


@only_sqlite
def test_the_audit_trail_pages_both_ways(hospital, monkeypatch):
    monkeypatch.setattr("groundglass.web.deployed.oversight.PAGE", 2)
    admin = hospital.visit("chief")
    for _ in range(4):
        admin.get("/history")

    def follow(page, name):
        return admin.get(re.search(rf'href="([^"]*)">{name}', page)[1]).text

    pages = [admin.get("/audit").text]
    while "Older" in pages[-1]:
        pages.append(follow(pages[-1], "Older"))
    rows = [re.findall(r"<td>.*</td>", page) for page in (*pages, follow(pages[2], "Newer"))]
    assert (len(pages), "Newer" in pages[0], rows[3]) == (3, False, rows[1])


def test_a_study_counts_once_and_conflicting_diagnoses_are_shown(hospital, tmp_path):
    first, second, chief = map(hospital.visit, ROLES)

    def confirm(client, key, diagnosis, **more):
        assert client.post(f"/history/{key}/feedback", data={"diagnosis": diagnosis, **more}).status_code == 303
        site = site_accuracy(hospital.database, OPERATOR)
        return sum(row.right.of for row in site.rows), len(site.conflicts)

    for name in ("a.png", "again.png"):
        [reading] = first.post("/api/v1/readings", data=form({name: picture(lung_window(chest()))})).json["readings"]
        assert confirm(first, reading["id"], "covid") == (1, 0)
    own, theirs = upload(first)["id"], upload(second, height=0.6, SeriesInstanceUID="1.2.3.2")["id"]
    assert [confirm(first, own, "covid", contribute="on"), confirm(second, theirs, "covid")] == [(2, 0)] * 2
    assert confirm(second, theirs, "non-covid") == (1, 1)
    assert "second confirmed: Not COVID-19" in first.get(f"/history/{own}").text
    assert f"/history/{own}" in (page := first.get("/accuracy").text)
    assert theirs not in page
    assert "No case" in CliRunner().invoke(cli.main, ["export-cases", str(tmp_path / "cases")]).stderr
    assert [confirm(second, theirs, ""), confirm(chief, own, "non-covid", contribute="on")] == [(2, 0), (1, 1)]
    assert [row["diagnosis"] for row in table(first.post("/history/csv", data={"feedback": "contributed"}))] == [
        "conflict"
    ]
    assert confirm(chief, own, "", contribute="on") == (2, 0)
    assert not table(first.post("/history/csv", data={"feedback": "contributed"}))


def test_deletion_and_retention_erase_and_are_audited(hospital, database_url):
    client, admin = hospital.visit("first"), hospital.visit("chief")
    deleted, old, young = (upload(client, PatientName=name)["id"] for name in ("Erased", "Expired", "Young"))
    client.get(f"/history/{deleted}")
    client.post(f"/history/{deleted}/exported/print")
    client.post(f"/history/{deleted}/delete")
    with hospital.database.begin() as session:
        for key, days in ((old, 31), (young, 29)):
            session.execute(update(Entry).where(Entry.id == key).values(created=now() - timedelta(days=days)))
    history.remove_older(hospital.database, 30)
    assert [client.get(f"/history/{key}").status_code for key in (deleted, old, young)] == [404, 404, 200]
    if database_url.startswith("sqlite"):
        content = Path(hospital.database.engine.url.database).read_bytes()
        assert [name in content for name in (b"Erased", b"Expired", b"Young")] == [False, False, True]

    trail = admin.get("/audit/csv")
    events = [(row["actor"], row["action"], row["subject"]) for row in table(trail)][::-1]
    assert [action for _, action, subject in events if subject == deleted] == [
        "reading",
        "view",
        "export-print",
        "delete",
    ]
    assert {("first", "login", "first"), ("(retention)", "delete", old), ("chief", "export-audit", "")} <= set(events)
    assert not any(word in trail.text for word in ("Erased", "Young", "Private", "PH-1"))
    assert admin.post("/audit", data={"about": deleted}, follow_redirects=True).text.count(f"<td>{deleted}") == 4
    assert f'href="/history/{young}"' in admin.get("/audit").text
    assert client.post(f"/history/{deleted}/delete").status_code == 303


def test_feedback_makes_the_sites_accuracy(hospital):
    client = hospital.visit("first")
    cases = [
        ("covid", "covid", 0.9),
        ("covid", "indeterminate", 0.5),
        ("covid", "non-covid", 0.2),
        ("non-covid", "non-covid", 0.3),
    ]
    for patient, (diagnosis, verdict, probability) in [*enumerate(cases), (0, cases[0])]:
        key = upload(client, PatientID=str(patient))["id"]
        with hospital.database.begin() as session:
            session.execute(update(Entry).where(Entry.id == key).values(verdict=verdict, probability=probability))
        assert client.post(f"/history/{key}/feedback", data={"diagnosis": diagnosis}).status_code == 303
    upload(client, PatientID="unconfirmed")
    [row] = site_accuracy(hospital.database, OPERATOR).rows
    shares = (row.right, row.sensitivity, row.specificity, row.indeterminate)
    assert [(share.hits, share.of) for share in shares] == [(2, 4), (1, 3), (1, 1), (1, 4)]
    assert row.auc == pytest.approx(2 / 3)
    assert "33% (6–79)" in hospital.visit("second").get("/accuracy").text
    for wrong in ({"diagnosis": "flu"}, {"contribute": "on"}):
        assert client.post(f"/history/{key}/feedback", data=wrong).status_code == 400


def test_only_contributed_cases_are_exported_and_they_name_nobody(hospital, tmp_path):
    client = hospital.visit("first")
    given = [upload(client, height=height, **ILL)["id"] for height in (0.4, 0.5, 0.6)]
    for key in given:
        client.post(f"/history/{key}/feedback", data={"diagnosis": "covid", "contribute": "on"})
    client.post(f"/history/{given[2]}/feedback", data={"diagnosis": "covid"})
    assert CliRunner().invoke(cli.main, ["export-cases", str(tmp_path / "cases")]).exit_code == 0
    rows = list(csv.DictReader((tmp_path / "cases/index.csv").read_text().splitlines()))
    assert len(rows) == 2
    assert len({(row["patient"], row["split"], row["label"]) for row in rows}) == 1
    with Image.open(tmp_path / "cases" / rows[0]["file"]) as crop:
        assert (crop.mode, crop.info) == ("L", {})
        assert crop.width < 230
        assert crop.height < 170
    assert not any(
        word.encode() in path.read_bytes() for path in (tmp_path / "cases").iterdir() for word in ("ID_77", *given)
    )
    assert "not empty" in CliRunner().invoke(cli.main, ["export-cases", str(tmp_path / "cases")]).stderr
