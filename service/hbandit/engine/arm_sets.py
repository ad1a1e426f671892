"""Arms as the wire, the store and a policy each need them. Repeated sets are prepared once."""

import asyncio
import hashlib
import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import orjson
from cachetools import LRUCache

from hbalgo import Arm
from hbalgo.offer import ArmSet
from hbandit.contract.fields import WireArm
from hbandit.store import arm_sets

_CACHE_BYTES = 64 * 2**20
_DIGEST_CACHE_ENTRIES = 256
# JSON longer than this takes milliseconds to prepare or to choose from.
HEAVY_BYTES = 100_000


def canonical(value: object) -> bytes:
    """JSON that does not depend on the order in which fields were sent."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def digest_of(arms_json: bytes) -> bytes:
    return hashlib.sha256(arms_json).digest()[:16]


def to_arm_set(arms: Sequence[WireArm]) -> ArmSet:
    return ArmSet(Arm(arm) if isinstance(arm, str) else Arm(arm["id"], arm.get("features")) for arm in arms)


def from_stored(stored: bytes) -> list[WireArm]:
    arms: list[WireArm] = orjson.loads(arm_sets.unpack(stored))
    return arms


@dataclass(frozen=True, slots=True)
class PreparedArms:
    digest: bytes
    stored: bytes
    json_bytes: int
    arms: ArmSet

    @classmethod
    def of(cls, arms: Sequence[WireArm], arms_json: bytes) -> Self:
        """Raises `InvalidInput` for arms that make no set."""
        return cls(digest_of(arms_json), arm_sets.pack(arms_json), len(arms_json), to_arm_set(arms))

    def memory(self) -> int:
        """A rough size, with room for what policies derive from the arms."""
        return 2000 + 6 * self.json_bytes + 300 * len(self.arms)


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
