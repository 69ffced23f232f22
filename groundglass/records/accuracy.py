"""How well the models did against the diagnoses that clinicians confirmed."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import select

from groundglass.models.manifest import INDETERMINATE
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.feedback import COVID
from groundglass.records.history import CONFLICT, visible_to
from groundglass.records.tables import Entry
from groundglass.statistics import Share, auc


@dataclass(frozen=True)
class Accuracy:
    """An indeterminate verdict is never counted as right."""

    model: str
    model_hash: str
    operating_point: str
    right: Share
    sensitivity: Share
    specificity: Share
    indeterminate: Share
    auc: float | None


@dataclass(frozen=True)
class SiteAccuracy:
    rows: list[Accuracy]
    conflicts: list[str | None]
    """For each study that is left out for its conflicting diagnoses, an entry that the caller may open, if any."""


def site_accuracy(database: Database, actor: Actor) -> SiteAccuracy:
    """Over all clinicians. A study counts once in a row, by its latest confirmed reading."""
    group = (Entry.model, Entry.model_hash, Entry.operating_point)
    said = (Entry.diagnosis, Entry.verdict, Entry.probability, visible_to(actor).label("visible"))
    confirmed = select(Entry.id, Entry.scan, *group, *said).where(
        Entry.diagnosis.is_not(None), Entry.positive == COVID, Entry.superseded_by.is_(None)
    )
    scans: dict[str, list[Any]] = defaultdict(list)
    with database.begin() as session:
        for row in session.execute(confirmed.order_by(Entry.created)):
            scans[row.scan or row.id].append(row)
    groups: dict[Any, dict[str, Any]] = defaultdict(dict)
    conflicts = []
    for scan, rows in scans.items():
        if any(row.diagnosis == CONFLICT or row.diagnosis != rows[0].diagnosis for row in rows):
            conflicts.append(next((row.id for row in rows if row.visible), None))
            continue
        for row in rows:
            groups[row.model, row.model_hash, row.operating_point][scan] = row
    return SiteAccuracy([_accuracy(key, list(cases.values())) for key, cases in reversed(groups.items())], conflicts)


def _accuracy(key: tuple[str, str, str], entries: list[Any]) -> Accuracy:
    positive, negative = ([entry for entry in entries if (entry.diagnosis == COVID) == side] for side in (True, False))
    found = sum(entry.verdict == COVID for entry in positive)
    cleared = sum(entry.verdict not in (COVID, INDETERMINATE) for entry in negative)
    doubts = sum(entry.verdict == INDETERMINATE for entry in entries)
    truth, scores = np.array([e.diagnosis == COVID for e in entries]), np.array([e.probability for e in entries])
    area = float(auc(np.ones((1, len(entries))), truth, scores)[0]) if positive and negative else None
    shares = ((found + cleared, len(entries)), (found, len(positive)), (cleared, len(negative)), (doubts, len(entries)))
    right, sensitivity, specificity, indeterminate = (Share(*share) for share in shares)
    return Accuracy(*key, right, sensitivity, specificity, indeterminate, area)
