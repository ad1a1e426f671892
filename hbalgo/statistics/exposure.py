"""How often each arm was offered, whether or not it was chosen."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_ARMS = 5000
# Shares are counted in whole parts, so that their sums do not depend on when they are added up.
_PARTS = 2**30


class Offered(NamedTuple):
    """Of the observations that offered an arm: those with a weight, uniform choice's parts, and the last."""

    weighted: int = 0
    parts: int = 0
    last: int = 0

    @property
    def uniform_choices(self) -> float:
        """How many times uniform choice would be expected to choose the arm."""
        return self.parts / _PARTS


class Exposure:
    """Follows the first arms that it meets. A run of offers of the same arms costs as much as one."""

    def __init__(self) -> None:
        self.overflowed = False
        # The fields of `Offered`.
        self._arms: dict[str, list[int]] = {}
        self._ids: tuple[str, ...] = ()
        self._run = self._weighted = self._position = 0

    def add(self, ids: tuple[str, ...], weighted: bool) -> None:
        if ids is not self._ids and ids != self._ids:
            self._end_run()
            self._ids = ids
        self._run += 1
        self._weighted += weighted

    def arms(self) -> Mapping[str, Offered]:
        self._end_run()
        return dict(zip(self._arms, map(Offered._make, self._arms.values()), strict=True))

    def arrays(self) -> dict[str, NDArray[Any]]:
        self._end_run()
        return {
            "offered_arms": pack_ids(self._arms),
            "offered": np.array(list(self._arms.values()), np.int64),
            "offers": np.array([self._position, self.overflowed], np.int64),
        }

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arms = dict(zip(unpack_ids(arrays["offered_arms"]), arrays["offered"].tolist(), strict=True))
        self._position, self.overflowed = int(arrays["offers"][0]), bool(arrays["offers"][1])
        self._run = self._weighted = 0

    def _end_run(self) -> None:
        if not self._run:
            return
        self._position += self._run
        parts = self._run * (_PARTS // len(self._ids))
        for arm in self._ids:
            if counts := self._arms.get(arm):
                counts[:] = counts[0] + self._weighted, counts[1] + parts, self._position
            elif len(self._arms) < _MAX_ARMS:
                self._arms[arm] = [self._weighted, parts, self._position]
            else:
                self.overflowed = True
        self._run = self._weighted = 0


def pack_ids(ids: Iterable[str]) -> NDArray[np.uint8]:
    """As JSON: an array of strings would pad every id to the longest."""
    return np.array(bytearray(json.dumps(list(ids)).encode()), np.uint8)


def unpack_ids(packed: NDArray[np.uint8]) -> list[str]:
    ids: list[str] = json.loads(packed.tobytes())
    return ids
