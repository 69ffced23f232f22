"""DICOM results on their way to the PACS: waiting, released, sent."""

import zlib
from datetime import timedelta

from sqlalchemy import select, update

from groundglass.errors import ChoiceError, Missing
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import RELEASED, SENT, WAITING, entry_in
from groundglass.records.tables import DicomResult, Entry, now

LEASE = timedelta(seconds=90)
"""How long one process has a delivery to itself. If it dies, another takes over after this."""
LONGEST_WAIT_SECONDS = 60
SENDER = Actor("(sender)")


def release(database: Database, actor: Actor, key: str) -> None:
    with database.begin() as session:
        if entry_in(session, actor, key).delivery is None:
            raise ChoiceError("This reading has no DICOM results to send.")
        waiting = update(Entry).where(Entry.id == key, Entry.delivery == WAITING)
        if session.scalar(waiting.values(delivery=RELEASED, next_try=now()).returning(Entry.id)):
            actor.did(session, "release", key)


def download(database: Database, actor: Actor, key: str) -> dict[str, bytes]:
    with database.begin() as session:
        if entry_in(session, actor, key).delivery is None:
            raise Missing("No DICOM results were kept for this reading.")
        actor.did(session, "export-dicom", key)
        files = session.scalars(select(DicomResult).where(DicomResult.entry_id == key))
        return {file.name: zlib.decompress(file.content) for file in files}


def claim(database: Database) -> tuple[str, dict[str, bytes]] | None:
    """One delivery that is due, with the files that it has not yet sent."""
    due = (Entry.delivery == RELEASED, Entry.next_try <= now())
    with database.begin() as session:
        key = session.scalar(select(Entry.id).where(*due).order_by(Entry.next_try).limit(1))
        mine = update(Entry).where(Entry.id == key, *due).values(next_try=now() + LEASE)
        if not (key and session.scalar(mine.returning(Entry.id))):
            return None
        files = session.scalars(select(DicomResult).where(DicomResult.entry_id == key, ~DicomResult.sent))
        return key, {file.name: zlib.decompress(file.content) for file in files}


def file_sent(database: Database, key: str, name: str) -> None:
    with database.begin() as session:
        own = update(DicomResult).where(DicomResult.entry_id == key, DicomResult.name == name)
        session.execute(own.values(sent=True))
        session.execute(update(Entry).where(Entry.id == key).values(next_try=now() + LEASE))


def finish(database: Database, key: str, trouble: str | None) -> None:
    """With trouble it is tried again, ever less often."""
    with database.begin() as session:
        if (entry := session.get(Entry, key)) is None:
            return
        entry.trouble, entry.tries = trouble, entry.tries + 1
        if trouble:
            entry.next_try = now() + timedelta(seconds=min(2 ** min(entry.tries, 10), LONGEST_WAIT_SECONDS))
        else:
            entry.delivery = SENT
            SENDER.did(session, "send", key)
