"""The arms that were offered, each set or each arm stored once.

A decision names its arms by a key. A key of 16 bytes is the digest of the set's JSON, under which the set is
stored whole. Any other key lists a reference for each arm, under which that arm's JSON is stored: the first
3 bytes of its digest or, if another arm had those first, all 8. The first bit tells which.
"""

import hashlib
import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Executable, bindparam, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import arm_sets

# A set in use has an `offered_at` no older than this, plus the time for which a replica remembers it.
_RENEW_SECONDS = 600
_WHOLE_KEY_BYTES, _SHORT_BYTES, _LONG_BYTES = 16, 3, 8
_LONG_BIT = 0x80
# `sizes` looks no further once it has met this many arms.
_MOST_REFERENCES = 10_000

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
    """Store each set or arm under its (experiment id, key), or note that it is still in use."""
    rows = [
        {"experiment_id": experiment_id, "digest": digest, "arms": stored}
        for (experiment_id, digest), stored in sorted(sets.items())
    ]
    if rows:
        await transaction.execute_many(_insert(transaction.dialect), rows)


def arm_digest(arm_json: bytes) -> bytes:
    return hashlib.sha256(arm_json).digest()[:_LONG_BYTES]


async def keep_arms(
    transaction: Transaction, experiment_id: int, arms: Mapping[bytes, bytes]
) -> dict[bytes, bytes]:
    """Store each arm's JSON, which is given by its `arm_digest`, and return its reference.

    An arm is left out if others have both of its references.
    """
    references: dict[bytes, bytes] = {}
    for size, first_bit in ((_SHORT_BYTES, 0), (_LONG_BYTES, _LONG_BIT)):
        tried = {
            digest: bytes([digest[0] & ~_LONG_BIT | first_bit]) + digest[1:size]
            for digest in arms.keys() - references
        }
        await keep(
            transaction, {(experiment_id, reference): arms[digest] for digest, reference in tried.items()}
        )
        stored = await _read(transaction, _contents, experiment_id, set(tried.values()))
        references |= {
            digest: reference for digest, reference in tried.items() if stored.get(reference) == arms[digest]
        }
    return references


def key_of(references: Iterable[bytes]) -> bytes:
    key = b"".join(references)
    return key + b"\0" if len(key) == _WHOLE_KEY_BYTES else key


def _parts(key: bytes) -> Iterator[bytes]:
    """What is stored for a key."""
    if len(key) == _WHOLE_KEY_BYTES:
        yield key
        return
    start = 0
    while start + _SHORT_BYTES <= len(key):
        end = start + (_LONG_BYTES if key[start] & _LONG_BIT else _SHORT_BYTES)
        yield key[start:end]
        start = end


@cache
def _contents(dialect: Dialect) -> Executable:
    return dialect.look_up(
        select(arm_sets.c.digest, arm_sets.c.arms).where(_OF_EXPERIMENT), arm_sets.c.digest
    )


@cache
def _sizes(dialect: Dialect) -> Executable:
    query = select(arm_sets.c.digest, dialect.size(arm_sets.c.arms).label("size")).where(_OF_EXPERIMENT)
    return dialect.look_up(query, arm_sets.c.digest)


async def _read(
    transaction: Transaction,
    query: Callable[[Dialect], Executable],
    experiment_id: int,
    parts: Collection[bytes],
) -> dict[bytes, Any]:
    if not parts:
        return {}
    found = await transaction.execute(
        query(transaction.dialect), {"experiment": experiment_id, "keys": list(parts)}
    )
    return dict(found.all())


async def by_digests(
    transaction: Transaction, experiment_id: int, keys: Collection[bytes]
) -> dict[bytes, bytes]:
    """Each key's set, in a form that `unpack` turns into JSON."""
    parts = {key: list(_parts(key)) for key in keys}
    stored = await _read(transaction, _contents, experiment_id, set(chain.from_iterable(parts.values())))
    sets = {}
    for key, own in parts.items():
        with suppress(KeyError):
            sets[key] = (
                stored[key]
                if len(key) == _WHOLE_KEY_BYTES
                else b"[%b]" % b",".join([stored[part] for part in own])
            )
    return sets


async def sizes(transaction: Transaction, experiment_id: int, keys: Iterable[bytes]) -> dict[bytes, float]:
    """The bytes that `by_digests` gives for each key. Infinite for those that are too many to ask for."""
    found = dict.fromkeys(keys, math.inf)
    parts: dict[bytes, list[bytes]] = {}
    count = 0
    for key in found:
        parts[key] = list(_parts(key))
        if (count := count + len(parts[key])) > _MOST_REFERENCES:
            break
    stored = await _read(transaction, _sizes, experiment_id, set(chain.from_iterable(parts.values())))
    return found | {key: sum(stored.get(part, 0) for part in own) for key, own in parts.items()}


def pack(arms_json: bytes) -> bytes:
    return zlib.compress(arms_json, 1)


def unpack(stored: bytes) -> bytes:
    return stored if stored.startswith(b"[") else zlib.decompress(stored)
