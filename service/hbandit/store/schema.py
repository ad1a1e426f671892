"""Bringing the schema up to date, and checking that it is."""

import secrets
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, column, delete, func, insert, select, table

from hbandit.refusals import Unavailable
from hbandit.store.database import Database, Transaction
from hbandit.store.tables import decision_counts

_MIGRATION_LOCK = int.from_bytes(b"hbandit")
_MIGRATION_SECONDS = 6 * 3600
# Not Alembic's default, which another application in the same database may use.
VERSION_TABLE = "hbandit_version"


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "hbandit_migrations:")
    return config


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision not in _revisions():
        raise Unavailable(
            "schema_too_new",
            f"the database has schema {revision}, newer than this version's {_revisions()[0]}; "
            "upgrade hbandit, or restore a backup made before the upgrade",
        )


def _upgrade(connection: Connection) -> None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    _refuse_newer(context.get_current_revision())
    config = _config()
    config.attributes.update(connection=connection, version_table=VERSION_TABLE)
    command.upgrade(config, "head")


async def migrate(database: Database) -> str:
    """Upgrade in one transaction and return the revision. Replicas that start together take turns."""
    async with database.write(_MIGRATION_SECONDS) as transaction:
        if database.path is None:
            await transaction.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        await transaction.connection.run_sync(_upgrade)
    return _revisions()[0]


async def check_writable(transaction: Transaction) -> None:
    """Fails on a database that cannot commit a write, and on one that a later version has migrated."""
    # A real row, so that the commit needs the disk and any synchronous standby. No experiment has id 0.
    row = {"experiment_id": 0, "writer": secrets.randbits(63), "decisions": 0}
    await transaction.execute(insert(decision_counts).values(row))
    await transaction.execute(delete(decision_counts).filter_by(**row))
    revision = await transaction.execute(select(table(VERSION_TABLE, column("version_num"))))
    _refuse_newer(revision.scalar())
