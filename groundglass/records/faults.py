"""What keeps a process from its work, left in the database so that the app's health check can tell of it."""

from datetime import timedelta

from sqlalchemy import select

from groundglass.records.database import Database
from groundglass.records.tables import Process, now

BELIEVED = timedelta(minutes=10)
"""A process repeats its fault more often than this, so that one which was stopped for good is forgotten."""


def report(database: Database, process: str, fault: str | None) -> None:
    """Always a real write, so it also finds out whether the database takes any. Anyone may come to read `fault`."""
    news = {"fault": fault, "heard": now()}
    row = database.insert(Process).values(name=process, **news)
    with database.begin() as session:
        session.execute(row.on_conflict_do_update(index_elements=[Process.name], set_=news))


def current(database: Database) -> list[str]:
    with database.begin() as session:
        return sorted(filter(None, set(session.scalars(select(Process.fault).where(Process.heard > now() - BELIEVED)))))
