"""The deployed app under real gunicorn, with a history and an account of its own."""

import contextlib
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

from benchmarks.timing import seconds
from groundglass.records import accounts
from groundglass.records.database import Database

API = "/api/v1/readings"
NAME = "benchmark"


@dataclass(frozen=True)
class Worker:
    url: str
    process: psutil.Process
    password: str
    session: requests.Session
    """Logged in."""

    def settle(self) -> None:
        """Wait until it is idle. It stores a reading's slices after it has answered."""
        while self.process.cpu_percent(0.2) > 5:
            pass

    def seconds(self, work: Callable[[], object], repeats: int = 5) -> float:
        return seconds(work, repeats, warm_up=False, before=self.settle)

    def poster(self, route: str, files: dict[str, bytes], status: int = 200, **fields: str) -> Callable[[], None]:
        """The form is encoded once, so that only the server is timed."""
        parts = [("files", item) for item in files.items()]
        request = self.session.prepare_request(requests.Request("POST", self.url + route, files=parts, data=fields))

        def post() -> None:
            with requests.Session() as session:
                answer = session.send(request, stream=True)
                if answer.status_code != status:
                    raise RuntimeError(f"{route} answered {answer.status_code}: {answer.text[:300]}")
                # The viewer's slices follow the page's results, and `benchmarks.page` times those.
                any(line.startswith(b'{"results"') for line in answer.iter_lines(2**20))

        return post

    @property
    def peak_megabytes(self) -> float:
        """The worker's and its decoder processes' peaks, added up."""
        statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (self.process, *self.process.children()))
        return sum(int(peak) for status in statuses for peak in re.findall(r"VmHWM:\s+(\d+)", status)) * 1024 / 1e6


@contextlib.contextmanager
def worker(**environment: str) -> Iterator[Worker]:
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        address, password = f"sqlite:///{folder}/records.sqlite3", secrets.token_urlsafe()
        accounts.add(Database(address), NAME, password, "clinician")
        command = [sys.executable, "-m", "gunicorn", "--workers=1", f"--bind=fd://{listener.fileno()}", "wsgi:app"]
        own = {"GROUNDGLASS_DATABASE_URL": address, "GROUNDGLASS_MODEL_STORE": folder}
        with subprocess.Popen(
            command,
            pass_fds=[listener.fileno()],
            cwd=Path(__file__).parents[1],
            env=os.environ | own | environment,
            stderr=subprocess.DEVNULL,
        ) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                session = _logged_in(url, password)
                yield Worker(url, psutil.Process(server.pid).children()[0], password, session)
            finally:
                server.terminate()


def _logged_in(url: str, password: str) -> requests.Session:
    session = requests.Session()

    def take_token(page: requests.Response) -> None:
        session.headers["X-CSRFToken"] = re.findall(r'name="csrf_token" value="(.*?)"', page.text)[0]

    take_token(session.get(f"{url}/login", timeout=600))
    take_token(session.post(f"{url}/login", {"name": NAME, "password": password}))
    return session
