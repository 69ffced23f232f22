"""Debian's Orthanc as the PACS, and the real listener beside it, both on loopback."""

import contextlib
import io
import json
import os
import socket
import threading
from pathlib import Path

import highdicom as hd
import requests
from pynetdicom import AE
from pynetdicom.sop_class import CTImageStorage
from sqlalchemy import select

from groundglass.pacs import receiving
from groundglass.pacs.listener import Listener
from groundglass.pacs.spool import PacsSpool
from groundglass.records.tables import Entry
from groundglass.settings import Settings
from tests.deployment import Hospital, staffed
from tests.support import BIN, free_port, listening, running, until

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
LOGIN = ("reader", "p@ss word")


def send(ward, items, caller="SCANNER", again=True):
    """The status of each. Like a scanner, it tries once more from an instance that got no answer.

    On a busy machine pynetdicom's sender sometimes sees none.
    """
    entity = AE(caller)
    for syntax in {item.file_meta.TransferSyntaxUID for item in items}:
        entity.add_requested_context(CTImageStorage, syntax)
    association = entity.associate("127.0.0.1", ward.port)
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    statuses = []
    for place, item in enumerate(items):
        answer = association.send_c_store(item)
        if again and "Status" not in answer:
            association.abort()
            return statuses + send(ward, items[place:], caller, again=False)
        statuses.append(answer.Status)
    association.release()
    return statuses


def pattern_in(report):
    [verdict] = [
        group for group in report.content.get_image_measurement_groups() if group.tracking_identifier == "Verdict"
    ]
    return verdict.get_qualitative_evaluations()[0].value.meaning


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

    def reports(self):
        found = self.ask("POST", "tools/find", json={"Level": "Instance", "Query": {"Modality": "SR"}})
        files = (requests.get(f"http://127.0.0.1:{self.http}/instances/{key}/file", auth=LOGIN) for key in found)
        return [hd.sr.srread(io.BytesIO(file.content)) for file in files]


class Ward:
    """A listener's settings, its spool, and the app on the same database."""

    def __init__(self, url, reader, folder, port):
        self.url, self.port, self.spool, self.log = url, port, folder / "spool", folder / "listener.log"
        self.store = str(reader.settings.model_store)
        self.database, self.hospital = staffed(url), Hospital(url, reader)

    @contextlib.contextmanager
    def listener(self, within=(), **settings):
        defaults = {"callers": "ORTHANC, SCANNER", "port": self.port, "spool": self.spool, "quiet_seconds": 2}
        own = {f"GROUNDGLASS_PACS_{name.upper()}": str(value) for name, value in (defaults | settings).items()}
        environment = os.environ | own | {"GROUNDGLASS_DATABASE_URL": self.url, "GROUNDGLASS_MODEL_STORE": self.store}
        self.log.touch()
        starts = self.log.read_text().count("Listening")
        with running([*within, BIN / "groundglass", "listen"], self.log, env=environment) as process:
            until(lambda: process.poll() is not None or self.log.read_text().count("Listening") > starts)
            assert process.poll() is None, self.log.read_text()
            yield process

    def entries(self):
        with self.database.begin() as session:
            return session.scalars(select(Entry).filter_by(superseded_by=None).order_by(Entry.created)).all()

    def spooled(self):
        """What is yet to be read."""
        stages = (self.spool / stage for stage in ("arriving", "gathering", "reading"))
        return [name for stage in stages for _, folders, names in os.walk(stage) for name in (*folders, *names)]

    def settled(self, count):
        """The history, once the spool has nothing more to read."""
        until(lambda: not self.spooled() and len(self.entries()) >= count)
        entries = self.entries()
        assert len(entries) == count
        return entries

    def delivered(self):
        return until(lambda: [entry for entry in self.entries() if entry.delivery == "sent"])


class Desk:
    """The listener in this process, reading only when it is told to, and a clinician at the history."""

    def __init__(self, ward, reader, model="clear"):
        self.ward, self.model, self.clinician = ward, model, ward.hospital.visit("second")
        self.listener = Listener(self.settings(), ward.database, reader, PacsSpool(ward.spool))
        self.entity = receiving.serve(self.listener.settings, self.listener.spool)

    def settings(self, **more):
        ward = self.ward
        own = {"pacs_callers": "SCANNER", "pacs_model": self.model, "pacs_quiet_seconds": 1e-9}
        return Settings(pacs_port=ward.port, pacs_spool=ward.spool, **own | more)

    def send(self, items):
        assert not items or set(send(self.ward, items)) == {0}

    def receive(self, items):
        """The standing entries, after those images have come and the study has gone quiet."""
        self.send(items)
        self.listener.work(threading.Event())
        return self.ward.entries()

    def page(self, entry):
        return self.clinician.get(f"/history/{entry.id}").text

    def release(self, entry, **fields):
        return self.clinician.post(f"/history/{entry.id}/release", data=fields)
