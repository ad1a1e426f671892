"""Bringing the schema up to date, and checking that it is."""

import secrets
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import (
    BigInteger,
    Connection,
    Executable,
    Text,
    bindparam,
    cast,
    column,
    delete,
    func,
    insert,
    select,
    table,
    text,
)

from hbandit.refusals import Invalid, Unavailable
from hbandit.store.database import Database, Transaction
from hbandit.store.primary import HAS_CITUS
from hbandit.store.tables import decision_counts, experiments, log_heads, metadata

_MIGRATION_LOCK = int.from_bytes(b"hbandit")
_MIGRATION_SECONDS = 6 * 3600
# Not Alembic's default, which another application in the same database may use.
VERSION_TABLE = "hbandit_version"
_VERSION = table(VERSION_TABLE, column("version_num", Text))
_REVISION = select(_VERSION)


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


async def migrate(database: Database, *, distribute: bool = False) -> str:
    """Upgrade in one transaction and return the revision. Replicas that start together take turns.

    With `distribute`, or if the older tables are distributed, every table ends up so.
    """
    async with database.write(_MIGRATION_SECONDS) as transaction:
        if distribute and (database.path or not await transaction.execute(text(HAS_CITUS))):
            raise Invalid(
                "distributing needs Citus: set HBANDIT_DATABASE_URL to its coordinator, "
                "and run CREATE EXTENSION citus in that database"
            )
        if database.path is None:
            await transaction.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        await transaction.connection.run_sync(_upgrade)
        if distribute or transaction.dialect.is_sharded:
            await _distribute(transaction)
    return _revisions()[0]


async def _distribute(transaction: Transaction) -> None:
    """Copy `experiments` to every node, and put all other rows of an experiment on one."""
    calls = {
        experiments.name: "create_reference_table('{}')",
        log_heads.name: "create_distributed_table('{}', 'experiment_id', colocate_with => 'none')",
    }
    beside = f"create_distributed_table('{{}}', 'experiment_id', colocate_with => '{log_heads.name}')"
    query = text("SELECT logicalrelid::text FROM pg_dist_partition WHERE repmodel = 't' OR partmethod = 'h'")
    done = (await transaction.execute(query)).scalars()
    for name, call in (calls | {name: beside for name in metadata.tables if name not in calls}).items():
        if name not in done:
            await transaction.execute(text(f"SELECT {call.format(name)}"))
            await transaction.execute(
                select(func.truncate_local_data_after_distributing_table(text(f"'{name}'")))
            )


@cache
def _probe(is_sharded: bool) -> tuple[Executable, Executable]:
    """Add and remove a real row, so that the commit needs the disk and any synchronous standby."""
    if is_sharded:
        # On the coordinator. A worker that is down is no reason to send the others' experiments nothing.
        mark = cast(bindparam("mark", type_=BigInteger), Text)
        return insert(_VERSION).values(version_num=mark), delete(_VERSION).filter_by(version_num=mark)
    # No experiment has id 0.
    row = {"experiment_id": 0, "writer": bindparam("mark"), "decisions": 0}
    return insert(decision_counts).values(row), delete(decision_counts).filter_by(**row)


async def check_writable(transaction: Transaction) -> None:
    """Fails on a database that cannot commit a write, and on one that a later version has migrated."""
    parameters = {"mark": secrets.randbits(63)}
    for statement in _probe(transaction.dialect.is_sharded):
        await transaction.execute(statement, parameters)
    _refuse_newer((await transaction.execute(_REVISION)).scalar())
