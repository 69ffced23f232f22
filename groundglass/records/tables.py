"""The database's tables. A change here needs a migration. Times are UTC."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, MetaData, Text, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

WAITING, RELEASED, SENT, WITHDRAWN = "waiting", "released", "sent", "withdrawn"
_SUPERSEDED = text("superseded_by IS NOT NULL")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Table(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {str: Text}
    # SQLite can alter only constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )


class Account(Table):
    __tablename__ = "accounts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    role: Mapped[str]
    disabled: Mapped[bool] = mapped_column(default=False)


class Credential(Table):
    """A browser's login or an API token. Only the secret's hash is kept."""

    __tablename__ = "credentials"
    # Or SQLite gives a revoked token's number to the next one, which an old page's Revoke would then end.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    account: Mapped[Account] = relationship(lazy="joined")
    kind: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str]
    created: Mapped[datetime] = mapped_column(default=now)
    used: Mapped[datetime] = mapped_column(default=now)


class Counter(Table):
    """Failed logins, counted where every worker and replica sees them."""

    __tablename__ = "counters"

    key: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]
    expires: Mapped[float]


class Secret(Table):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class Entry(Table):
    """A reading or a refusal in the history: what it is listed and searched by. Keep large values out of it."""

    __tablename__ = "history"
    __table_args__ = (
        Index("ix_history_account_id", "account_id", "created"),
        Index("ix_history_superseded_by", "superseded_by", sqlite_where=_SUPERSEDED, postgresql_where=_SUPERSEDED),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    created: Mapped[datetime] = mapped_column(default=now, index=True)
    account_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    """None for a study that a PACS sent."""
    asked_by: Mapped[str]
    source: Mapped[str]
    patient_name: Mapped[str]
    patient_id: Mapped[str] = mapped_column(index=True)
    study_date: Mapped[str]
    study_time: Mapped[str] = mapped_column(default="")
    accession: Mapped[str]
    series_uid: Mapped[str | None]
    series: Mapped[str] = mapped_column(default="")
    """In words, to tell two readings of one study apart."""
    scan: Mapped[str | None] = mapped_column(index=True)
    """The same for every reading of one study, however it came."""
    words: Mapped[str]
    """See `matching`."""
    verdict: Mapped[str]
    """Or `refused`."""
    finding: Mapped[str]
    positive: Mapped[str | None]
    probability: Mapped[float | None]
    operating_point: Mapped[str | None]
    """The one last chosen. The verdict and the finding are those at it."""
    model: Mapped[str | None]
    model_hash: Mapped[str | None]
    diagnosis: Mapped[str | None]
    """The one that its clinicians confirmed, or `conflict`."""
    contributed: Mapped[bool] = mapped_column(default=False)
    delivery: Mapped[str | None] = mapped_column(index=True)
    """Of its DICOM results: `waiting`, `released`, `sent`, or `withdrawn` if superseded on the way."""
    tries: Mapped[int] = mapped_column(default=0)
    next_try: Mapped[datetime] = mapped_column(default=now)
    trouble: Mapped[str | None]
    study_uid: Mapped[str | None] = mapped_column(index=True)
    """Only of a study from a PACS."""
    superseded_by: Mapped[str | None]
    """The entry that now stands for its study. Lists leave a superseded one out."""
    corrects: Mapped[bool] = mapped_column(default=False)
    """Results of an entry that it supersedes were released to the PACS."""
    late_images: Mapped[int] = mapped_column(default=0)
    """Images of its study that came too late to be read with the others."""
    rejected: Mapped[list[int]] = mapped_column(JSON, default=list)
    """The numbers of the lesions that clinicians rejected. The stored result stays the model's own."""
    rejected_in_results: Mapped[list[int]] = mapped_column(JSON, default=list)
    """The same, as it was when its DICOM results were made."""


class StoredResult(Table):
    """Apart from its entry, because SQLite reads through a large value to reach the columns after it."""

    __tablename__ = "results"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    version: Mapped[int]
    content: Mapped[bytes]
    """See `stored`."""


class Scan(Table):
    """What the viewer and the DICOM results need of a reading. It may go sooner than its entry."""

    __tablename__ = "scans"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    content: Mapped[bytes]
    """See `scans`."""


class Plane(Table):
    __tablename__ = "planes"

    entry_id: Mapped[str] = mapped_column(ForeignKey("scans.entry_id", ondelete="CASCADE"), primary_key=True)
    turn: Mapped[int] = mapped_column(primary_key=True)
    """In the order in which they are sent."""
    slice: Mapped[int]
    content: Mapped[bytes]


class Report(Table):
    """A report's text as it was printed or copied."""

    __tablename__ = "reports"

    id: Mapped[int] = mapped_column(primary_key=True)
    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), index=True)
    time: Mapped[datetime] = mapped_column(default=now)
    clinician: Mapped[str]
    how: Mapped[str]
    text: Mapped[str]


class Diagnosis(Table):
    """What one clinician confirmed on one entry."""

    __tablename__ = "diagnoses"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    clinician: Mapped[str] = mapped_column(primary_key=True)
    diagnosis: Mapped[str]


class Search(Table):
    """What was typed into a search, so that a URL can stand for it without naming a patient."""

    __tablename__ = "searches"

    id: Mapped[str] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    words: Mapped[str]
    created: Mapped[datetime] = mapped_column(default=now)


class Image(Table):
    """An image that a PACS sent, as digests, by which it is known if it comes again."""

    __tablename__ = "images"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    instance: Mapped[int] = mapped_column(BigInteger, primary_key=True, index=True)
    identity: Mapped[int] = mapped_column(BigInteger)


class DicomResult(Table):
    __tablename__ = "dicom_results"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]
    """A DICOM file, compressed with zlib."""
    sent: Mapped[bool] = mapped_column(default=False)
    operating_point: Mapped[str | None]
    """Of a file that states a verdict, where there is one such file for each point."""


class Process(Table):
    """A listener or the app, and what keeps it from its work."""

    __tablename__ = "processes"

    name: Mapped[str] = mapped_column(primary_key=True)
    fault: Mapped[str | None]
    heard: Mapped[datetime]


class Event(Table):
    """The audit trail. It names a reading by its id alone, and outlives it."""

    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    address: Mapped[str]
    request_id: Mapped[str]
