import logging
import re
from pathlib import Path

import pytest

from groundglass.reading.reader import Reader
from tests.phantom import chest, dataset, encoded, named, volume
from tests.support import form

FILES = named(volume(7, "right"))


def test_a_reading_has_the_documented_fields(client, reader):
    [reading] = client.post("/api/v1/readings", data=form({"scan.dcm": encoded(dataset(chest()))})).json["readings"]
    assert (reading["source"], reading["status"], reading["model"]) == ("scan.dcm", "read", "default")
    assert sum(reading["probabilities"].values()) == pytest.approx(1, abs=1e-3)
    members = len(reader.classifiers["default"].manifest.members)
    assert [set(member) for member in reading["members"]] == [{"name", "weight", "probabilities", "vote"}] * members
    assert reading["slices"][0]["probabilities"] == reading["probabilities"]
    assert reading["patient"] == {"name": "Phantom Synthetic", "id": "PH-1", "study_date": "2020-04-01"}
    assert (reading["skipped"], reading["coverage"]) == ([], "slice")


def test_operating_points_and_a_free_threshold(everywhere):
    [reading] = everywhere(FILES, operating_point="few-false-positives")
    points = {point["name"]: point for point in reading["operating_points"]}
    assert list(points) == ["balanced", "few-false-negatives", "few-false-positives"]
    assert reading["operating_point"] == points["few-false-positives"]
    assert [everywhere(FILES, threshold=threshold)[0]["verdict"] for threshold in (0, 1)] == ["covid", "non-covid"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({}, "No file"),
        ({"files": {"": b""}}, "No file"),
        ({"model": "nope"}, "Choose from: default"),
        ({"threshold": "high"}, "threshold: Input should be a valid number"),
        ({"threshold": "nan"}, "from 0 to 1"),
        ({"operating_point": "nope"}, "balanced"),
        ({"series": "77"}, "no axial series"),
        ({"one_study": "maybe"}, "one_study: Input should be a valid boolean"),
    ],
)
def test_a_wrong_request_says_what_is_wrong(client, data, words):
    fields = {name: value for name, value in data.items() if name != "files"}
    for path in ("/api/v1/readings", "/predict"):
        answer = client.post(path, data=form(data.get("files", FILES if data else {}), **fields))
        assert answer.status_code == 400
        assert words in answer.text
        assert answer.is_json == path.startswith("/api")


def test_the_other_routes(client):
    assert client.get("/healthz").json.items() >= {"status": "ok", "device": "cpu", "models": ["default"]}.items()
    assert [model["name"] for model in client.get("/api/v1/models").json["models"]] == ["default"]
    assert "does not rule out infection" in client.get("/models").text
    assert client.get("/predict").location == "/"
    assert client.get("/api/v1/readings").json["error"] == "Method Not Allowed"


def test_users_text_stays_text(client):
    nasty = "<script>alert(1)</script>"
    items = volume(7, PatientName=nasty, SeriesDescription=nasty)
    page = client.post("/predict", data=form(named(items, "<img src=x>{}.dcm") | {"<img src=x>.dcm": b""}))
    assert "&lt;script&gt;alert(1)" in page.text
    assert "<script>" not in page.text
    assert "<img" not in page.text
    assert page.headers["Cache-Control"] == "no-store"


def test_the_reason_for_a_withheld_verdict_is_beside_it_and_in_the_report_text(client):
    cut = {name: content[:9000] if name in ("3.dcm", "4.dcm") else content for name, content in FILES.items()}
    for files, reasons in (
        (cut, ("part of the lungs may not have been read", "2 images were missing or unreadable")),
        (named(volume(7, PatientAge="006Y")), ("The patient is under 18",)),
    ):
        page = client.post("/predict", data=form(files, threshold=1)).text
        verdict = re.search(r'data-verdict="indeterminate".*?</div>', page, re.DOTALL)[0]
        report = re.search(r"<textarea.*?</textarea>", page, re.DOTALL)[0]
        assert all(reason in verdict and reason in report for reason in reasons)


def test_a_refused_study_is_shown_with_its_patient(client):
    files = FILES | named([dataset(chest(), Modality="MR", PatientName="Other^One", PatientID="2")], "mr{}")
    page = client.post("/predict", data=form(files)).text
    assert ("<td>Other One <" in page, "<strong>Other One</strong>" in page) == (True, True)


def test_a_full_disk_is_the_servers_fault(client, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("r+b", buffering=0))  # noqa: SIM115
    answer = client.post("/api/v1/readings", data=form({"a.dcm": FILES["3.dcm"]}))
    assert (answer.status_code, "No space left on device" in answer.json["message"]) == (503, True)


def test_a_failure_is_logged_without_its_text(client, monkeypatch, caplog):
    def fail(self, source, *_, **__):
        raise KeyError(source)

    monkeypatch.setattr(Reader, "examine", fail)
    with caplog.at_level(logging.DEBUG):
        answer = client.post("/api/v1/readings", data=form({"Secret.dcm": b"x"}))
    assert (answer.status_code, answer.is_json) == (500, True)
    assert "KeyError" in caplog.text
    assert "Secret" not in caplog.text + answer.text
