"""Each clinician's diagnosis is kept, readings of one study are known as such, and searches find more."""

import sqlalchemy as sa
from alembic import op

from groundglass.records.matching import searchable

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("history", sa.Column("study_time", sa.Text(), nullable=False, server_default=""))
    op.add_column("history", sa.Column("series", sa.Text(), nullable=False, server_default=""))
    op.add_column("history", sa.Column("scan", sa.Text(), nullable=True))
    _fill_in_history()
    op.create_index(op.f("ix_history_scan"), "history", ["scan"])
    op.create_table(
        "diagnoses",
        sa.Column("entry_id", sa.Text(), nullable=False),
        sa.Column("clinician", sa.Text(), nullable=False),
        sa.Column("diagnosis", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["entry_id"], ["history.id"], name=op.f("fk_diagnoses_entry_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entry_id", "clinician", name=op.f("pk_diagnoses")),
    )
    # The audit trail knows who gave a diagnosis last.
    op.execute("""
        INSERT INTO diagnoses (entry_id, clinician, diagnosis)
        SELECT history.id, coalesce(audit.actor, asked_by), diagnosis FROM history
        LEFT JOIN (
            SELECT subject, max(id) AS id FROM audit WHERE action IN ('feedback', 'contribute') GROUP BY subject
        ) AS latest ON latest.subject = history.id
        LEFT JOIN audit ON audit.id = latest.id
        WHERE diagnosis IS NOT NULL
    """)
    op.create_table(
        "searches",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("account_id", sa.Integer(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name=op.f("fk_searches_account_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_searches")),
    )
    if op.get_bind().dialect.name == "sqlite":
        with op.batch_alter_table("credentials", recreate="always", table_kwargs={"sqlite_autoincrement": True}):
            pass


def _fill_in_history() -> None:
    """These entries have no Study Instance UID, so a patient's readings of one day and order are one study."""
    connection = op.get_bind()
    rows = connection.execute(
        sa.text("SELECT id, source, patient_name, patient_id, accession, study_date, series_uid FROM history")
    )
    changes = [
        {
            "id": row.id,
            "words": searchable(row.source, row.patient_name, row.patient_id, row.accession),
            "scan": f"{row.patient_id} {row.study_date} {row.accession}" if row.patient_id else row.series_uid,
        }
        for row in rows
    ]
    if changes:
        connection.execute(sa.text("UPDATE history SET words = :words, scan = :scan WHERE id = :id"), changes)
