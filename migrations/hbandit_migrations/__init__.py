"""Alembic revisions. They import no live code, so that each keeps doing what it did when released."""
