"""The app under the servers that users start."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import psutil
import pytest
import requests

from tests.phantom import named, volume
from tests.support import BIN, form, numbers, post, serving

FILES = named(volume(7, "right", PatientName="Secret^Name", InstanceNumber=1), "Secret-{}.dcm")


def test_a_bare_flask_run_starts_the_local_mode(read, tmp_path):
    with (
        serving([BIN / "flask", "run", "--port", "{port}"], tmp_path / "log") as (url, _),
        ThreadPoolExecutor(6) as pool,
    ):
        assert "Nothing is kept" in requests.get(url, timeout=60).text
        answers = list(pool.map(lambda _: post(url, FILES).json()["readings"][0], range(6)))
    assert [numbers(answer) for answer in answers] == [numbers(read(FILES)[0])] * 6
    assert "id" not in answers[0]


@pytest.mark.parametrize(
    "request_",
    [
        {"environ_base": {"REMOTE_ADDR": "192.0.2.7"}},
        {"headers": {"Host": "ward.example"}},
        {"headers": {"Host": "localhost.ward.example"}},
        {"headers": {"X-Forwarded-For": "192.0.2.7"}},
        {"headers": {"Origin": "https://ward.example"}},
        {"headers": {"Origin": "http://localhost:9999"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "cross-site"}},
    ],
    ids=str,
)
def test_the_local_mode_serves_only_this_machine(client, request_):
    answer = client.post("/api/v1/readings", data=form(FILES), **request_)
    assert answer.status_code == 403
    assert "deployed mode" in answer.json["message"]


@pytest.mark.parametrize("host", ["localhost:5000", "127.0.0.1:5000", "[::1]:5000"])
def test_the_local_mode_answers_to_each_of_its_names(client, host):
    assert (
        client.post("/predict", data=form(FILES), headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    )


def test_nothing_of_a_patient_outlives_a_request(reader, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with serving(
        [BIN / "gunicorn", "--bind", "127.0.0.1:{port}", "--workers", "1", "app:app"],
        tmp_path / "log",
        TMPDIR=str(scratch),
        PROMETHEUS_MULTIPROC_DIR=str(tmp_path),
    ) as (url, server):
        [worker] = psutil.Process(server.pid).children()

        def spools():
            return [link for link in Path(f"/proc/{worker.pid}/fd").iterdir() if str(scratch) in str(link.resolve())]

        def settles_at(count):
            return any(len(spools()) == count or time.sleep(0.1) for _ in range(100))

        idle = len(spools())
        assert post(url, FILES).status_code == 200
        assert post(url, {"Secret.dcm": FILES["Secret-3.dcm"].replace(b"1.35", b"Secr")[:3000]}).status_code == 422
        request = requests.Request(
            "POST", f"{url}/predict", files=[("files", item) for item in FILES.items()]
        ).prepare()
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as connection:
            connection.sendall(
                f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{head}\r\n".encode() + request.body[:-50_000]
            )
            assert settles_at(idle + 1)
            assert not list(scratch.iterdir())
        assert settles_at(idle)
        assert post(url, FILES).status_code == 200
    assert not list(scratch.iterdir())
    assert "Secr" not in (tmp_path / "log").read_text()
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_stalled_clients_are_dropped_and_a_bare_body_is_refused_unread(reader, tmp_path):
    command = [BIN / "gunicorn", "--bind", "127.0.0.1:{port}", "--workers", "1", "app:app"]
    with serving(command, tmp_path / "log", GROUNDGLASS_MAX_STALL_SECONDS="2") as (url, _), ExitStack() as stack:

        def begin(rest):
            connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30)
            connection.sendall(b"POST /api/v1/readings HTTP/1.1\r\nHost: localhost\r\n" + rest)
            return stack.enter_context(connection)

        head = b"Content-Length: 300000000\r\nContent-Type: %b\r\n\r\n"
        answer = HTTPResponse(begin(head % b"application/x-www-form-urlencoded" + b"PK"))
        answer.begin()
        assert (answer.status, "curl -F files=@scan.zip" in json.load(answer)["message"]) == (400, True)

        upload = head % b"multipart/form-data; boundary=b" + b"--b\r\n"
        stalled = [begin(upload) for _ in range(16)] + [begin(b"Content-Le")]
        began = time.monotonic()
        assert {connection.makefile("rb").read()[:12] for connection in stalled} == {b"HTTP/1.1 400", b""}
        assert requests.get(f"{url}/healthz", timeout=30).status_code == 200
        assert time.monotonic() - began < 20
