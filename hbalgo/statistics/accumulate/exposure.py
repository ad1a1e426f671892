"""How often each arm was offered, whether or not it was chosen, and which arms come and go."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.policy import Arrays

_MAX_ARMS = 5000
# The most that the number of arms, times that of the varying ones, may come to.
MAX_PAIRS = 1024
# Shares are counted in whole parts, so that their sums do not depend on when they are added up.
_PARTS = 2**30
ALL_PRESENT = 2**32 - 1


class Offered(NamedTuple):
    """Of the observations that offered an arm.

    Attributes:
        weighted: how many had a weight.
        parts: uniform choice's share of them.
        last: the position of the latest.
        arrivals: how many followed one that did not offer it.
    """

    weighted: int
    parts: int
    last: int
    arrivals: int

    @property
    def uniform_choices(self) -> float:
        """How many times uniform choice would be expected to choose the arm."""
        return self.parts / _PARTS


class Exposure:
    """Follows the first arms that it meets. A run of offers of the same arms costs as much as one.

    Attributes:
        varying: the arms that only some offers had. None once there are too many pairs to follow.
        present: one bit for each of them that the latest offer had.
    """

    def __init__(self) -> None:
        self.overflowed = False
        self.varying: list[str] | None = []
        self.present = ALL_PRESENT
        # The fields of `Offered`.
        self._arms: dict[str, list[int]] = {}
        # The arms of the first offer that was known.
        self._first: set[str] = set()
        self._ids: tuple[str, ...] = ()
        self._known = False
        self._run = self._weighted = self._position = 0

    def add(self, ids: tuple[str, ...], *, weighted: bool, known: bool) -> list[bool]:
        """For each arm that this offer shows to vary, whether earlier offers had it.

        An offer that is not `known` holds just the chosen arm, and may have had any other.
        """
        earlier = []
        if (ids is not self._ids and ids != self._ids) or known != self._known:
            self._end_run()
            self._ids, self._known, self.present = ids, known, ALL_PRESENT
            if known and self.varying is not None:
                offered = set(ids)
                self._first = self._first or offered
                new = sorted((offered ^ self._first).difference(self.varying))
                self.varying += new
                if len(self.varying) * len(self._first.union(self.varying)) > MAX_PAIRS:
                    self.varying, self._first = None, set()
                else:
                    earlier = [arm in self._arms for arm in new]
                    self.present = sum(1 << bit for bit, arm in enumerate(self.varying) if arm in offered)
        self._run += 1
        self._weighted += weighted
        return earlier

    def arms(self) -> Mapping[str, Offered]:
        self._end_run()
        return dict(zip(self._arms, map(Offered._make, self._arms.values()), strict=True))

    def arrays(self) -> Arrays:
        self._end_run()
        return {
            "offered_arms": pack_ids(self._arms),
            "offered": np.array(list(self._arms.values()), np.int64),
            "offers": np.array([self._position, self.overflowed], np.int64),
            "first_offer": pack_ids(sorted(self._first)),
            **({} if self.varying is None else {"varying": pack_ids(self.varying)}),
        }

    def restore(self, arrays: Arrays) -> None:
        self._arms = dict(zip(unpack_ids(arrays["offered_arms"]), arrays["offered"].tolist(), strict=True))
        self._position, self.overflowed = int(arrays["offers"][0]), bool(arrays["offers"][1])
        self._first = set(unpack_ids(arrays["first_offer"]))
        self.varying = unpack_ids(arrays["varying"]) if "varying" in arrays else None
        self._ids, self._run, self._weighted = (), 0, 0

    def _end_run(self) -> None:
        if not self._run:
            return
        before, self._position = self._position, self._position + self._run
        parts = self._run * (_PARTS // len(self._ids))
        for arm in self._ids:
            if counts := self._arms.get(arm):
                arrivals = counts[3] + (self._known and counts[2] != before)
                counts[:] = counts[0] + self._weighted, counts[1] + parts, self._position, arrivals
            elif len(self._arms) < _MAX_ARMS:
                self._arms[arm] = [self._weighted, parts, self._position, 0]
            else:
                self.overflowed = True
        self._run = self._weighted = 0
