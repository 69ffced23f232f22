"""Alembic runs this with the connection that `Database` has locked."""

from alembic import context

from groundglass.records.tables import Table

context.configure(context.config.attributes["connection"], target_metadata=Table.metadata, render_as_batch=True)
context.run_migrations()
