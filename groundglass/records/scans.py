"""A reading's slices in the history. They go with it, or sooner: then only its key slices are left."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, exc, insert, select
from sqlalchemy.orm import Session

from groundglass.arrays import Array
from groundglass.reading.planes import Planes, Scale, decode
from groundglass.reading.results import Reading
from groundglass.reading.study import Examined
from groundglass.records.database import Database
from groundglass.records.packed_scans import PackedScan
from groundglass.records.tables import WAITING, Entry, Plane, Scan, now

AT_ONCE = 16


@dataclass(frozen=True)
class Rows:
    """A scan that is ready to be stored, so that no transaction waits for its encoding."""

    scan: bytes
    planes: Planes

    @classmethod
    def of(cls, planes: Planes) -> "Rows":
        deque(planes, maxlen=0)
        return cls(PackedScan.of(planes).to_bytes(), planes)

    def add(self, session: Session, key: str) -> None:
        session.execute(insert(Scan).values(entry_id=key, content=self.scan))
        for turn, (index, content) in enumerate(self.planes):
            session.execute(insert(Plane).values(entry_id=key, turn=turn, slice=index, content=content))


def store(database: Database, key: str, planes: Planes) -> None:
    """For an entry that is in the history, unless it has been deleted since."""
    rows = Rows.of(planes)
    with contextlib.suppress(exc.IntegrityError), database.begin() as session:
        rows.add(session, key)


def is_kept(database: Database, key: str) -> bool:
    with database.begin() as session:
        return session.scalar(select(Scan.entry_id).filter_by(entry_id=key)) is not None


def scale_of(database: Database, key: str) -> Scale | None:
    packed = _packed(database, key)
    return packed.scale if packed else None


def planes_of(database: Database, key: str) -> Iterator[tuple[int, bytes]]:
    """A few in each transaction, since a browser may take its time."""
    own, sent = select(Plane.slice, Plane.content).filter_by(entry_id=key).order_by(Plane.turn).limit(AT_ONCE), 0
    while True:
        with database.begin() as session:
            if not (some := session.execute(own.where(Plane.turn >= sent)).all()):
                return
        sent += len(some)
        yield from some


def examined(database: Database, reading: Reading) -> Examined | None:
    """With the scan that it was made from, if that is still kept."""
    if not (packed := _packed(database, str(reading.id))):
        return None

    def hounsfield(index: int) -> Array:
        with database.begin() as session:
            content = session.scalars(select(Plane.content).filter_by(entry_id=reading.id, slice=index)).one()
        return decode(content, packed.scale)

    return Examined(reading, scan=packed.scan(hounsfield))


def remove_older(database: Database, days: int) -> None:
    """Never while the results await release."""
    settled = Entry.delivery.is_distinct_from(WAITING)
    old = select(Scan.entry_id).join(Entry).where(Entry.created < now() - timedelta(days=days), settled).limit(1)
    while True:
        with database.begin() as session:
            if not (key := session.scalar(old)):
                return
            session.execute(delete(Scan).filter_by(entry_id=key))


def _packed(database: Database, key: str) -> PackedScan | None:
    with database.begin() as session:
        content = session.scalar(select(Scan.content).filter_by(entry_id=key))
    return PackedScan.from_bytes(content) if content else None
