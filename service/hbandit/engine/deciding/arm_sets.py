"""A set of arms that is offered again is prepared only once."""

import asyncio
from collections.abc import Sequence

from cachetools import LRUCache, TTLCache

from hbandit.contract.fields import WireArm
from hbandit.engine.experiments.arms import (
    HEAVY_BYTES,
    MANY_ARMS,
    PreparedArms,
    canonical,
    canonical_arms,
)

_CACHE_BYTES = 64 * 2**20
_HUGE_SECONDS = 600
_LISTED_KEYS = 10_000


async def json_of(arms: Sequence[WireArm]) -> bytes:
    return canonical(arms) if len(arms) <= MANY_ARMS else await asyncio.to_thread(canonical_arms, arms)


class ArmSetCache:
    """The sets most recently offered on this replica, by digest."""

    def __init__(self) -> None:
        self._sets: LRUCache[bytes, PreparedArms] = LRUCache(_CACHE_BYTES, PreparedArms.memory)
        # Apart, so that they neither push out all others nor have to be prepared for every request.
        self._huge_sets: TTLCache[bytes, PreparedArms] = TTLCache(2, ttl=_HUGE_SECONDS)
        # By experiment and key, the digests of the sets that were stored arm by arm.
        self.listed: LRUCache[tuple[int, bytes], bytes] = LRUCache(_LISTED_KEYS)

    def by_key(self, experiment_id: int, key: bytes) -> PreparedArms | None:
        """The set that a decision names."""
        return self._get(self.listed.get((experiment_id, key), key))

    def _get(self, digest: bytes) -> PreparedArms | None:
        return self._sets.get(digest) or (self._huge_sets.get(digest) if self._huge_sets else None)

    async def prepare(self, arms: Sequence[WireArm], digest: bytes, arms_json: bytes | None) -> PreparedArms:
        """`arms_json` is None for the experiment's own arms. Raises `InvalidInput` for arms that make no set.

        A set that comes again is stored whole, which takes least room. A new one may be from a catalogue.
        """
        if (known := self._get(digest)) is not None:
            if known.arm_digests is None:
                return known
            prepared = known.whole()
        else:
            make = PreparedArms.of if arms_json is None or len(arms) > MANY_ARMS else PreparedArms.one_by_one
            arms_json = arms_json or await json_of(arms)
            prepared = (
                make(arms, arms_json)
                if len(arms_json) < HEAVY_BYTES
                else await asyncio.to_thread(make, arms, arms_json)
            )
        cache = self._sets if prepared.memory() <= _CACHE_BYTES // 2 else self._huge_sets
        cache[digest] = prepared
        return prepared
