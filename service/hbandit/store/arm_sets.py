"""The arms that were offered, each set or each arm stored once.

A decision names its arms by a key. A key of 16 bytes is the digest of the set's JSON, under which the set is
stored whole. Any other key lists a reference for each arm, under which that arm's JSON is stored: the first
3 bytes of its digest or, if another arm had those first, all 8. The first bit tells which.
"""

import hashlib
import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import accumulate, chain, islice

from sqlalchemy import Executable, Integer, bindparam, case, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import arm_sets

# A set in use has an `offered_at` no older than this, plus the time for which a replica remembers it.
_RENEW_SECONDS = 600
_WHOLE_KEY_BYTES, _SHORT_BYTES, _LONG_BYTES = 16, 3, 8
_LONG_BIT = 0x80
_REFERENCE = re.compile(rb"[\x00-\x7f].{2}|[\x80-\xff].{7}", re.DOTALL)
_PAGE_REFERENCES, _PAGE_BYTES = 20_000, 4 * 2**20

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
    transaction: Transaction, experiment_id: int, arms: Iterable[bytes]
) -> dict[bytes, bytes]:
    """Store each arm's JSON, and return its reference by that. One is left out if others have both of its."""
    digests = {arm: arm_digest(arm) for arm in arms}
    references: dict[bytes, bytes] = {}
    for size, first_bit in ((_SHORT_BYTES, 0), (_LONG_BYTES, _LONG_BIT)):
        tried = {
            arm: bytes([digest[0] & ~_LONG_BIT | first_bit]) + digest[1:size]
            for arm, digest in digests.items()
            if arm not in references
        }
        await keep(transaction, {(experiment_id, reference): arm for arm, reference in tried.items()})
        _, stored = await _read(transaction, experiment_id, set(tried.values()))
        references |= {arm: reference for arm, reference in tried.items() if stored.get(reference) == arm}
    return references


def key_of(references: Iterable[bytes]) -> bytes:
    key = b"".join(references)
    return key + b"\0" if is_whole(key) else key


def is_whole(key: bytes) -> bool:
    return len(key) == _WHOLE_KEY_BYTES


def parts_of(key: bytes) -> list[bytes]:
    """What is stored for a key."""
    return [key] if is_whole(key) else _REFERENCE.findall(key)


@cache
def _contents(dialect: Dialect) -> Executable:
    """Each one's size and, unless that is over `most`, what is stored."""
    size = dialect.size(arm_sets.c.arms)
    small = case((size <= bindparam("most", type_=Integer), arm_sets.c.arms))
    query = select(arm_sets.c.digest, size.label("size"), small.label("arms")).where(_OF_EXPERIMENT)
    return dialect.look_up(query, arm_sets.c.digest)


async def _read(
    transaction: Transaction, experiment_id: int, parts: Collection[bytes], most: int = 2**30
) -> tuple[dict[bytes, int], dict[bytes, bytes]]:
    """The sizes, and the contents of those that have at most so many bytes."""
    if not parts:
        return {}, {}
    parameters = {"experiment": experiment_id, "keys": list(parts), "most": most}
    found = await transaction.execute(_contents(transaction.dialect), parameters)
    return {row[0]: row[1] for row in found}, {row[0]: row[2] for row in found if row[2] is not None}


async def first_sets(
    transaction: Transaction, experiment_id: int, keys: Iterable[bytes]
) -> dict[bytes, bytes]:
    """The sets of as many of the first keys as fit in a page's memory; at least one. `unpack` reads them."""
    parts: dict[bytes, list[bytes]] = {}
    count = 0
    for key in dict.fromkeys(keys):
        parts[key] = parts_of(key)
        if (count := count + len(parts[key])) > _PAGE_REFERENCES:
            break
    wanted = set(chain.from_iterable(parts.values()))
    sizes, stored = await _read(transaction, experiment_id, wanted, _PAGE_BYTES // max(count, 1))
    if large := sizes.keys() - stored.keys():
        totals = accumulate(sum(sizes.get(part, 0) for part in own) for own in parts.values())
        parts = dict(islice(parts.items(), 1 + sum(total < _PAGE_BYTES for total in totals)))
        large.intersection_update(chain.from_iterable(parts.values()))
        stored |= (await _read(transaction, experiment_id, large))[1]
    sets = {}
    for key, own in parts.items():
        with suppress(KeyError):
            sets[key] = stored[key] if is_whole(key) else b"[%b]" % b",".join(map(stored.__getitem__, own))
    return sets


def pack(arms_json: bytes) -> bytes:
    return zlib.compress(arms_json, 1)


def unpack(stored: bytes) -> bytes:
    return stored if stored.startswith(b"[") else zlib.decompress(stored)
