"""A clinician rejects a lesion, or takes that back. DICOM results that have not left yet are made again."""

from collections.abc import Callable

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from groundglass.errors import ChoiceError
from groundglass.reading.study import Examined
from groundglass.records import history, scans
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import RELEASED, WAITING, DicomResult, Entry

Remake = Callable[[Examined, bool], history.FilesByPoint]
"""Makes a reading's DICOM results: at every operating point if told so, or else at its own."""
NO_SCAN = (
    "Its DICOM results cannot follow, as the history does not have its slices. If it is new, try again in a moment."
)


def set_rejected(database: Database, actor: Actor, key: str, lesion: int, rejected: bool, remake: Remake) -> None:
    """One lesion at a time, so that a page which is out of date undoes no other edit."""
    with history.opened(database, actor, key) as (session, before):
        if before.superseded_by:
            raise ChoiceError("This reading is superseded. Edit the one that stands for it.")
        numbers = sorted({*before.rejected, lesion} if rejected else {*before.rejected} - {lesion})
        if (edited := history.result_of(session, before, numbers)).status == "refused":
            raise ChoiceError("This study was not read, so it has no lesions.")
        unsent = _is_unsent(session, before)
    if numbers == before.rejected:
        return
    # Outside any transaction, since it takes seconds.
    examined = scans.examined(database, edited) if unsent else None
    files = remake(examined, before.delivery == WAITING) if examined else {}
    if unsent and not files:
        raise ChoiceError(NO_SCAN)
    with history.opened(database, actor, key, alone=True) as (session, entry):
        if (entry.rejected, entry.delivery, _is_unsent(session, entry)) != (before.rejected, before.delivery, unsent):
            raise ChoiceError("The reading was changed elsewhere at the same time. Try again.")
        entry.rejected = numbers
        if unsent:
            session.execute(delete(DicomResult).filter_by(entry_id=key))
            history.add_files(session, entry, files)
            entry.rejected_in_results = numbers
        actor.did(session, f"{'reject' if rejected else 'restore'}-lesion-{lesion}", key)


def _is_unsent(session: Session, entry: Entry) -> bool:
    """Whether it has results, and none is in the PACS or known to be on its way there."""
    if entry.delivery == RELEASED and entry.trouble:
        return not session.scalar(select(DicomResult.name).filter_by(entry_id=entry.id, sent=True).limit(1))
    return entry.delivery == WAITING
