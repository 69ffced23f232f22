"""Stored results leave the history's table, and a study from a PACS gets one standing entry."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "results",
        sa.Column("entry_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["entry_id"], ["history.id"], name=op.f("fk_results_entry_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entry_id", name=op.f("pk_results")),
    )
    op.execute("INSERT INTO results (entry_id, version, content) SELECT id, 1, result FROM history")
    # In place: Alembic's batch mode would drop SQLite's table, and by the cascade all that refers to it.
    op.drop_column("history", "result")
    op.add_column("history", sa.Column("study_uid", sa.Text(), nullable=True))
    op.add_column("history", sa.Column("superseded_by", sa.Text(), nullable=True))
    op.add_column("history", sa.Column("corrects", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("history", sa.Column("late_images", sa.Integer(), nullable=False, server_default="0"))
    _fill_in_studies()
    op.create_index(op.f("ix_history_study_uid"), "history", ["study_uid"])
    some = sa.text("superseded_by IS NOT NULL")
    op.create_index("ix_history_superseded_by", "history", ["superseded_by"], sqlite_where=some, postgresql_where=some)

    op.add_column("dicom_results", sa.Column("operating_point", sa.Text(), nullable=True))
    op.create_table(
        "images",
        sa.Column("entry_id", sa.Text(), nullable=False),
        sa.Column("instance", sa.BigInteger(), nullable=False),
        sa.Column("identity", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["entry_id"], ["history.id"], name=op.f("fk_images_entry_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entry_id", "instance", name=op.f("pk_images")),
    )
    op.create_index(op.f("ix_images_instance"), "images", ["instance"])
    op.create_table(
        "processes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("fault", sa.Text(), nullable=True),
        sa.Column("heard", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_processes")),
    )


def _fill_in_studies() -> None:
    """A DICOM result's folder is named by its Study Instance UID."""
    connection = op.get_bind()
    files = connection.execute(sa.text("SELECT entry_id, min(name) FROM dicom_results GROUP BY entry_id"))
    if studies := [{"id": key, "study": name.partition("/")[0]} for key, name in files]:
        connection.execute(sa.text("UPDATE history SET study_uid = :study WHERE id = :id"), studies)
