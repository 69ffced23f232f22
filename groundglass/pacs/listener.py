"""`groundglass listen`: take each quiet study from the spool to the history."""

import contextlib
import hashlib
import logging
import logging.config
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import Dataset

from groundglass import chores, logs
from groundglass.errors import DatabaseDown, Reason, Refusal, SetupError
from groundglass.imaging.files import File, Spool, files_at
from groundglass.imaging.patients import accession_of, patient_of
from groundglass.imaging.studies import Study
from groundglass.pacs import receiving, routing
from groundglass.pacs.results import sources_of, with_results
from groundglass.pacs.spool import Batch, PacsSpool
from groundglass.reading.reader import Choices, Reader
from groundglass.reading.results import Refused
from groundglass.reading.study import Examined
from groundglass.records import history
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.settings import Settings

log = logging.getLogger(__name__)
SOURCE = "PACS"
MOST_BEGINNINGS = 5
"""A study that keeps killing the listener is given up, so that the others get read."""


def listen(settings: Settings, database: Database) -> None:
    if not settings.pacs_callers:
        raise SetupError("Name the AE titles that may send, as in GROUNDGLASS_PACS_CALLERS=PACS,CT1. * admits anyone.")
    logging.config.dictConfig(logs.JSON)
    listener = Listener(settings, database, Reader(settings, only=settings.pacs_model))
    # After the models have loaded, so that a half-received study gets its whole quiet time to be completed.
    spool, stop = PacsSpool(settings.pacs_spool), threading.Event()
    chores.start(database, settings)
    entity = receiving.serve(settings, spool)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    log.info("Listening as %s on %s:%d.", settings.pacs_title, settings.pacs_host, settings.pacs_port)
    try:
        while not stop.wait(0.2):
            try:
                for batch in spool.quiet(settings.pacs_quiet_seconds):
                    if not stop.is_set():
                        listener.finish(batch)
                        spool.remove(batch)
            except DatabaseDown as error:
                log.warning("%s The studies wait in the spool.", error)
                stop.wait(3)
    finally:
        entity.shutdown()


@dataclass(frozen=True)
class Listener:
    settings: Settings
    database: Database
    reader: Reader

    def finish(self, batch: Batch) -> None:
        """Safe to repeat: a result's id follows from its images, and the history takes each id once."""
        try:
            if refusal := Refusal(Reason.FAILED) if batch.begin() > MOST_BEGINNINGS else self._objection(batch):
                self._refuse(batch, refusal)
            else:
                self._read(batch)
        except DatabaseDown:
            batch.put_off()
            raise
        except Exception as error:
            logs.log_failure(log, error, "a reading")
            self._refuse(batch, Refusal(Reason.FAILED))

    def _objection(self, batch: Batch) -> Refusal | None:
        return routing.objection(batch.caller, self._headers(batch), self.settings)

    def _headers(self, batch: Batch) -> Iterator[Dataset]:
        for path in batch.files:
            with contextlib.suppress(Refusal):
                yield receiving.header_of(path, self.settings)

    def _read(self, batch: Batch) -> None:
        files = [File(SOURCE, path.name, file.size, file.open) for path in batch.files for file in files_at(path)]
        with Spool() as scratch:
            studies = self.reader.examine(SOURCE, files, Choices(self.settings.pacs_model), scratch)
            for number, examined in enumerate(studies):
                if examined.study is None and examined.result.status == "refused":
                    self._refuse(batch, Refusal(Reason(examined.result.reason), examined.result.message))
                else:
                    self._record(batch, number, *with_results(examined))

    def _refuse(self, batch: Batch, refusal: Refusal) -> None:
        header = next(self._headers(batch), Dataset())
        study = Study(SOURCE, (), patient_of(header), accession=accession_of(header))
        self._record(batch, -1, Examined(Refused.of(SOURCE, refusal), study), {})

    def _record(self, batch: Batch, number: int, examined: Examined, files: dict[str, bytes]) -> None:
        sources = sources_of(examined)
        arrival = f"{batch.folder.name} {number}".encode()
        key = sources.fingerprint if sources else hashlib.sha256(arrival).hexdigest()[:32]
        outgoing = history.Outgoing(files, self.settings.pacs_send_at_once)
        result = history.record(self.database, Actor(f"(PACS {batch.caller})"), examined, outgoing, key)
        log.info("study", extra={"reading": key, "caller": batch.caller, "status": result.status})
