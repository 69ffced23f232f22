"""DICOM results on their way to the PACS: waiting, released, sent."""

from datetime import timedelta

from sqlalchemy import delete, func, select, update

from groundglass.deflated import Deflated
from groundglass.errors import ChoiceError
from groundglass.models.manifest import INDETERMINATE
from groundglass.reading.results import Result
from groundglass.records import history
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import RELEASED, SENT, WAITING, DicomResult, Entry, now

LEASE = timedelta(seconds=90)
"""How long one process has a delivery to itself. If it dies, another takes over after this."""
LONGEST_WAIT_SECONDS = 60
SENDER = Actor("(sender)")


def release(
    database: Database, actor: Actor, key: str, point: str | None = None, rejected: list[int] | None = None
) -> None:
    """`point` and the `rejected` lesions are as on the clinician's screen. The files for other points are dropped."""
    with history.opened(database, actor, key, alone=True) as (session, entry):
        if entry.superseded_by:
            raise ChoiceError("This reading is superseded, and was not released. Open the one that stands for it.")
        if entry.delivery is None:
            raise ChoiceError("This reading has no DICOM results to send.")
        if rejected not in (None, entry.rejected):
            raise ChoiceError("The findings were edited elsewhere after this page was opened. Reload it.")
        history.move_to_point(session, actor, entry, point or str(entry.operating_point))
        if entry.delivery == WAITING:
            if _clears_what_was_not_read(history.result_of(session, entry)):
                raise ChoiceError("Only part of the chest was read, so this negative cannot be released. Send it all.")
            others = DicomResult.operating_point != entry.operating_point
            session.execute(delete(DicomResult).where(DicomResult.entry_id == key, others))
            entry.delivery, entry.next_try = RELEASED, now()
            actor.did(session, "release", key)


def send_again(database: Database, actor: Actor, key: str) -> None:
    """What is failing is tried at once. What was sent goes again as the same instances, which a PACS keeps once."""
    with history.opened(database, actor, key, alone=True) as (session, entry):
        if entry.superseded_by or entry.delivery not in (RELEASED, SENT):
            raise ChoiceError("Only results that were released, and are not superseded, can be sent again.")
        if entry.delivery == SENT:
            session.execute(update(DicomResult).where(DicomResult.entry_id == key).values(sent=False))
        if entry.delivery == SENT or entry.trouble:
            entry.delivery, entry.trouble, entry.tries, entry.next_try = RELEASED, None, 0, now()
            actor.did(session, "send-again", key)


def state_of(entry: Entry) -> str | None:
    """Its delivery, with `sending` or `failing` in place of `released`."""
    return entry.delivery if entry.delivery != RELEASED else "failing" if entry.trouble else "sending"


def _clears_what_was_not_read(result: Result) -> bool:
    """No such reading is made now, but one may be waiting in an upgraded database."""
    return (
        result.status == "read"
        and result.coverage != "whole"
        and result.verdict not in (result.positive, INDETERMINATE)
    )


def download(database: Database, actor: Actor, key: str) -> dict[str, Deflated]:
    with history.opened(database, actor, key) as (session, entry):
        at_its_point = func.coalesce(DicomResult.operating_point, entry.operating_point) == entry.operating_point
        if files := session.scalars(select(DicomResult).where(DicomResult.entry_id == key, at_its_point)).all():
            actor.did(session, "export-dicom", key)
        return {file.name: Deflated(file.content) for file in files}


def claim(database: Database) -> tuple[str, dict[str, Deflated]] | None:
    """One delivery that is due, with the files that it has not yet sent."""
    due = (Entry.delivery == RELEASED, Entry.next_try <= now())
    with database.begin() as session:
        key = session.scalar(select(Entry.id).where(*due).order_by(Entry.next_try).limit(1))
        mine = update(Entry).where(Entry.id == key, *due).values(next_try=now() + LEASE)
        if not (key and session.scalar(mine.returning(Entry.id))):
            return None
        files = session.scalars(select(DicomResult).where(DicomResult.entry_id == key, ~DicomResult.sent))
        return key, {file.name: Deflated(file.content) for file in files}


def file_sent(database: Database, key: str, name: str) -> None:
    with database.begin() as session:
        own = update(DicomResult).where(DicomResult.entry_id == key, DicomResult.name == name)
        session.execute(own.values(sent=True))
        session.execute(update(Entry).where(Entry.id == key).values(next_try=now() + LEASE))


def finish(database: Database, key: str, trouble: str | None) -> None:
    """With trouble it is tried again, ever less often."""
    with database.begin(alone=True) as session:
        if (entry := session.get(Entry, key)) is None or (trouble and entry.superseded_by):
            return
        entry.trouble, entry.tries = trouble, entry.tries + 1
        if trouble:
            entry.next_try = now() + timedelta(seconds=min(2 ** min(entry.tries, 10), LONGEST_WAIT_SECONDS))
        elif session.scalar(select(DicomResult.name).filter_by(entry_id=key, sent=False).limit(1)):
            entry.next_try = now()  # An edit replaced the files while they were being sent.
        else:
            entry.delivery = SENT
            SENDER.did(session, "send", key)
