"""Moving test files between dictionaries, folders, forms and servers."""

import contextlib
import io
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("GROUNDGLASS_TESTS_REQUIRE_ALL") else pytest.skip)(reason)


def missed(figure):
    """Marks a target that the bundled model does not meet."""
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=figure)


def contents(path):
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files} or {path.name: path.read_bytes()}


def write(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def form(files, prefix="", **fields):
    return {"files": [(io.BytesIO(content), prefix + name) for name, content in files.items()], **fields}


def in_spool(files, spool):
    return [spool.file("scan", name, spool.size, spool.write(content)) for name, content in files.items()]


def numbers(reading):
    """What must not depend on how a study was saved."""
    slices = [(item.get("probabilities"), item.get("outlines")) for item in reading["slices"]]
    return reading["verdict"], reading["probabilities"], reading["involvement"], reading["coverage"], slices


def post(url, files, session=requests, **fields):
    parts = [("files", item) for item in files.items()]
    return session.post(f"{url}/api/v1/readings", files=parts, data=fields, timeout=120)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, log, **options):
    with log.open("a") as output:
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextlib.contextmanager
def serving(command, log, cwd=ROOT, **environment):
    """Start a server on a free loopback port, which stands for {port} in the command."""
    port = free_port()
    arguments, url = [str(part).format(port=port) for part in command], f"http://127.0.0.1:{port}"
    with running(arguments, log, cwd=cwd, env=os.environ | environment) as process:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(requests.ConnectionError):
                requests.get(f"{url}/healthz", timeout=120)
                break
            time.sleep(0.2)
        yield url, process
