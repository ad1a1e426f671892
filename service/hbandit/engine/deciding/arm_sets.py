"""A set of arms that is offered again is prepared only once."""

import asyncio
import marshal
from collections.abc import Sequence
from functools import lru_cache

from cachetools import LRUCache, TTLCache

from hbandit.contract.fields import WireArm
from hbandit.engine.experiments.arms import (
    HEAVY_BYTES,
    MANY_ARMS,
    PreparedArms,
    canonical,
    canonical_arms,
    digest_of,
)

_CACHE_BYTES = 64 * 2**20
_DIGEST_CACHE_ENTRIES = 256
_HUGE_SECONDS = 600


def _digest_of_packed(packed: bytes) -> bytes:
    return digest_of(canonical(marshal.loads(packed)))


class ArmSetCache:
    """The sets most recently offered on this replica, by digest."""

    def __init__(self) -> None:
        self._sets: LRUCache[bytes, PreparedArms] = LRUCache(_CACHE_BYTES, PreparedArms.memory)
        # Apart, so that they neither push out all others nor have to be prepared for every request.
        self._huge_sets: TTLCache[bytes, PreparedArms] = TTLCache(2, ttl=_HUGE_SECONDS)
        self._digest_of_packed = lru_cache(_DIGEST_CACHE_ENTRIES)(_digest_of_packed)

    async def digest(self, arms: Sequence[WireArm]) -> bytes:
        """Packing is many times quicker than writing and hashing JSON, so it is what finds a repeated set."""
        # Version 2 does not depend on which objects are shared.
        if len(arms) <= MANY_ARMS and len(packed := marshal.dumps(list(arms), 2)) < HEAVY_BYTES:
            return self._digest_of_packed(packed)
        return await asyncio.to_thread(lambda: digest_of(canonical_arms(arms)))

    def get(self, digest: bytes) -> PreparedArms | None:
        try:
            return self._sets[digest]
        except KeyError:
            return self._huge_sets.get(digest)

    async def prepare(self, arms: Sequence[WireArm]) -> PreparedArms:
        if len(arms) <= MANY_ARMS and len(arms_json := canonical(arms)) < HEAVY_BYTES:
            prepared = PreparedArms.of(arms, arms_json)
        else:
            prepared = await asyncio.to_thread(lambda: PreparedArms.of(arms, canonical_arms(arms)))
        (self._sets if prepared.memory() <= _CACHE_BYTES // 2 else self._huge_sets)[prepared.digest] = (
            prepared
        )
        return prepared
