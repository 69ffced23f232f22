"""Who did what, and when. Nothing here may be given a patient's name, id or file name."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from groundglass.records.database import Database
from groundglass.records.tables import Event


@dataclass(frozen=True)
class Actor:
    """An account, or in brackets a part of the system: no account's name has brackets."""

    name: str
    account_id: int | None = None
    admin: bool = False
    address: str = ""
    request_id: str = ""

    def did(self, session: Session, action: str, subject: str = "") -> None:
        """In the transaction of the deed itself, so that neither stands without the other."""
        where = {"address": self.address, "request_id": self.request_id}
        session.add(Event(actor=self.name, action=action, subject=subject, **where))


OPERATOR = Actor("(command line)", admin=True)


def note(database: Database, actor: Actor, action: str, subject: str = "") -> None:
    with database.begin() as session:
        actor.did(session, action, subject)


def events(
    database: Database, count: int, before: int | None = None, about: str = "", after: int | None = None
) -> Sequence[Event]:
    """Newest first: those next `before` an event's id, or next `after` one. `about` is an account or a reading."""
    query = select(Event).order_by(Event.id if after else Event.id.desc()).limit(count)
    if before or after:
        query = query.where(Event.id > after if after else Event.id < before)
    if about:
        query = query.where((Event.actor == about) | (Event.subject == about))
    with database.begin() as session:
        return sorted(session.scalars(query), key=lambda event: -event.id)


def has_done(database: Database, actor: Actor, action: str, subject: str) -> bool:
    done = select(Event.id).filter_by(actor=actor.name, action=action, subject=subject).order_by(Event.id.desc())
    with database.begin() as session:
        return subject.isalnum() and session.scalar(done.limit(1)) is not None
