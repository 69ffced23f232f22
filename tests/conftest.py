import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from groundglass import cli
from groundglass.imaging.files import Spool
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.results import as_json
from groundglass.settings import Settings
from groundglass.web import create_app
from tests.support import BIN, ROOT, form, free_port, in_spool, listening, require, running, until, write

pytest_plugins = ["tests.deployment", "tests.browsing"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """No test sees the developer's own models or settings."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GROUNDGLASS_") and "_TESTS_" not in name]:
            patch.delenv(name)
        patch.setenv("GROUNDGLASS_MODEL_STORE", str(tmp_path_factory.mktemp("store")))
        patch.setenv("GROUNDGLASS_CACHE", str(shared / "cache"))
        patch.setenv("GROUNDGLASS_DATABASE_URL", f"sqlite:///{own}/unused.sqlite3")
        patch.setenv("GROUNDGLASS_PACS_SPOOL", str(own / "unused-spool"))
        patch.setenv("GROUNDGLASS_RUNTIME", "openvino")
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty user's store, for this test alone."""
    monkeypatch.setenv("GROUNDGLASS_MODEL_STORE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="session")
def data():
    path = ROOT.parent / "shared" / "data"
    require(path.is_dir(), "the real scans are not in ../shared/data")
    return path


@pytest.fixture(scope="session")
def dicom(data):
    return data / "dicom"


@pytest.fixture(scope="session")
def chromium():
    require(path := shutil.which("chromium"), "chromium is not on PATH")
    return path


@pytest.fixture(scope="session")
def app(environment):
    return create_app()


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture(scope="session")
def reader(environment):
    return Reader(Settings())


@pytest.fixture(scope="session")
def read(reader):
    """Read {name: bytes} as one folder, and give the results as JSON."""

    def run(files, using=reader, **choices):
        with Spool() as spool:
            return [as_json(result) for result in using.read("scan", in_spool(files, spool), Choices(**choices), spool)]

    return run


@pytest.fixture
def everywhere(client, reader, tmp_path_factory, monkeypatch):
    """Send {name: bytes} through the API, the page and the command line, and give the results that all agree on."""
    # Loading the models anew for each call would only add time; test_cli.py starts the real program.
    monkeypatch.setattr("groundglass.cohort.run.Reader", lambda *_, **__: reader)

    def run(files, **fields):
        answer = client.post("/api/v1/readings", data=form(files, "scan/", **fields))
        results = answer.json["readings"]
        refused = [result["status"] == "refused" for result in results]
        assert answer.status_code == (413 if results[0].get("reason") == "limit" else 422 if all(refused) else 200)

        page = client.post("/predict", data=form(files, "scan/", **fields))
        assert page.status_code == answer.status_code
        for result in results:
            shown = f'data-reason="{result["reason"]}"' if "reason" in result else f'data-verdict="{result["verdict"]}"'
            assert shown in page.text
            assert all(f'data-probability="{p}"' in page.text for p in result.get("probabilities", {}).values())

        folder = tmp_path_factory.mktemp("upload")
        write(files, folder / "scan")
        monkeypatch.chdir(folder)
        options = [
            f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}" for name, value in fields.items()
        ]
        command = CliRunner().invoke(cli.main, ["read", "scan", "--json", *options], catch_exceptions=False)
        assert [json.loads(line) for line in command.stdout.splitlines()] == results
        assert command.exit_code == any(refused)
        return results

    return run


@pytest.fixture(scope="session")
def real_slice(dicom):
    """One slice through the middle of the lungs."""
    return Path(dicom, "chest", "covid-whole", "1-120.dcm")


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address and its two worker processes, which start in another folder than the tests."""
    port, log = free_port(), tmp_path / "cluster.log"
    address, quiet = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    scheduler = [BIN / "dask", "scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0", *quiet]
    worker = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0, *quiet]
    with contextlib.ExitStack() as stack:
        stack.enter_context(running(scheduler, log, cwd="/"))
        until(lambda: listening(port))
        workers = [stack.enter_context(running(worker, log, cwd="/")) for _ in range(2)]
        until(lambda: log.read_text().count("Registered to") == 2)
        yield address, workers
