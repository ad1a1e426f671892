"""What the policies that remember arms by id share."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Past this a policy forgets the arms it saw longest ago, so that a churning catalogue cannot fill memory.
MAX_REMEMBERED_ARMS = 100_000


def pack_ids(ids: Iterable[str]) -> NDArray[np.uint8]:
    """Ids as bytes: an array of strings would pad each to the longest."""
    return np.frombuffer(json.dumps(list(ids)).encode(), dtype=np.uint8).copy()


def unpack_ids(packed: NDArray[Any]) -> list[str]:
    ids: list[str] = json.loads(packed.tobytes())
    return ids
