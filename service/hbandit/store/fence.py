"""Makes the database refuse the writes of a release that is older than its schema.

Each write transaction begins with `guard`, which fails under a later schema, and which a migration waits for.
Version 0.1 has no guard, so a database that it has used gets triggers that know it by its connections.
Other programs, such as psql and pg_restore, write as they please.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cache

import asyncpg
from alembic.config import Config
from alembic.script import ScriptDirectory

from hbandit.refusals import Unavailable

# Not Alembic's default, which another application in the same database may use.
VERSION_TABLE = "hbandit_version"
# The schemas of version 0.1.
UNGUARDED = ("0001", "0002", "0003")
# What tells this release's connections from those of 0.1.
POSTGRES_MARK = "SET LOCAL hbandit.guarded = on"
SQLITE_MARK = "PRAGMA case_sensitive_like=ON"

_REFUSAL = "a later version of hbandit has migrated this database; upgrade this replica"
# 0.1 begins every transaction with these settings.
_UNGUARDED_ON_POSTGRES = (
    "current_setting('hbandit.guarded', true) IS DISTINCT FROM 'on' "
    "AND current_setting('enable_seqscan') = 'off' AND current_setting('jit') = 'off' "
    "AND current_setting('idle_in_transaction_session_timeout') <> '0'"
)
# 0.1 has SQLAlchemy's `floor`, which returns an integer where SQLite's own returns a real.
_UNGUARDED_ON_SQLITE = "'a' LIKE 'A' AND typeof(floor(0.5)) = 'integer'"


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "hbandit_migrations:")
    return config


@cache
def revisions() -> list[str]:
    """Those that this release knows, newest first. A later one sorts after them all."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def guard() -> str:
    """Changes no row, or breaks a constraint. It returns nothing, so it can go with BEGIN in one trip."""
    return f"UPDATE {VERSION_TABLE} SET version_num = NULL WHERE version_num > '{revisions()[0]}'"


def raise_if_refused(error: Exception) -> None:
    if isinstance(error, asyncpg.NotNullViolationError | sqlite3.IntegrityError) and VERSION_TABLE in str(
        error
    ):
        raise Unavailable("schema_too_new", _REFUSAL) from error


def lock(table: str) -> str:
    """Waits on Postgres until a table is the transaction's alone. Set a short `lock_timeout` first.

    It never waits long enough to be a deadlock's victim: that is the replica's transaction.
    """
    return (
        f"DO $$ BEGIN LOOP BEGIN LOCK TABLE {table}; EXIT; "
        "EXCEPTION WHEN lock_not_available OR deadlock_detected THEN NULL; END; END LOOP; END $$"
    )


def postgres_triggers(tables: Iterable[str]) -> Iterator[str]:
    yield (
        "CREATE OR REPLACE FUNCTION hbandit_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE '{_REFUSAL}'; END $$"
    )
    for table in tables:
        yield (
            f"CREATE TRIGGER hbandit_fence BEFORE INSERT OR UPDATE OR DELETE ON {table} "
            f"FOR EACH STATEMENT WHEN ({_UNGUARDED_ON_POSTGRES}) EXECUTE FUNCTION hbandit_refuse()"
        )


def sqlite_triggers(tables: Iterable[str]) -> Iterator[str]:
    for table in tables:
        for event in ("insert", "update", "delete"):
            # RAISE would be a broken constraint, which 0.1 answers with a 500. A bad path is a 503.
            yield (
                f"CREATE TRIGGER {table}_{event}_fence BEFORE {event} ON {table} "
                f"WHEN {_UNGUARDED_ON_SQLITE} BEGIN SELECT json_extract('0', '{_REFUSAL}'); END"
            )
