"""The database's tables. A change here needs a migration. Times are UTC."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import ForeignKey, Index, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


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
    """A reading or a refusal in the history. The columns beside `result` are there to list and search by."""

    __tablename__ = "history"
    __table_args__ = (Index("ix_history_account_id", "account_id", "created"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    created: Mapped[datetime] = mapped_column(default=now, index=True)
    account_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"))
    """None for a study that a PACS sent."""
    asked_by: Mapped[str]
    source: Mapped[str]
    patient_name: Mapped[str]
    patient_id: Mapped[str]
    study_date: Mapped[str]
    accession: Mapped[str]
    series_uid: Mapped[str | None]
    words: Mapped[str]
    verdict: Mapped[str]
    """Or `refused`."""
    finding: Mapped[str]
    positive: Mapped[str | None]
    probability: Mapped[float | None]
    operating_point: Mapped[str | None]
    model: Mapped[str | None]
    model_hash: Mapped[str | None]
    result: Mapped[bytes] = mapped_column(deferred=True)
    """The API's JSON, key slices included, compressed with zlib."""
    diagnosis: Mapped[str | None]
    contributed: Mapped[bool] = mapped_column(default=False)
    delivery: Mapped[str | None] = mapped_column(index=True)
    """Of its DICOM results: `waiting`, `released` or `sent`."""
    tries: Mapped[int] = mapped_column(default=0)
    next_try: Mapped[datetime] = mapped_column(default=now)
    trouble: Mapped[str | None]


class DicomResult(Table):
    __tablename__ = "dicom_results"

    entry_id: Mapped[str] = mapped_column(ForeignKey("history.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]
    """A DICOM file, compressed with zlib."""
    sent: Mapped[bool] = mapped_column(default=False)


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
