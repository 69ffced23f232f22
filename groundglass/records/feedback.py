"""Confirmed diagnoses, and how well the models did against them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from groundglass.errors import ChoiceError
from groundglass.models.manifest import INDETERMINATE
from groundglass.records.audit import Actor
from groundglass.records.database import Database
from groundglass.records.history import opened
from groundglass.records.tables import Entry

COVID = "covid"
DIAGNOSES = {COVID: "COVID-19", "non-covid": "Not COVID-19"}


@dataclass(frozen=True)
class Share:
    hits: int
    of: int

    @property
    def interval(self) -> tuple[float, float]:
        from scipy.stats import binomtest

        return tuple(binomtest(self.hits, self.of).proportion_ci(method="wilson"))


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


def confirm(database: Database, actor: Actor, key: str, diagnosis: str, contribute: bool) -> None:
    """An empty diagnosis withdraws the feedback and the case."""
    if diagnosis and diagnosis not in DIAGNOSES:
        raise ChoiceError(f"The diagnosis must be one of: {', '.join(DIAGNOSES)}.")
    if contribute and not diagnosis:
        raise ChoiceError("A case can be contributed only with a confirmed diagnosis.")
    with opened(database, actor, key) as (session, entry):
        if entry.superseded_by:
            raise ChoiceError("This reading is superseded. Give feedback on the one that stands for it.")
        if entry.probability is None:
            raise ChoiceError("This study was not read, so there is no verdict to give feedback on.")
        entry.diagnosis, entry.contributed = diagnosis or None, contribute
        actor.did(session, "contribute" if contribute else "feedback", key)


def site_accuracy(database: Database) -> list[Accuracy]:
    """Over all clinicians. A series that was read twice counts once, by its latest reading."""
    case, group = (Entry.id, Entry.patient_id, Entry.series_uid), (Entry.model, Entry.model_hash, Entry.operating_point)
    confirmed = select(*case, *group, Entry.diagnosis, Entry.verdict, Entry.probability).where(
        Entry.diagnosis.is_not(None), Entry.positive == COVID, Entry.superseded_by.is_(None)
    )
    groups: dict[Any, dict[object, Any]] = defaultdict(dict)
    with database.begin() as session:
        for row in session.execute(confirmed.order_by(Entry.created)):
            groups[row.model, row.model_hash, row.operating_point][row.patient_id, row.series_uid or row.id] = row
    return [_accuracy(key, list(cases.values())) for key, cases in reversed(groups.items())]


def _accuracy(key: tuple[str, str, str], entries: list[Any]) -> Accuracy:
    from scipy.stats import mannwhitneyu

    ill, well = ([entry for entry in entries if (entry.diagnosis == COVID) == side] for side in (True, False))
    found = sum(entry.verdict == COVID for entry in ill)
    cleared = sum(entry.verdict not in (COVID, INDETERMINATE) for entry in well)
    doubts = sum(entry.verdict == INDETERMINATE for entry in entries)
    scores = [[entry.probability for entry in side] for side in (ill, well)]
    auc = float(mannwhitneyu(*scores).statistic) / (len(ill) * len(well)) if ill and well else None
    shares = ((found + cleared, len(entries)), (found, len(ill)), (cleared, len(well)), (doubts, len(entries)))
    right, sensitivity, specificity, indeterminate = (Share(*share) for share in shares)
    return Accuracy(*key, right, sensitivity, specificity, indeterminate, auc)
