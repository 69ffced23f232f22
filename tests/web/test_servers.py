"""The app under the servers that users start."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import requests

from tests.phantom import named, volume
from tests.support import BIN, numbers, post, serving

FILES = named(volume(7, "right", PatientName="Secret^Name", InstanceNumber=1), "Secret-{}.dcm")
GUNICORN = [BIN / "gunicorn", "--bind", "127.0.0.1:{port}", "--access-logfile", "-", "--log-level", "debug", "wsgi:app"]


@pytest.mark.parametrize(
    "command",
    [
        [BIN / "flask", "run", "--port", "{port}"],
        [*GUNICORN, "--workers", "2"],
        [*GUNICORN, "--workers", "2", "--preload"],
    ],
    ids=["flask", "gunicorn", "preloaded"],
)
def test_it_serves(command, read, tmp_path):
    with serving(command, tmp_path / "log") as (url, _), ThreadPoolExecutor(6) as pool:
        assert "Read a chest CT" in requests.get(url, timeout=60).text
        answers = list(pool.map(lambda _: post(url, FILES).json()["readings"][0], range(6)))
    assert [numbers(answer) for answer in answers] == [numbers(read(FILES)[0])] * 6
    assert command[0].name != "flask" or "Serving Flask app 'app'" in (tmp_path / "log").read_text()


def test_nothing_of_a_patient_outlives_a_request(reader, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with serving(GUNICORN, tmp_path / "log", TMPDIR=str(scratch)) as (url, server):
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
