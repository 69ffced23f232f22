"""The diagnoses that clinicians confirm. Each clinician has their own, so that none overwrites another's."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from groundglass.errors import ChoiceError
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import CONFLICT, opened
from groundglass.records.tables import Diagnosis, Entry

COVID = "covid"
DIAGNOSES = {COVID: "COVID-19", "non-covid": "Not COVID-19"}
STALE = "The feedback was changed elsewhere after this page was opened. Reload the page to see it as it is now."


@dataclass(frozen=True)
class Feedback:
    """On one entry, as one clinician sees it."""

    diagnosis: str
    """Their own, or empty."""
    contributed: bool
    others: dict[str, str]
    """By clinician, on any reading of the same study."""

    @property
    def state(self) -> str:
        """A form sends this back, so that a page which is out of date changes nothing."""
        return _state(self.diagnosis, self.contributed)

    @property
    def conflict(self) -> bool:
        return len({self.diagnosis, *self.others.values()} - {""}) > 1


def given(database: Database, actor: Actor, entry: Entry) -> Feedback:
    with database.begin() as session:
        return _given(session, actor, entry)


def confirm(
    database: Database, actor: Actor, key: str, diagnosis: str, contribute: bool, seen: str | None = None
) -> Feedback:
    """An empty diagnosis withdraws the clinician's own, and the case. `seen` is the state that their page showed."""
    if diagnosis and diagnosis not in DIAGNOSES:
        raise ChoiceError(f"The diagnosis must be one of: {', '.join(DIAGNOSES)}.")
    with opened(database, actor, key, alone=True) as (session, entry):
        if entry.superseded_by:
            raise ChoiceError("This reading is superseded. Give feedback on the one that stands for it.")
        if entry.probability is None:
            raise ChoiceError("This study was not read, so there is no verdict to give feedback on.")
        before = _given(session, actor, entry)
        if seen not in (None, before.state) and before.state != _state(diagnosis, contribute and bool(diagnosis)):
            raise ChoiceError(STALE)
        if contribute and not diagnosis and not entry.contributed and seen in (None, before.state):
            raise ChoiceError("A case can be contributed only with a confirmed diagnosis. Choose one first.")
        entry.contributed = contribute and bool(diagnosis)
        _set_diagnosis(session, actor, entry, diagnosis)
        actor.did(session, "contribute" if entry.contributed else "withdraw" if before.contributed else "feedback", key)
        return _given(session, actor, entry)


def withdraw(database: Database, actor: Actor, key: str) -> None:
    """The case is no longer contributed. Its diagnoses stay."""
    with opened(database, actor, key) as (session, entry):
        if entry.contributed:
            entry.contributed = False
            actor.did(session, "withdraw", key)


def carry_over(session: Session, old: Entry, new: Entry) -> None:
    """To the entry that supersedes `old`."""
    session.execute(update(Diagnosis).filter_by(entry_id=old.id).values(entry_id=new.id))
    new.diagnosis, new.contributed = old.diagnosis, old.contributed


def _state(diagnosis: str, contributed: bool) -> str:
    return f"{diagnosis}/{'contributed' * contributed}"


def _of_its_study(entry: Entry) -> ColumnElement[bool]:
    return (Entry.scan == entry.scan) & Entry.superseded_by.is_(None) if entry.scan else Entry.id == entry.id


def _given(session: Session, actor: Actor, entry: Entry) -> Feedback:
    rows = session.scalars(select(Diagnosis).join(Entry).where(_of_its_study(entry))).all()
    said = {row.clinician: row.diagnosis for row in rows}
    return Feedback(said.pop(actor.name, ""), entry.contributed, said)


def _set_diagnosis(session: Session, actor: Actor, entry: Entry, diagnosis: str) -> None:
    """A clinician has one diagnosis for a study, so it also replaces theirs on its other readings."""
    theirs = select(Entry).join(Diagnosis).where(_of_its_study(entry), Diagnosis.clinician == actor.name)
    for one in {entry, *session.scalars(theirs)}:
        session.execute(delete(Diagnosis).filter_by(entry_id=one.id, clinician=actor.name))
        if diagnosis:
            session.add(Diagnosis(entry_id=one.id, clinician=actor.name, diagnosis=diagnosis))
        said = set(session.scalars(select(Diagnosis.diagnosis).filter_by(entry_id=one.id)))
        one.diagnosis = CONFLICT if len(said) > 1 else next(iter(said), None)
        one.contributed &= one.diagnosis is not None
