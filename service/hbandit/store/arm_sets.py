"""Arm sets, each stored once under the digest of its JSON."""

import zlib
from collections.abc import Collection, Mapping
from functools import cache

from sqlalchemy import Executable, bindparam, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import arm_sets

# A set in use has an `offered_at` no older than this, plus the time for which a replica remembers it.
_RENEW_SECONDS = 600

_OF_EXPERIMENT = arm_sets.c.experiment_id == bindparam("experiment")


@cache
def _insert(dialect: Dialect) -> Executable:
    statement = dialect.insert_many(
        arm_sets, ["experiment_id", "digest", "arms"], offered_at=lambda _: dialect.now
    )
    return statement.on_conflict_do_update(
        index_elements=["experiment_id", "digest"],
        set_={"offered_at": statement.excluded.offered_at},
        where=arm_sets.c.offered_at < statement.excluded.offered_at - _RENEW_SECONDS,
    )


async def keep(transaction: Transaction, sets: Mapping[tuple[int, bytes], bytes]) -> None:
    """Store each packed set under its (experiment id, digest), or note that it is still in use."""
    rows = [
        {"experiment_id": experiment_id, "digest": digest, "arms": stored}
        for (experiment_id, digest), stored in sorted(sets.items())
    ]
    if rows:
        await transaction.execute_many(_insert(transaction.dialect), rows)


@cache
def _by_digests(dialect: Dialect) -> Executable:
    query = select(arm_sets.c.digest, arm_sets.c.arms).where(_OF_EXPERIMENT)
    return dialect.look_up(query, arm_sets.c.digest)


async def by_digests(
    transaction: Transaction, experiment_id: int, digests: Collection[bytes]
) -> dict[bytes, bytes]:
    """Each set as stored, which `unpack` turns into JSON."""
    parameters = {"experiment": experiment_id, "keys": list(digests)}
    return dict((await transaction.execute(_by_digests(transaction.dialect), parameters)).all())


@cache
def _sizes(dialect: Dialect) -> Executable:
    query = select(arm_sets.c.digest, dialect.size(arm_sets.c.arms).label("size")).where(_OF_EXPERIMENT)
    return dialect.look_up(query, arm_sets.c.digest)


async def sizes(transaction: Transaction, experiment_id: int, digests: Collection[bytes]) -> dict[bytes, int]:
    """The bytes of each set as stored."""
    parameters = {"experiment": experiment_id, "keys": list(digests)}
    return dict((await transaction.execute(_sizes(transaction.dialect), parameters)).all())


def pack(arms_json: bytes) -> bytes:
    return zlib.compress(arms_json, 1)


def unpack(stored: bytes) -> bytes:
    return zlib.decompress(stored)
