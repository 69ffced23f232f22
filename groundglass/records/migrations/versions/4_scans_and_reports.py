"""The history keeps a reading's slices for a time, and the reports that were given out."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "scans",
        *_going_with("scans", "history.id"),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("entry_id", name=op.f("pk_scans")),
    )
    op.create_table(
        "planes",
        *_going_with("planes", "scans.entry_id"),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("slice", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("entry_id", "turn", name=op.f("pk_planes")),
    )
    op.create_table(
        "reports",
        sa.Column("id", sa.Integer(), nullable=False),
        *_going_with("reports", "history.id"),
        sa.Column("time", sa.DateTime(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("clinician", "how", "text")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reports")),
    )
    op.create_index(op.f("ix_reports_entry_id"), "reports", ["entry_id"])


def _going_with(table: str, owner: str) -> tuple[sa.Column[str], sa.ForeignKeyConstraint]:
    key = sa.ForeignKeyConstraint(["entry_id"], [owner], name=op.f(f"fk_{table}_entry_id"), ondelete="CASCADE")
    return sa.Column("entry_id", sa.Text(), nullable=False), key
