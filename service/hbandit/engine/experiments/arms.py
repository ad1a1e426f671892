"""Arms as the wire, the store and a policy each need them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import orjson

from hbalgo.offer import ArmSet
from hbandit.contract.fields import WireArm
from hbandit.store import arm_sets

# JSON longer than this takes milliseconds to prepare or to choose from.
HEAVY_BYTES = 100_000
MANY_ARMS = 500


def canonical(value: object) -> bytes:
    """JSON that does not depend on the order in which fields were sent."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def canonical_arms(arms: Sequence[WireArm]) -> bytes:
    """The same as `canonical`, in short calls, between which a thread lets go of the interpreter."""
    parts = (canonical(arms[start : start + MANY_ARMS])[1:-1] for start in range(0, len(arms), MANY_ARMS))
    return b"[%b]" % b",".join(parts)


def digest_of(arms_json: bytes) -> bytes:
    return hashlib.sha256(arms_json).digest()[:16]


def to_arm_set(arms: Sequence[WireArm]) -> ArmSet:
    ids = [arm if isinstance(arm, str) else arm["id"] for arm in arms]
    return ArmSet.from_columns(ids, [None if isinstance(arm, str) else arm.get("features") for arm in arms])


def from_stored(stored: bytes) -> list[WireArm]:
    arms: list[WireArm] = orjson.loads(arm_sets.unpack(stored))
    return arms


@dataclass(frozen=True, slots=True)
class PreparedArms:
    """`arm_digests` is set if the arms may be stored one by one. `stored` is then not yet compressed."""

    digest: bytes
    stored: bytes
    json_bytes: int
    arms: ArmSet
    arm_digests: Sequence[bytes] | None = None

    @classmethod
    def of(cls, arms: Sequence[WireArm], arms_json: bytes) -> Self:
        """Raises `InvalidInput` for arms that make no set."""
        return cls(digest_of(arms_json), arm_sets.pack(arms_json), len(arms_json), to_arm_set(arms))

    @classmethod
    def one_by_one(cls, arms: Sequence[WireArm], arms_json: bytes) -> Self:
        digests = [arm_sets.arm_digest(canonical(arm)) for arm in arms]
        return cls(digest_of(arms_json), arms_json, len(arms_json), to_arm_set(arms), digests)

    def whole(self) -> Self:
        if self.arm_digests is None:
            return self
        return replace(self, stored=arm_sets.pack(self.stored), arm_digests=None)

    def memory(self) -> int:
        """A rough size, with room for what policies derive from the arms."""
        return 2000 + 6 * self.json_bytes + 300 * len(self.arms)
