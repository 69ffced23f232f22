"""`groundglass listen`: take each quiet study from the spool to the history."""

import contextlib
import logging
import logging.config
import signal
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset

from groundglass import chores, logs
from groundglass.errors import DatabaseDown, Reason, Refusal, SetupError
from groundglass.imaging.files import File, Spool, files_at
from groundglass.imaging.studies import Patient, Study
from groundglass.pacs import receiving, routing, sending
from groundglass.pacs.instances import Instance, behind
from groundglass.pacs.keeping import keep
from groundglass.pacs.spool import Batch, PacsSpool
from groundglass.reading.planes import Planes
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.results import Refused
from groundglass.reading.study import Examined
from groundglass.records import faults, scans
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.settings import Settings

log = logging.getLogger(__name__)
SOURCE = "PACS"
MOST_BEGINNINGS = 5
"""A study that keeps killing the listener, or making it fail, is given up, so that the others get read."""
MACHINE_FAULTS = (OSError, MemoryError, SetupError)
"""Never held against a study, which waits for as long as they last."""
SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1, 30


def listen(settings: Settings, database: Database) -> None:
    if not settings.pacs_callers:
        raise SetupError("Name the AE titles that may send, as in GROUNDGLASS_PACS_CALLERS=PACS,CT1. * admits anyone.")
    logging.config.dictConfig(logs.JSON)
    reader = Reader(settings, only=settings.pacs_model)
    # After the models have loaded, so that a half-received study gets its whole quiet time to be completed.
    spool, stop = PacsSpool(settings.pacs_spool), threading.Event()
    listener = Listener(settings, database, reader, spool)
    chores.start(chores.tidying(database, settings))
    if settings.pacs_peer:
        chores.start(sending.chore(database, settings))
    entity = receiving.serve(settings, spool)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    log.info("Listening as %s on %s:%d.", settings.pacs_title, settings.pacs_host, settings.pacs_port)
    try:
        while not stop.wait(0.2):
            listener.work(stop)
    finally:
        entity.shutdown()


@dataclass(frozen=True)
class _Setback:
    fault: str
    seconds: float
    until: float


@dataclass
class Listener:
    settings: Settings
    database: Database
    reader: Reader
    spool: PacsSpool
    _setbacks: dict[Path, _Setback] = field(default_factory=dict)
    """By a batch's folder, or the spool's own."""
    _told: tuple[str | None, float] = (None, 0)

    def work(self, stop: threading.Event) -> None:
        """Read every study that is due. One that cannot be read yet holds up no other."""
        batches = []
        if self._is_due(self.settings.pacs_spool):
            with self._waiting_on_faults(self.settings.pacs_spool):
                self.spool.tidy(60 * self.settings.pacs_grace_minutes)
                batches = self.spool.quiet(self.settings.pacs_quiet_seconds)
        for batch in batches:
            if self._is_due(batch.folder) and not stop.is_set():
                with self._waiting_on_faults(batch.folder):
                    # Also finds out, before a reading is spent, whether the database would take it.
                    self._tell()
                    self._finish(batch)
                    self.spool.keep(batch)
        if self._told[0] != self._fault or time.monotonic() > self._told[1] + LONGEST_WAIT_SECONDS:
            with contextlib.suppress(SetupError):
                self._tell()

    def _is_due(self, folder: Path) -> bool:
        return folder not in self._setbacks or self._setbacks[folder].until <= time.monotonic()

    @contextlib.contextmanager
    def _waiting_on_faults(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except MACHINE_FAULTS as error:
            fault = _in_public_words(error)
            log.warning("%s The studies wait in the spool.", error if isinstance(error, SetupError) else fault)
        except Exception as error:
            fault = "A reading failed."
            logs.log_failure(log, error, "a reading")
        else:
            self._setbacks.pop(folder, None)
            return
        last = self._setbacks.get(folder)
        seconds = min(2 * last.seconds, LONGEST_WAIT_SECONDS) if last else SHORTEST_WAIT_SECONDS
        self._setbacks[folder] = _Setback(f"{fault} Studies wait in the spool.", seconds, time.monotonic() + seconds)

    @property
    def _fault(self) -> str | None:
        return self.spool.fault or next((setback.fault for setback in self._setbacks.values()), None)

    def _tell(self) -> None:
        self._told = self._fault, time.monotonic()
        faults.report(self.database, f"listener {socket.gethostname()}:{self.settings.pacs_port}", self._told[0])

    def _finish(self, batch: Batch) -> None:
        """Safe to repeat: the history knows the images that it has."""
        try:
            given_up, headers = batch.begin() > MOST_BEGINNINGS, self._headers(batch)
            instances = {path: Instance.of(header) for path, header in headers.items()}
            refusal = routing.objection(batch.caller, headers.values(), self.settings)
            new, every = {instances.get(path) for path in batch.files}, list(instances.values())
            with Spool() as scratch:
                for examined in self._examine(batch, Refusal(Reason.FAILED) if given_up else refusal, every, scratch):
                    # What is left of a study under the patient that it was first sent as is no news.
                    if not every or new.intersection(behind(examined, every)):
                        self._record(batch, examined, every, scratch)
        except MACHINE_FAULTS:
            batch.put_off()
            raise

    def _headers(self, batch: Batch) -> dict[Path, Dataset]:
        headers = {}
        for path in batch.with_earlier_files:
            with contextlib.suppress(Refusal):
                headers[path] = receiving.header_of(path, self.settings)
        return headers

    def _examine(
        self, batch: Batch, refusal: Refusal | None, instances: list[Instance], scratch: Spool
    ) -> Iterator[Examined]:
        if refusal:
            yield from _refused(Refused.of(SOURCE, refusal), instances)
            return
        paths, choices = batch.with_earlier_files, Choices(self.settings.pacs_model)
        files = [File(SOURCE, path.name, file.size, file.open) for path in paths for file in files_at(path)]
        for examined in self.reader.examine(SOURCE, files, choices, scratch, from_pacs=True):
            if examined.study is None and examined.result.status == "refused":
                yield from _refused(examined.result, instances)
            else:
                yield examined

    def _record(self, batch: Batch, examined: Examined, instances: list[Instance], scratch: Spool) -> None:
        actor, at_once = Actor(f"(PACS {batch.caller})"), self.settings.pacs_send_at_once
        wanted = examined.scan and (self.settings.viewer_days or not at_once)
        scan = scans.Rows.of(Planes(examined, scratch)) if wanted else None
        result = keep(self.database, actor, examined, instances, at_once, scan)
        log.info("study", extra={"reading": result.id, "caller": batch.caller, "status": result.status})


def _refused(refused: Refused, instances: list[Instance]) -> Iterator[Examined]:
    """Once for each patient."""
    accessions: dict[Patient | None, str] = {instance.patient: instance.accession for instance in instances}
    for patient, accession in (accessions or {None: ""}).items():
        yield Examined(replace(refused, patient=patient), Study(SOURCE, (), patient, accession=accession))


def _in_public_words(error: BaseException) -> str:
    """For the health check, which anyone may read: no path, and no host's name."""
    if isinstance(error, OSError):
        return f"The listener's machine reports: {error.strerror or type(error).__name__}."
    if isinstance(error, MemoryError):
        return "The listener is out of memory."
    if isinstance(error, DatabaseDown):
        return "The listener cannot use the database."
    return "The listener's machine has a fault, which its log names."
