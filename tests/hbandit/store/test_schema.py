import asyncio
import re
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from hbandit.engine.core import migrate
from hbandit.refusals import DatabaseUnavailable
from hbandit.settings import ServiceSettings
from hbandit.store import schema
from hbandit.store.database import Database
from hbandit.store.tables import metadata
from tests.support.server import Server


def test_the_migrations_build_the_schema_that_the_code_expects(database_url):
    def is_no_shard(name, *_):
        """A Citus coordinator holds its own copy of `experiments`."""
        return not re.fullmatch(r"experiments_\d+", name or "")

    def differences(connection):
        options = {"version_table": schema.VERSION_TABLE, "include_name": is_no_shard}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, metadata)

    async def migrate_and_compare():
        database = Database(ServiceSettings(database_url=database_url))
        try:
            await schema.migrate(database)
            async with database.write(timeout=60) as transaction:
                return await transaction.connection.run_sync(differences)
        finally:
            await database.close()

    assert asyncio.run(migrate_and_compare()) == []


def test_a_url_is_taken_as_users_paste_it(postgres):
    with Server(postgres.new_database().replace("postgresql:", "postgres:") + "?sslmode=disable") as server:
        assert server.get("/readyz") == {"status": "ok"}


def test_a_file_that_cannot_be_opened_leaves_no_thread_to_fail_later(tmp_path, monkeypatch):
    failures = []
    monkeypatch.setattr(threading, "excepthook", failures.append)
    settings = ServiceSettings(database_url=f"sqlite:///{tmp_path}/absent/hbandit.db")
    # The thread races the loop's end, so one attempt would prove little.
    for _ in range(100):
        with pytest.raises(DatabaseUnavailable):
            asyncio.run(migrate(settings))
    assert failures == []
