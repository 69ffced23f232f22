"""The readings that were made. Every way to one goes through `visible_to`."""

import contextlib
import hashlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, false, func, select, true
from sqlalchemy.orm import Session

from groundglass.deflated import Deflated
from groundglass.errors import ChoiceError, Missing
from groundglass.imaging.studies import Patient, Study
from groundglass.reading.findings import reject
from groundglass.reading.results import Reading, Result
from groundglass.reading.study import Examined
from groundglass.records import audit, matching, scans, stored
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.errors import Denied
from groundglass.records.points import at_each_point
from groundglass.records.tables import RELEASED, SENT, WAITING, DicomResult, Entry, Report, StoredResult, now

FilesByPoint = Mapping[str | None, Mapping[str, Deflated]]
"""DICOM results by operating point and then by name. Those under None hold at every point."""
CONFLICT = "conflict"
DELIVERIES = {
    WAITING: Entry.delivery == WAITING,
    RELEASED: Entry.delivery == RELEASED,
    "sending": (Entry.delivery == RELEASED) & Entry.trouble.is_(None),
    "failing": (Entry.delivery == RELEASED) & Entry.trouble.is_not(None),
    SENT: Entry.delivery == SENT,
}
FEEDBACK = {
    "confirmed": Entry.diagnosis.is_not(None),
    "unconfirmed": Entry.diagnosis.is_(None),
    CONFLICT: Entry.diagnosis == CONFLICT,
    "contributed": Entry.contributed.is_(True),
}
NO_SUCH = "There is no such reading among yours. It may have been deleted."
RETENTION = Actor("(retention)", admin=True)


@dataclass(frozen=True)
class Search:
    words: str = ""
    verdict: str = ""
    delivery: str = ""
    """One of `DELIVERIES`."""
    feedback: str = ""
    """One of `FEEDBACK`."""
    clinician: str = ""


@dataclass(frozen=True)
class Outgoing:
    """A reading's DICOM results, and whether they may go to the PACS with no clinician's release."""

    files: FilesByPoint = field(default_factory=dict)
    at_once: bool = False
    scan: scans.Rows | None = None
    """Stored with the entry, where nobody is waiting for the verdict."""


def record(database: Database, actor: Actor, examined: Examined) -> Result:
    """The result with its id, once it is safely stored."""
    result, entry = new_entry(actor, examined)
    with database.begin() as session:
        add(session, actor, entry, result, Outgoing())
    return result


def new_entry(actor: Actor, examined: Examined) -> tuple[Result, Entry]:
    result = replace(examined.result, id=uuid.uuid4().hex)
    patient = (examined.study and examined.study.patient) or result.patient or Patient("", "", "")
    study = examined.study or Study(result.source, ())
    texts = {
        "asked_by": actor.name,
        "source": result.source,
        "patient_name": patient.name,
        "patient_id": patient.id,
        "study_date": patient.study_date,
        "study_time": study.time,
        "accession": study.accession,
    }
    entry = Entry(id=result.id, account_id=actor.account_id, **{name: storable(text) for name, text in texts.items()})
    entry.words, entry.corrects = matching.searchable(result.source, patient.name, patient.id, study.accession), False
    if result.status == "refused":
        entry.verdict, entry.finding = "refused", result.message
    else:
        entry.series_uid = result.series.uid and storable(result.series.uid)
        entry.series, entry.scan = storable(_series_of(result)), _scan_of(examined, study)
        entry.positive, entry.probability = result.positive, result.probabilities[result.positive]
        entry.model, entry.model_hash = result.model, result.model_hash
        _state_verdict(entry, result)
    return result, entry


def add(session: Session, actor: Actor, entry: Entry, result: Result, outgoing: Outgoing) -> None:
    entry.delivery = (RELEASED if outgoing.at_once else WAITING) if outgoing.files else None
    session.add(entry)
    session.flush()
    session.add(StoredResult(entry_id=entry.id, version=stored.VERSION, content=stored.pack(result)))
    add_files(session, entry, outgoing.files)
    if outgoing.scan:
        outgoing.scan.add(session, entry.id)
    actor.did(session, "reading" if result.status == "read" else "refusal", entry.id)


def add_files(session: Session, entry: Entry, files: FilesByPoint) -> None:
    session.add_all(
        DicomResult(entry_id=entry.id, name=name, content=content.packed, operating_point=point)
        for point, own in files.items()
        for name, content in own.items()
    )


def visible_to(actor: Actor) -> ColumnElement[bool]:
    """What a PACS sent is nobody's own, and any clinician may have to release it."""
    # Written with OR, SQLite would fetch and sort every such row to show the newest few.
    return true() if actor.admin else func.coalesce(Entry.account_id, actor.account_id) == actor.account_id


@contextlib.contextmanager
def opened(database: Database, actor: Actor, key: str, alone: bool = False) -> Iterator[tuple[Session, Entry]]:
    """A transaction on one entry. An attempt on another's is answered as if it were not there, and audited."""
    try:
        with database.begin(alone) as session:
            query = select(Entry, visible_to(actor)).where(Entry.id == key)
            if not (key.isalnum() and (found := session.execute(query).first())):
                raise Missing(NO_SUCH)
            entry, visible = found
            if not visible:
                raise Denied(NO_SUCH)
            yield session, entry
    except Denied:
        audit.note(database, actor, "denied", key)
        raise


