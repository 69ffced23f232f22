"""Fixtures for the deployed mode: real databases, accounts, and the app with or without gunicorn."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path

import pytest
import requests
from werkzeug.security import generate_password_hash

from groundglass.models.manifest import OperatingPoint
from groundglass.reading.reader import Reader
from groundglass.records import audit, credentials
from groundglass.records.database import Database
from groundglass.records.tables import Account
from groundglass.settings import Settings
from groundglass.web.deployed import create_app
from groundglass.web.loading import loader_of
from tests.support import BIN, free_port, require, serving

PASSWORD = "a phrase for tests"
ROLES = {"first": "clinician", "second": "clinician", "chief": "admin"}
NOBODY = 65534
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
"""For `subprocess`."""
only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@contextlib.contextmanager
def unprivileged_folder():
    with tempfile.TemporaryDirectory() as folder:
        if UNPRIVILEGED:
            os.chown(folder, NOBODY, NOBODY)
        yield Path(folder)


class Postgres:
    def __init__(self, folder):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")), shutil.which("pg_ctl")]
        require(found[0], "PostgreSQL is not installed")
        self.programs, self.folder, self.port = Path(found[0]).parent, folder, free_port()
        self.run("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-locale", "--no-sync", "data")

    def run(self, program, *arguments):
        reach = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": "test", "PGDATA": "data"}
        options = {"cwd": self.folder, "env": reach, "stdout": subprocess.DEVNULL, **UNPRIVILEGED}
        subprocess.run([self.programs / program, *arguments], check=True, **options)

    def start(self):
        self.run("pg_ctl", "start", "--log=log", "--options=-c listen_addresses=127.0.0.1 -c unix_socket_directories=")

    def stop(self):
        self.run("pg_ctl", "stop", "--mode=immediate")

    @contextlib.contextmanager
    def read_only(self, url):
        """As in a failover: the connections are cut, and new ones lead to a server that takes no writes."""
        name = url.rpartition("/")[2]
        cut = f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        self.run("psql", "postgres", "-c", f"ALTER DATABASE {name} SET default_transaction_read_only = on", "-c", cut)
        try:
            yield
        finally:
            self.run("psql", "postgres", "-c", f"ALTER DATABASE {name} RESET default_transaction_read_only")

    def new_database(self):
        self.run("createdb", name := f"d{uuid.uuid4().hex}")
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"


@pytest.fixture(scope="session")
def postgres():
    with unprivileged_folder() as folder:
        server = Postgres(folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/records.sqlite3"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session")
def clear(environment, tmp_path_factory):
    """A reader whose model `clear` gives every scan 12%: negative, except at few-false-negatives."""
    from tests.stored_models import install

    store, thresholds = tmp_path_factory.mktemp("clear"), {"balanced": 0.5, "few-false-negatives": 0.1}
    points = [OperatingPoint(name=n, threshold=t, sensitivity=0.5, specificity=0.5) for n, t in thresholds.items()]
    install(store / "clear", operating_points=points, default_point="balanced")
    return Reader(Settings(model_store=store))


@cache
def _hash():
    return generate_password_hash(PASSWORD)


def staffed(url):
    database = Database(url)
    with database.begin() as session:
        session.add_all(Account(name=name, role=role, password_hash=_hash()) for name, role in ROLES.items())
    return database


def bearer(database, name):
    return {"Authorization": f"Bearer {credentials.issue(database, audit.OPERATOR, name, credentials.TOKEN)}"}


def csrf_in(page):
    return re.search(r'name="csrf_token" value="(.*?)"', page.text)[1]


def log_in(client, name, password=PASSWORD, **request):
    """With Flask's test client, which afterwards sends the CSRF token by itself."""
    fields = {"name": name, "password": password, "csrf_token": csrf_in(client.get("/login", **request))}
    answer = client.post("/login", data=fields, **request)
    client.environ_base["HTTP_X_CSRFTOKEN"] = csrf_in(client.get("/login", **request))
    return answer


def enter(page, name, password=PASSWORD):
    """The same, in a browser."""
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password", exact=True).fill(password)
    page.keyboard.press("Enter")
    if password == PASSWORD:
        page.get_by_role("heading", name="Log in").wait_for(state="hidden")
        page.wait_for_load_state()
    return page


def session_at(url, name):
    """The same, with requests."""
    session = requests.Session()
    fields = {"name": name, "password": PASSWORD, "csrf_token": csrf_in(session.get(f"{url}/login"))}
    session.headers["X-CSRFToken"] = csrf_in(session.post(f"{url}/login", fields))
    return session


class Hospital:
    """The deployed app in this process, on models that are already loaded."""

    def __init__(self, url, reader, **settings):
        self.app = create_app(Settings(database_url=url, **settings))
        loader_of(self.app)._reader = reader
        self.site = self.app.extensions["groundglass-site"]
        self.site._started.acquire()  # Its chores would outlive the test.
        self.database = self.site.database

    def visit(self, name):
        client = self.app.test_client()
        assert log_in(client, name).status_code == 303
        return client


@pytest.fixture
def hospital(database_url, reader, monkeypatch):
    monkeypatch.setenv("GROUNDGLASS_DATABASE_URL", database_url)
    staffed(database_url).engine.dispose()
    yield (made := Hospital(database_url, reader))
    made.database.engine.dispose()


def gunicorn(url, log, *options, **environment):
    command = [BIN / "gunicorn", "--bind", "127.0.0.1:{port}", "--workers", "2", *options, "wsgi:app"]
    return serving(command, log, GROUNDGLASS_DATABASE_URL=url, **environment)
