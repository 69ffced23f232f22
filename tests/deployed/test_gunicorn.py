"""Real gunicorn with two workers."""

import json
import os
import random
import runpy
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace

import psutil
import requests
from pydicom import uid
from sqlalchemy import select, update

from groundglass.imaging.window import lung_window
from groundglass.records.tables import Entry
from tests.deployment import Hospital, bearer, gunicorn, session_at, staffed
from tests.encodings import in_syntax
from tests.phantom import chest, named, picture, volume, zipped
from tests.support import BIN, ROOT, form, numbers, post, until

FILES = named(volume(7, "right", PatientName="Secret^Name", PatientID="Secret-1"), "Secret-{}.dcm")


def test_it_serves_logs_and_counts(database_url, read, tmp_path):
    database, log = staffed(database_url), tmp_path / "log"
    preload = ["--preload"] if database_url.startswith("postgresql") else []
    with gunicorn(database_url, log, *preload) as (url, _), ThreadPoolExecutor(6) as pool:
        session = session_at(url, "first")
        session.headers["Connection"] = "close"
        answers = list(pool.map(lambda _: post(url, FILES, session), range(12)))
        assert session.post(f"{url}/history", {"words": "Secret"}).text.count("Secret Name") == 12
        assert session.get(f"{url}/history/Secret?Secret").status_code == 404
        metrics = requests.get(f"{url}/metrics", headers=bearer(database, "chief")).text
    readings = [answer.json()["readings"][0] for answer in answers]
    assert [numbers(reading) for reading in readings] == [numbers(read(FILES)[0])] * 12
    assert f'groundglass_results_total{{model="default",outcome="{readings[0]["verdict"]}"}} 12.0' in metrics
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    logged = {line["request_id"]: line["account"] for line in lines if line.get("route") == "/api/v1/readings"}
    assert logged == {answer.headers["X-Request-ID"]: "first" for answer in answers}
    assert "Secret" not in log.read_text()


def test_the_retention_setting_removes_old_readings(sqlite_url, reader, tmp_path):
    database = staffed(sqlite_url)
    Hospital(sqlite_url, reader).visit("first").post("/predict", data=form(FILES))
    with database.begin() as session:
        assert session.execute(update(Entry).values(created=datetime(2020, 1, 1))).rowcount == 1

    def emptied():
        with database.begin() as session:
            return not session.scalar(select(Entry.id))

    with gunicorn(sqlite_url, tmp_path / "log", GROUNDGLASS_RETENTION_DAYS="30"):
        until(emptied)


def test_a_wrong_database_stops_the_start_with_one_line():
    wrong = os.environ | {"GROUNDGLASS_DATABASE_URL": "mysql://name:Secret@localhost/x"}
    done = subprocess.run([BIN / "gunicorn", "wsgi:app"], cwd=ROOT, env=wrong, capture_output=True, text=True)
    assert done.returncode == 2
    assert "GROUNDGLASS_DATABASE_URL" in json.loads(done.stderr.splitlines()[-1])["message"]
    assert "Secret" not in done.stderr


def test_each_gpu_gets_one_worker_and_a_new_worker_takes_the_free_one(monkeypatch, tmp_path):
    monkeypatch.setattr("groundglass.models.gpus.visible_gpus", lambda: ["2", "5", "7"])
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    config, server = runpy.run_path(str(ROOT / "gunicorn.conf.py")), SimpleNamespace(WORKERS={})
    for pid in (*range(config["workers"]), 1):
        server.WORKERS.pop(pid, None)
        config["pre_fork"](server, worker := SimpleNamespace())
        server.WORKERS[pid] = worker
    assert {pid: worker.gpu for pid, worker in server.WORKERS.items()} == {0: "2", 1: "5", 2: "7"}


def test_nothing_acknowledged_is_lost_to_a_killed_worker_or_a_restarted_database(postgres, reader, tmp_path):
    database_url, items = postgres.new_database(), volume(5, "right")
    database, rng, outcomes = staffed(database_url), random.Random(0), []
    kinds = [
        named(items),
        {"scan.zip": zipped(named(items))},
        {"slice.png": picture(lung_window(chest()))},
        {"slice.dcm": in_syntax(items[2], uid.JPEG2000Lossless)},
        {"cut.dcm": named(items)["2.dcm"][:5000]},
        {"notes.pdf": b"%PDF"},
    ]
    headers = bearer(database, "first")

    def send(files):
        try:
            answer = requests.post(
                f"{url}/api/v1/readings", files=[("files", i) for i in files.items()], headers=headers
            )
            outcomes.append((answer.status_code, answer.json()))
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            outcomes.append((None, None))
        # A client waits a moment after trouble, or the outage would use up all the uploads.
        time.sleep(0 if outcomes[-1][0] in (200, 422) else 0.3)

    def megabytes_at(count):
        until(lambda: len(outcomes) >= count)
        return survivor.memory_info().rss / 1e6

    with gunicorn(database_url, tmp_path / "log") as (url, server), ThreadPoolExecutor(8) as clients:
        victim, survivor = until(lambda: len(found := psutil.Process(server.pid).children()) == 2 and found)
        sending = [clients.submit(send, rng.choice(kinds)) for _ in range(800)]
        megabytes_at(150)
        victim.kill()
        warm = megabytes_at(300)
        postgres.stop()
        try:
            until(lambda: 503 in (status for status, _ in outcomes))
            assert requests.get(f"{url}/healthz").status_code == 503
            assert "Try again in a moment" in requests.get(f"{url}/login").text
        finally:
            postgres.start()
        assert megabytes_at(len(sending)) < warm + 25
        assert [future.result() for future in sending] == [None] * len(sending)
    answered = {r["id"] for status, body in outcomes if status in (200, 422) for r in body["readings"]}
    with database.begin() as session:
        assert answered <= set(session.scalars(select(Entry.id)))
    assert len(answered) > 500
    assert {status for status, _ in outcomes} <= {200, 422, 503, None}
    assert all("database" in body["message"] for status, body in outcomes if status == 503)
    assert {status for status, _ in outcomes[-50:]} == {200, 422}
    assert "Traceback" not in (tmp_path / "log").read_text()
