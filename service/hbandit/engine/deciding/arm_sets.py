"""A set of arms that is offered again is prepared only once."""

import asyncio
import marshal
from collections.abc import Sequence
from functools import lru_cache

from cachetools import LRUCache

from hbandit.contract.fields import WireArm
from hbandit.engine.experiments.arms import HEAVY_BYTES, PreparedArms, canonical, digest_of

_CACHE_BYTES = 64 * 2**20
_DIGEST_CACHE_ENTRIES = 256


def _digest_of_packed(packed: bytes) -> bytes:
    return digest_of(canonical(marshal.loads(packed)))


class ArmSetCache:
    """The sets most recently offered on this replica, by digest."""

    def __init__(self) -> None:
        self._sets: LRUCache[bytes, PreparedArms] = LRUCache(_CACHE_BYTES, PreparedArms.memory)
        self._digest_of_packed = lru_cache(_DIGEST_CACHE_ENTRIES)(_digest_of_packed)

    def digest(self, arms: Sequence[WireArm]) -> bytes:
        """Packing is many times quicker than writing and hashing JSON, so it is what finds a repeated set."""
        # Version 2 does not depend on which objects are shared.
        packed = marshal.dumps(list(arms), 2)
        return self._digest_of_packed(packed) if len(packed) < HEAVY_BYTES else digest_of(canonical(arms))

    def get(self, digest: bytes) -> PreparedArms | None:
        try:
            return self._sets[digest]
        except KeyError:
            return None

    async def prepare(self, arms: Sequence[WireArm]) -> PreparedArms:
        arms_json = canonical(arms)
        if len(arms_json) > HEAVY_BYTES:
            prepared = await asyncio.to_thread(PreparedArms.of, arms, arms_json)
        else:
            prepared = PreparedArms.of(arms, arms_json)
        if prepared.memory() <= _CACHE_BYTES:
            self._sets[prepared.digest] = prepared
        return prepared
