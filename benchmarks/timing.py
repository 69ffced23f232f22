"""A stopwatch, and a real gunicorn worker to measure."""

import contextlib
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


@dataclass(frozen=True)
class Worker:
    url: str
    process: psutil.Process

    def poster(self, route: str, files: dict[str, bytes], status: int = 200) -> Callable[[], None]:
        """The form is encoded once, so that only the server is timed."""
        request = requests.Request(
            "POST", self.url + route, files=[("files", item) for item in files.items()]
        ).prepare()

        def post() -> None:
            with requests.Session() as session:
                answer = session.send(request)
            if answer.status_code != status:
                raise RuntimeError(f"{route} answered {answer.status_code}: {answer.text[:300]}")

        return post

    @property
    def peak_megabytes(self) -> float:
        """The worker's and its decoder processes' peaks, added up."""
        statuses = (Path(f"/proc/{p.pid}/status").read_text() for p in (self.process, *self.process.children()))
        return sum(int(peak) for status in statuses for peak in re.findall(r"VmHWM:\s+(\d+)", status)) * 1024 / 1e6


@contextlib.contextmanager
def worker() -> Iterator[Worker]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "--log-level=error",
            f"--bind=fd://{listener.fileno()}",
            "wsgi:app",
        ]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=Path(__file__).parents[1]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                requests.get(f"{url}/healthz", timeout=600).raise_for_status()
                yield Worker(url, psutil.Process(server.pid).children()[0])
            finally:
                server.terminate()
