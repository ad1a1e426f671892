"""Arms as an experiment's definition holds them."""

from collections.abc import Sequence

import orjson

from hbalgo.offer import ArmSet
from hbandit.contract.fields import WireArm

# JSON longer than this takes milliseconds to prepare or to choose from.
HEAVY_BYTES = 100_000
MANY_ARMS = 500


def canonical(value: object) -> bytes:
    """JSON that does not depend on the order in which fields were sent."""
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def to_arm_set(arms: Sequence[WireArm]) -> ArmSet:
    ids = [arm if isinstance(arm, str) else arm["id"] for arm in arms]
    return ArmSet.from_columns(ids, [None if isinstance(arm, str) else arm.get("features") for arm in arms])
