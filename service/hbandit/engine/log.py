"""Reading the observation log, a page at a time, as what a policy learns from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

import orjson

from hbalgo import Observation, Offer
from hbalgo.offer import ArmSet
from hbandit.engine.arm_sets import HEAVY_BYTES, from_stored, to_arm_set
from hbandit.store import arm_sets, observations
from hbandit.store.database import Transaction
from hbandit.store.observations import ObservationRow

PAGE_ROWS = 1000
_PAGE_BYTES = 8 * 2**20


class Page:
    """Consecutive rows of the log, with their arm sets, ready or as stored.

    Stored sets are unpacked only when asked for, so that it can happen off the event loop.
    """

    def __init__(self, rows: Sequence[ObservationRow], sets: Mapping[bytes, ArmSet | bytes]) -> None:
        self.rows = rows
        self.sets = sets
        self.heavy = any(isinstance(arms, bytes) and len(arms) > HEAVY_BYTES // 4 for arms in sets.values())
        self._unpack = lru_cache(maxsize=16)(lambda stored: to_arm_set(from_stored(stored)))

    def observation(self, row: ObservationRow) -> Observation:
        arms = self.sets[row.arm_set]
        offer = Offer(
            self._unpack(arms) if isinstance(arms, bytes) else arms, orjson.loads(row.context or "{}")
        )
        return Observation(offer, row.arm, row.payoff, row.probability, row.slot)

    def __iter__(self) -> Iterator[Observation]:
        return map(self.observation, self.rows)


async def load_sets(
    transaction: Transaction, experiment_id: int, digests: Sequence[bytes]
) -> dict[bytes, bytes]:
    """The stored sets of as many of the first `digests` as fit in a page's memory; at least one."""
    wanted = list(dict.fromkeys(digests))
    sets: dict[bytes, bytes] = {}
    asked, step, size = 0, 4, 0
    while asked < len(wanted) and size < _PAGE_BYTES:
        found = await arm_sets.by_digests(transaction, experiment_id, wanted[asked : asked + step])
        sets |= found
        size += sum(map(len, found.values()))
        asked, step = asked + step, step * 4
    return sets


async def read_page(transaction: Transaction, experiment_id: int, after: int, until: int) -> Page:
    """The next rows past the position `after`, and none past `until`."""
    rows = await observations.between(transaction, experiment_id, after, min(until, after + PAGE_ROWS))
    sets = await load_sets(transaction, experiment_id, [row.arm_set for row in rows])
    return Page(list(takewhile(lambda row: row.arm_set in sets, rows)), sets)
