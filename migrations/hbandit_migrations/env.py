"""Runs revisions inside the transaction that `hbandit.store.schema.migrate` holds."""

from alembic import context

attributes = context.config.attributes
context.configure(connection=attributes["connection"], version_table=attributes["version_table"])
context.run_migrations()
