"""Reading the observation log, a page at a time, as what a policy learns from."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

import orjson

from hbalgo import Observation, Offer
from hbalgo.offer import ArmSet
from hbandit.engine.experiments.arms import HEAVY_BYTES, from_stored, to_arm_set
from hbandit.store import arm_sets, experiments, observations
from hbandit.store.database import Database, Transaction
from hbandit.store.observations import ObservationRow

PAGE_ROWS = 1000
_PAGE_BYTES = 8 * 2**20


class Gone(Exception):
    """The experiment was deleted. Its name may belong to another by now."""


class Page:
    """Consecutive rows of the log, with their arm sets: `sets` as stored, or `ready` for use.

    Stored sets are unpacked only when asked for, so that it can happen off the event loop.
    """

    def __init__(
        self,
        rows: Sequence[ObservationRow],
        sets: Mapping[bytes, bytes],
        ready: Mapping[bytes, ArmSet] | None = None,
    ) -> None:
        self.rows = rows
        self.sets = sets
        self.heavy = any(len(stored) > HEAVY_BYTES // 4 for stored in sets.values())
        self._ready = ready or {}
        self._unpack = lru_cache(maxsize=16)(lambda digest: to_arm_set(from_stored(sets[digest])))

    def observation(self, row: ObservationRow) -> Observation:
        arms = self._ready.get(row.arm_set) or self._unpack(row.arm_set)
        offer = Offer(arms, orjson.loads(row.context or "{}"))
        return Observation(offer, row.arm, row.payoff, row.probability, row.slot)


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
    """The next rows that retention has left past the position `after`, and none past `until`."""
    rows = await observations.between(transaction, experiment_id, after, until, PAGE_ROWS)
    sets = await load_sets(transaction, experiment_id, [row.arm_set for row in rows])
    return Page(list(takewhile(lambda row: row.arm_set in sets, rows)), sets)


async def pages(database: Database, experiment_id: int, after: int, until: int) -> AsyncIterator[Page]:
    """Each page in turn, with no transaction open between them.

    Raises `Gone` for a deleted experiment: it loses rows, and a pass must not end as if it were whole.
    """
    while after < until:
        async with database.read() as transaction:
            if await experiments.progress(transaction, experiment_id) is None:
                raise Gone
            page = await read_page(transaction, experiment_id, after, until)
        if not page.rows:
            return
        yield page
        after = page.rows[-1].position
