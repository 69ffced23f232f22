"""What was typed into a search, kept for a day under a key that a URL may hold."""

import uuid

from sqlalchemy import delete, select

from groundglass.records.audit import Actor
from groundglass.records.credentials import LONGEST_LOGIN
from groundglass.records.database import Database
from groundglass.records.history import storable
from groundglass.records.tables import Search, now

LONGEST = 500


def remember(database: Database, actor: Actor, words: str) -> str | None:
    """The key, or None for an empty search."""
    if not (words := storable(words).strip()[:LONGEST]):
        return None
    with database.begin() as session:
        session.add(Search(id=(key := uuid.uuid4().hex), account_id=actor.account_id, words=words))
    return key


def recall(database: Database, actor: Actor, key: str) -> str | None:
    """None if it is another account's, or has been forgotten."""
    with database.begin() as session:
        return session.scalar(select(Search.words).filter_by(id=storable(key), account_id=actor.account_id))


def forget_old(database: Database) -> None:
    with database.begin() as session:
        session.execute(delete(Search).where(Search.created < now() - LONGEST_LOGIN))
