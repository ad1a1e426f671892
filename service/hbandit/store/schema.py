"""Bringing the schema up to date, and checking that it is."""

import secrets
from functools import cache

from alembic import command
from alembic.runtime.migration import MigrationContext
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
    inspect,
    select,
    table,
    text,
)

from hbandit.refusals import Invalid, Unavailable
from hbandit.store import fence
from hbandit.store.database import Database, Transaction
from hbandit.store.fence import VERSION_TABLE as VERSION_TABLE
from hbandit.store.primary import HAS_CITUS
from hbandit.store.tables import decision_counts, experiments, log_heads, metadata

_MIGRATION_LOCK = int.from_bytes(b"hbandit")
_MIGRATION_SECONDS = 6 * 3600
_VERSION = table(VERSION_TABLE, column("version_num", Text))


def _revision(connection: Connection) -> str | None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    revision = context.get_current_revision()
    if revision is not None and revision not in fence.revisions():
        raise Unavailable(
            "schema_too_new",
            f"the database has schema {revision}, newer than this version's {fence.revisions()[0]}; "
            "upgrade hbandit, or restore a backup made before the upgrade",
        )
    return revision


def _upgrade(connection: Connection) -> None:
    if (revision := _revision(connection)) == fence.revisions()[0]:
        return
    on_postgres = connection.dialect.name == "postgresql"
    if on_postgres:
        _lock_tables(connection)
    config = fence.alembic_config()
    config.attributes.update(connection=connection, version_table=VERSION_TABLE)
    command.upgrade(config, "head")
    if revision in fence.UNGUARDED:
        for statement in (fence.postgres_triggers if on_postgres else fence.sqlite_triggers)(metadata.tables):
            connection.exec_driver_sql(statement)


def _lock_tables(connection: Connection) -> None:
    """So that no replica writes between a migration's first read and its commit."""
    present = inspect(connection).get_table_names()
    connection.exec_driver_sql("SET LOCAL lock_timeout = 300")
    for name in (VERSION_TABLE, *metadata.tables):
        if name in present:
            connection.exec_driver_sql(fence.lock(name))
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0")


async def migrate(database: Database, *, distribute: bool = False) -> str:
    """Upgrade in one transaction and return the revision. Replicas that start together take turns.

    With `distribute`, or if the older tables are distributed, every table ends up so.
    """
    async with database.write(_MIGRATION_SECONDS, guarded=False) as transaction:
        if distribute and (database.path or not await transaction.execute(text(HAS_CITUS))):
            raise Invalid(
                "distributing needs Citus: set HBANDIT_DATABASE_URL to its coordinator, "
                "and run CREATE EXTENSION citus in that database"
            )
        if database.path is None:
            await transaction.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        if is_sharded := distribute or transaction.dialect.is_sharded:
            # The fence's triggers read no table, so they are safe on a shard.
            await transaction.connection.exec_driver_sql("SET LOCAL citus.enable_unsafe_triggers = on")
            # Citus creates no function in a transaction that has changed shards in parallel.
            await transaction.connection.exec_driver_sql(
                "SET LOCAL citus.multi_shard_modify_mode = sequential"
            )
        await transaction.connection.run_sync(_upgrade)
        if is_sharded:
            await _distribute(transaction)
    return fence.revisions()[0]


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
    """Fails on a database that cannot commit a write."""
    parameters = {"mark": secrets.randbits(63)}
    for statement in _probe(transaction.dialect.is_sharded):
        await transaction.execute(statement, parameters)
