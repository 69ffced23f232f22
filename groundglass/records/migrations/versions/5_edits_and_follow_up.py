"""A clinician can reject a lesion, and a patient's earlier studies are looked up."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    for name in ("rejected", "rejected_in_results"):
        op.add_column("history", sa.Column(name, sa.JSON(), nullable=False, server_default="[]"))
    op.create_index(op.f("ix_history_patient_id"), "history", ["patient_id"])
