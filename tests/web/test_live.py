import json

from groundglass.imaging.dicom.pixels import Pixels
from groundglass.reading.reader import Reader
from tests.phantom import chest, dataset, named, volume
from tests.support import form


def messages(client, files, **fields):
    with client.post("/predict/live", data=form(files, **fields)) as answer:
        return [json.loads(line) for line in answer.text.splitlines()]


def test_progress_comes_first_then_the_results_and_only_then_the_slices(client, monkeypatch):
    monkeypatch.setattr("groundglass.web.live.SLICES_UNASKED", 8)
    lines = messages(client, named(volume(5), "a{}") | named(volume(4, PatientID="2"), "b{}"))
    kinds = [next(kind for kind in ("slice", "results", "scale", "plane", "whole") if kind in line) for line in lines]
    assert kinds == ["slice"] * 9 + ["results", "scale"] + ["plane"] * 5 + ["whole"]
    assert lines[9]["following"] == [0]


def test_a_browser_that_leaves_stops_the_reading(client, monkeypatch):
    decoded, stored = [], Pixels.stored
    monkeypatch.setattr(Pixels, "stored", lambda self, frame: decoded.append(frame) or stored(self, frame))
    pixels = chest()
    with client.post("/predict/live", data=form(named(dataset(pixels, z) for z in range(200)))) as answer:
        assert json.loads(next(answer.response))["slice"] == 4, "the last of the first slab"
    assert len(decoded) < 100


def test_errors_are_messages(client, monkeypatch, caplog):
    assert "Choose from" in messages(client, named(volume(3)), model="nope")[0]["message"]
    assert "No file" in client.post("/predict/live").json["message"]

    def fail(self, source, *_, **__):
        yield from ()
        raise KeyError(source)

    monkeypatch.setattr(Reader, "examine", fail)
    assert "tell the operator" in messages(client, {"Secret": b"x"})[0]["message"]
    assert "KeyError" in caplog.text
    assert "Secret" not in caplog.text
