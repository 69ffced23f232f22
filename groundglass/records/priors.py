"""A patient's earlier studies in the history."""

from sqlalchemy import select

from groundglass.reading.comparison import objection
from groundglass.reading.results import Reading
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import result_of, visible_to
from groundglass.records.tables import Entry

MOST_LOOKED_AT = 12


def priors_of(database: Database, actor: Actor, entry: Entry, reading: Reading) -> list[Reading]:
    """Those that the caller may see and that `reading` can be compared with: one reading a study, the latest first."""
    if not entry.patient_id or reading.coverage != "whole":
        return []
    query = (
        select(Entry)
        .filter_by(patient_id=entry.patient_id, superseded_by=None)
        .where(visible_to(actor), Entry.scan != entry.scan, Entry.study_date <= entry.study_date)
        .order_by(Entry.study_date.desc(), Entry.study_time.desc(), Entry.created.desc())
    )
    found: dict[str | None, Reading] = {}
    with database.begin() as session:
        for other in session.scalars(query.limit(MOST_LOOKED_AT)).all():
            if other.scan in found:
                continue
            if (result := result_of(session, other)).status == "read" and not objection(result, reading):
                found[other.scan] = result
    return list(found.values())
