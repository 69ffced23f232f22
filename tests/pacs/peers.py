"""Debian's Orthanc as the PACS, and the real listener beside it, both on loopback."""

import contextlib
import json
import os
from pathlib import Path

import requests
from sqlalchemy import select

from groundglass.records.tables import Entry
from tests.deployment import Hospital, staffed
from tests.support import BIN, free_port, listening, running, until

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
LOGIN = ("reader", "p@ss word")


class Orthanc:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.http, self.dicom, self.listener = free_port(), free_port(), free_port()
        self.peer = f"dicom://ORTHANC@127.0.0.1:{self.dicom}"
        self.dicomweb = f"http://reader:p%40ss%20word@127.0.0.1:{self.http}/dicom-web/"
        settings = {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "SyncStorageArea": False,
            "Plugins": [str(PLUGIN)],
            "HttpPort": self.http,
            "DicomPort": self.dicom,
            "AuthenticationEnabled": True,
            "RegisteredUsers": dict([LOGIN]),
            "DicomModalities": {"groundglass": ["GROUNDGLASS", "127.0.0.1", self.listener]},
        }
        folder.mkdir()
        (folder / "settings.json").write_text(json.dumps(settings))

    @contextlib.contextmanager
    def running(self):
        with running([self.program, self.folder / "settings.json"], self.folder / "log"):
            until(lambda: listening(self.http))
            yield self

    def ask(self, method, path, **options):
        answer = requests.request(method, f"http://127.0.0.1:{self.http}/{path}", auth=LOGIN, timeout=120, **options)
        answer.raise_for_status()
        return answer.json()

    def store(self, files):
        [study] = {self.ask("POST", "instances", data=content)["ParentStudy"] for content in files.values()}
        return study

    def forward(self, study):
        assert self.ask("POST", "modalities/groundglass/store", json=[study])["FailedInstancesCount"] == 0

    def results(self, study=None):
        """The modality of each instance that is not CT."""
        series = self.ask("GET", f"studies/{study}/series" if study else "series?expand")
        kinds = [one["MainDicomTags"]["Modality"] for one in series for _ in one["Instances"]]
        return sorted(kind for kind in kinds if kind != "CT")


class Ward:
    """A listener's settings, its spool, and the app on the same database."""

    def __init__(self, url, reader, folder, port):
        self.url, self.port, self.spool, self.log = url, port, folder / "spool", folder / "listener.log"
        self.database, self.hospital = staffed(url), Hospital(url, reader)

    @contextlib.contextmanager
    def listener(self, **settings):
        defaults = {"callers": "ORTHANC, SCANNER", "port": self.port, "spool": self.spool, "quiet_seconds": 2}
        own = {f"GROUNDGLASS_PACS_{name.upper()}": str(value) for name, value in (defaults | settings).items()}
        environment = os.environ | own | {"GROUNDGLASS_DATABASE_URL": self.url}
        self.log.touch()
        starts = self.log.read_text().count("Listening")
        with running([BIN / "groundglass", "listen"], self.log, env=environment) as process:
            until(lambda: process.poll() is not None or self.log.read_text().count("Listening") > starts)
            assert process.poll() is None, self.log.read_text()
            yield process

    def entries(self):
        with self.database.begin() as session:
            return session.scalars(select(Entry).order_by(Entry.created)).all()

    def spooled(self):
        return [name for _, _, names in os.walk(self.spool) for name in names if name != "lock"]

    def settled(self, count):
        """The history, once the spool is empty."""
        until(lambda: not self.spooled() and len(self.entries()) >= count)
        entries = self.entries()
        assert len(entries) == count
        return entries

    def delivered(self):
        return until(lambda: [entry for entry in self.entries() if entry.delivery == "sent"])