def worklist(database: Database, actor: Actor, search: Search, start: int, count: int, action: str) -> Sequence[Entry]:
    """Newest first."""
    exact = {Entry.verdict: search.verdict, Entry.asked_by: search.clinician}
    conditions = [column == storable(value) for column, value in exact.items() if value]
    states = ((DELIVERIES, search.delivery), (FEEDBACK, search.feedback))
    conditions += [known.get(state, false()) for known, state in states if state]
    conditions += matching.conditions(search.words)
    query = select(Entry).where(visible_to(actor), Entry.superseded_by.is_(None), *conditions)
    with database.begin() as session:
        actor.did(session, action)
        return session.scalars(query.order_by(Entry.created.desc(), Entry.id).offset(start).limit(count)).all()


def open_entry(database: Database, actor: Actor, key: str) -> tuple[Entry, Result]:
    with opened(database, actor, key) as (session, entry):
        actor.did(session, "view", key)
        return entry, result_of(session, entry)


def entry_of(database: Database, actor: Actor, key: str) -> Entry:
    """Its row alone, for a page that already shows the reading. So this is not audited as a view."""
    with opened(database, actor, key) as (_, entry):
        return entry


def still_there(database: Database, keys: Sequence[str]) -> set[str]:
    with database.begin() as session:
        return set(session.scalars(select(Entry.id).where(Entry.id.in_(keys))))


def note_export(database: Database, actor: Actor, key: str, how: str, report: str = "") -> None:
    """A report's text is kept as it was given out."""
    with opened(database, actor, key) as (session, _):
        actor.did(session, f"export-{how}", key)
        if report:
            session.add(Report(entry_id=key, clinician=actor.name, how=how, text=storable(report)))


def reports_of(database: Database, entry: Entry) -> Sequence[Report]:
    """Newest first."""
    with database.begin() as session:
        return session.scalars(select(Report).filter_by(entry_id=entry.id).order_by(Report.id.desc())).all()


def superseded_by(database: Database, actor: Actor, key: str) -> Sequence[Entry]:
    """Oldest first."""
    query = select(Entry).where(Entry.superseded_by == key, visible_to(actor)).order_by(Entry.created)
    with database.begin() as session:
        return session.scalars(query).all()


def result_of(session: Session, entry: Entry, rejected: Sequence[int] | None = None) -> Result:
    """At the operating point that was last chosen, and without the lesions that were `rejected`."""
    if (result := _as_stored(session, entry)).status == "refused":
        return result
    return reject(at_each_point(result)[str(entry.operating_point)], entry.rejected if rejected is None else rejected)


def choose_point(database: Database, actor: Actor, key: str, name: str) -> None:
    with opened(database, actor, key, alone=True) as (session, entry):
        move_to_point(session, actor, entry, name)


def move_to_point(session: Session, actor: Actor, entry: Entry, name: str) -> None:
    """Make the verdict at that operating point the one that is listed, counted and released."""
    if name == entry.operating_point:
        return
    result = _as_stored(session, entry)
    if result.status == "refused" or name not in at_each_point(result):
        raise ChoiceError("This reading has no such operating point.")
    if cause := _why_settled(session, entry):
        raise ChoiceError(f"The operating point stays at “{entry.operating_point}”: {cause}.")
    _state_verdict(entry, at_each_point(result)[name])
    actor.did(session, "choose-point", entry.id)


def _why_settled(session: Session, entry: Entry) -> str | None:
    if entry.superseded_by:
        return "this reading is superseded"
    if entry.delivery not in (None, WAITING):
        return "the results were released at it"
    for_a_point = (DicomResult.entry_id == entry.id, DicomResult.operating_point.is_not(None))
    if entry.delivery and not session.scalar(select(DicomResult.name).where(*for_a_point).limit(1)):
        return "the DICOM results were made at it alone"
    return None


def may_delete(actor: Actor, entry: Entry) -> bool:
    return actor.admin or entry.account_id == actor.account_id


def remove(database: Database, actor: Actor, key: str) -> None:
    with opened(database, actor, key) as (session, entry):
        if not may_delete(actor, entry):
            raise Denied("Only an admin can delete a study that came from the PACS.")
        _remove(session, actor, [key])


def remove_older(database: Database, days: int) -> None:
    old = select(Entry.id).where(Entry.created < now() - timedelta(days=days)).limit(10)
    while True:
        with database.begin() as session:
            if not (keys := session.scalars(old).all()):
                return
            _remove(session, RETENTION, keys)


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL, which DICOM pads with."""
    return text.replace("\0", "")


def _remove(session: Session, actor: Actor, keys: Sequence[str]) -> None:
    """With the entries that they supersede, which no list would show."""
    for column in (Entry.superseded_by, Entry.id):
        for key in session.scalars(delete(Entry).where(column.in_(keys)).returning(Entry.id)).all():
            actor.did(session, "delete", key)


def _as_stored(session: Session, entry: Entry) -> Result:
    if not (row := session.get(StoredResult, entry.id)):
        raise Missing(NO_SUCH)
    return stored.unpack(row.content, row.version)


def _state_verdict(entry: Entry, reading: Reading) -> None:
    entry.operating_point, entry.verdict, entry.finding = reading.operating_point.name, reading.verdict, reading.summary


def _series_of(reading: Reading) -> str:
    series, count = reading.series, len(reading.slices)
    named = f"{'' if series.number is None else f'Series {series.number}'} {series.description}".strip()
    return ", ".join(filter(None, (named, "1 image" if count == 1 else f"{count} images")))


def _scan_of(examined: Examined, study: Study) -> str:
    """A DICOM study is known by its header, whichever series was read. Anything else is known by its pixels."""
    if study.patient and (study.uid or study.patient.id):
        facts = repr((study.uid, study.patient.id or study.patient.name, study.patient.study_date)).encode()
    else:
        slices = examined.scan.slices if examined.scan else ()
        facts = slices[len(slices) // 2].grey().tobytes()
    return hashlib.sha256(facts).hexdigest()[:32]
