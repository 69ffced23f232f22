"""The readings that were made. Every way to one goes through `visible_to`."""

import json
import unicodedata
import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, delete, select, true
from sqlalchemy.orm import Session

from groundglass.errors import Missing
from groundglass.imaging.studies import Patient
from groundglass.reading.results import Result, as_json, from_json
from groundglass.reading.study import Examined
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.tables import DicomResult, Entry, now

WAITING, RELEASED, SENT = "waiting", "released", "sent"
RETENTION = Actor("(retention)", admin=True)


@dataclass(frozen=True)
class Search:
    words: str = ""
    verdict: str = ""
    delivery: str = ""


@dataclass(frozen=True)
class Outgoing:
    """A reading's DICOM results by file name, and whether they may go to the PACS with no clinician's release."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    at_once: bool = False


def record(
    database: Database, actor: Actor, examined: Examined, outgoing: Outgoing | None = None, key: str | None = None
) -> Result:
    """The result with its id, once it is safely stored. A `key` that is already there stores nothing."""
    result, outgoing = replace(examined.result, id=key or uuid.uuid4().hex), outgoing or Outgoing()
    patient = (examined.study and examined.study.patient) or Patient("", "", "")
    accession = examined.study.accession if examined.study else ""
    columns: dict[str, Any] = {
        "asked_by": actor.name,
        "source": result.source,
        "patient_name": patient.name,
        "patient_id": patient.id,
        "study_date": patient.study_date,
        "accession": accession,
    }
    columns["words"] = _folded(" ".join(columns.values()))
    if result.status == "refused":
        columns |= {"verdict": "refused", "finding": result.message}
    else:
        columns |= {
            "series_uid": result.series.uid,
            "verdict": result.verdict,
            "finding": result.summary,
            "positive": result.positive,
            "probability": result.probabilities[result.positive],
            "operating_point": result.operating_point.name,
            "model": result.model,
            "model_hash": result.model_hash,
        }
    entry = database.insert(Entry).values(
        id=result.id,
        account_id=actor.account_id,
        result=zlib.compress(json.dumps(as_json(result)).encode(), 1),
        delivery=(RELEASED if outgoing.at_once else WAITING) if outgoing.files else None,
        # PostgreSQL's text cannot hold a NUL, which DICOM pads with.
        **{name: value.replace("\0", "") if isinstance(value, str) else value for name, value in columns.items()},
    )
    files = [DicomResult(entry_id=result.id, name=n, content=zlib.compress(c, 1)) for n, c in outgoing.files.items()]
    with database.begin() as session:
        if session.scalar(entry.on_conflict_do_nothing().returning(Entry.id)):
            session.add_all(files)
            actor.did(session, "reading" if result.status == "read" else "refusal", str(result.id))
    return result


def visible_to(actor: Actor) -> ColumnElement[bool]:
    """What a PACS sent is nobody's own, and any clinician may have to release it."""
    return true() if actor.admin else (Entry.account_id == actor.account_id) | Entry.account_id.is_(None)


def entry_in(session: Session, actor: Actor, key: str) -> Entry:
    if key.isalnum() and (entry := session.scalar(select(Entry).where(Entry.id == key, visible_to(actor)))):
        return entry
    raise Missing("There is no such reading among yours. It may have been deleted.")


def worklist(database: Database, actor: Actor, search: Search, start: int, count: int, action: str) -> Sequence[Entry]:
    """Newest first."""
    exact = {Entry.verdict: search.verdict, Entry.delivery: search.delivery}
    conditions = [column == _folded(value) for column, value in exact.items() if value]
    conditions += [Entry.words.contains(word, autoescape=True) for word in _folded(search.words).split()[:20]]
    query = select(Entry).where(visible_to(actor), *conditions).order_by(Entry.created.desc(), Entry.id)
    with database.begin() as session:
        actor.did(session, action)
        return session.scalars(query.offset(start).limit(count)).all()


def open_entry(database: Database, actor: Actor, key: str, action: str) -> tuple[Entry, Result]:
    with database.begin() as session:
        entry = entry_in(session, actor, key)
        actor.did(session, action, key)
        return entry, result_of(entry)


def result_of(entry: Entry) -> Result:
    return from_json(zlib.decompress(entry.result))


def may_delete(actor: Actor, entry: Entry) -> bool:
    return actor.admin or entry.account_id == actor.account_id


def remove(database: Database, actor: Actor, key: str) -> None:
    with database.begin() as session:
        if not may_delete(actor, entry_in(session, actor, key)):
            raise Missing("Only an admin can delete a study that the PACS sent.")
        session.execute(delete(Entry).where(Entry.id == key))
        actor.did(session, "delete", key)


def remove_older(database: Database, days: int) -> None:
    old = select(Entry.id).where(Entry.created < now() - timedelta(days=days)).limit(200)
    while True:
        with database.begin() as session:
            keys = session.scalars(delete(Entry).where(Entry.id.in_(old)).returning(Entry.id)).all()
            for key in keys:
                RETENTION.did(session, "delete", key)
        if not keys:
            return


def _folded(text: str) -> str:
    """So that "muller," finds Müller^Anna."""
    letters = (char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))
    return "".join(" " if char in "^,\0" else char for char in letters)
