"""Reading the observation log, a page at a time, as what a policy learns from."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

from hbalgo import Observation
from hbandit.engine.experiments.arms import HEAVY_BYTES
from hbandit.engine.experiments.experiment import Experiment
from hbandit.engine.experiments.kinds import decided_at
from hbandit.engine.offers import particulars
from hbandit.engine.offers.arms import Offered, from_store
from hbandit.store import arm_sets, corrections, experiments, observations
from hbandit.store.database import Database, Transaction
from hbandit.store.experiments import Head
from hbandit.store.observations import ObservationRow

PAGE_ROWS = 1000
_PAGE_BYTES = 4 * 2**20
# Putting sets with so many arms together holds the event loop for some milliseconds.
_PREPARED_ARMS = 20_000
# Finds, by experiment and key, an arm set that need not be read from the database.
Prepared = Callable[[int, bytes], Offered | None]


class Gone(Exception):
    """The experiment was deleted. Its name may belong to another by now."""


class Page:
    """Consecutive rows of the log, with their arm sets: `sets` as stored, or `ready` for use.

    Stored sets are unpacked only when asked for, so that it can happen off the event loop. A page is fresh
    if this process has just appended its rows: their checksums hold, and several followers will take it.
    """

    def __init__(
        self,
        rows: Sequence[ObservationRow],
        sets: Mapping[bytes, bytes],
        ready: Mapping[bytes, Offered] | None = None,
        *,
        is_fresh: bool = False,
    ) -> None:
        self.rows = rows
        self.sets = sets
        self.ready = ready = ready or {}
        self.heavy = any(len(each) > HEAVY_BYTES // 4 for each in sets.values()) or any(
            each.is_heavy for each in ready.values()
        )
        self.is_fresh = is_fresh
        remembered = lru_cache(2 if self.heavy else 64)
        arms = remembered(lambda key: (ready.get(key) or from_store(sets[key])).arms)
        # The slots of a decision share one offer.
        self._offer = remembered(lambda key, stored: particulars.unpack(arms(key), stored))
        is_small = sum(map(len, sets.values())) < HEAVY_BYTES // 4 and not self.heavy
        self._shared: dict[int, Observation] | None = {} if is_fresh and is_small else None

    def observation(self, row: ObservationRow) -> Observation | None:
        """None for a row that no policy learns: a void one, or one of the control's group."""
        if self._shared and row.position in self._shared:
            return self._shared[row.position]
        if (payoff := row.standing_payoff) is None or row.control:
            return None
        offer = self._offer(row.arm_set, row.context)
        observation = Observation(offer, row.arm, payoff, row.probability, row.slot, decided_at(row))
        if self._shared is not None:
            self._shared[row.position] = observation
        return observation


async def read_head(transaction: Transaction, experiment: Experiment) -> tuple[Experiment, Head] | None:
    """The experiment as it now stands, and the end of its log. None once it is deleted."""
    if (progress := await experiments.progress(transaction, experiment.id)) is None:
        return None
    stamp, head = progress
    if stamp != experiment.stamp and (row := await experiments.by_id(transaction, experiment.id)):
        experiment = Experiment(row)
    return experiment, head


async def read_page(
    transaction: Transaction,
    experiment_id: int,
    after: int,
    until: int,
    corrected: int,
    most: int = PAGE_ROWS,
    prepared: Prepared | None = None,
) -> Page:
    """The next rows that retention has left past the position `after`, and none past `until`.

    They have the corrections up to the number `corrected`.
    """
    rows = await observations.between(transaction, experiment_id, after, until, most, _PAGE_BYTES)
    keys = list(dict.fromkeys(row.arm_set for row in rows))
    ready = _all_prepared(prepared, experiment_id, keys) if prepared else {}
    sets = {} if ready else await arm_sets.first_sets(transaction, experiment_id, keys)
    rows = list(takewhile(lambda row: row.arm_set in (ready or sets), rows))
    return Page(await corrections.applied(transaction, experiment_id, rows, corrected), sets, ready)


def _all_prepared(prepared: Prepared, experiment_id: int, keys: Sequence[bytes]) -> dict[bytes, Offered]:
    """The sets of as many of the first keys as make a page, or none unless all of those are at hand."""
    ready, arms = {}, 0
    for key in keys:
        if (found := prepared(experiment_id, key)) is None:
            return {}
        ready[key] = found
        if (arms := arms + len(found.ids)) > _PREPARED_ARMS:
            break
    return ready


async def pages(
    database: Database,
    experiment_id: int,
    after: int,
    until: int,
    corrected: int | None = None,
    most: int = PAGE_ROWS,
) -> AsyncIterator[Page]:
    """Each page in turn, with no transaction open between them.

    `corrected` defaults to the last correction at the start. Raises `Gone` for a deleted experiment: it
    loses rows, and a pass must not end as if it were whole.
    """
    while after < until:
        async with database.read() as transaction:
            if (progress := await experiments.progress(transaction, experiment_id)) is None:
                raise Gone
            corrected = progress[1].corrected if corrected is None else corrected
            page = await read_page(transaction, experiment_id, after, until, corrected, most)
        if not page.rows:
            return
        yield page
        after = page.rows[-1].position
