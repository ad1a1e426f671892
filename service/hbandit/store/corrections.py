"""Numbered changes to the log's payoffs. They lie over its rows, so a model can read it as of any number."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, insert, select, update

from hbandit.store.database import Transaction
from hbandit.store.experiments import Head, next_number, now
from hbandit.store.observations import Correction, ObservationRow
from hbandit.store.tables import corrections, snapshots, voids


class Void(NamedTuple):
    """Voids what was decided in a stretch of time: in a part of the log, and all that is not yet in it."""

    number: int
    decided_from: float
    decided_to: float
    arm: str | None
    first_position: int
    last_position: int

    def covers(self, decided_at: float, arm: str) -> bool:
        return self.decided_from <= decided_at < self.decided_to and self.arm in (None, arm)

    def overlaps(self, other: "Void") -> bool:
        in_time = self.decided_from < other.decided_to and other.decided_from < self.decided_to
        return in_time and (None in (self.arm, other.arm) or self.arm == other.arm)


_OF_EXPERIMENT = corrections.c.experiment_id == bindparam("experiment")
_THROUGH = select(corrections.c.position, *(corrections.c[name] for name in Correction._fields)).where(
    # Adding 0 keeps the planner on the primary key.
    _OF_EXPERIMENT,
    corrections.c.number + 0 <= bindparam("through"),
)
_IN_RANGE = _THROUGH.where(corrections.c.position.between(bindparam("first"), bindparam("last")))
_VOIDS = select(*(voids.c[name] for name in Void._fields)).where(
    voids.c.experiment_id == bindparam("experiment"), voids.c.number <= bindparam("through")
)
_OUTDATE = (
    update(snapshots)
    .where(
        snapshots.c.experiment_id == bindparam("experiment"),
        snapshots.c.position >= bindparam("first"),
        ~snapshots.c.outdated,
    )
    .values(outdated=True)
)


async def add(
    transaction: Transaction, experiment_id: int, head: Head, by_position: Mapping[int, Correction]
) -> None:
    """Give them one new number, under the experiment's lock. The caller then stores `head`."""
    if by_position:
        number = next_number(head.last_number, await now(transaction))
        rows = [
            {"position": position, **each._asdict(), "number": number}
            for position, each in by_position.items()
        ]
        await transaction.insert(corrections, experiment_id, rows)
        await _advance(transaction, experiment_id, head, number, min(by_position))


async def add_void(transaction: Transaction, experiment_id: int, head: Head, void: Void) -> None:
    """As `add`."""
    void = void._replace(number=next_number(head.last_number, await now(transaction)))
    await transaction.execute(insert(voids).values(experiment_id=experiment_id, **void._asdict()))
    await _advance(transaction, experiment_id, head, void.number, void.first_position)


async def _advance(transaction: Transaction, experiment_id: int, head: Head, number: int, first: int) -> None:
    head.corrected = number
    await transaction.execute(_OUTDATE, {"experiment": experiment_id, "first": first})


async def voids_through(transaction: Transaction, experiment_id: int, through: int) -> list[Void]:
    if not through:
        return []
    found = await transaction.execute(_VOIDS, {"experiment": experiment_id, "through": through})
    return list(map(Void._make, found))


async def applied(
    transaction: Transaction,
    experiment_id: int,
    rows: list[ObservationRow],
    through: int,
    stretches: Sequence[Void] | None = None,
) -> list[ObservationRow]:
    """The rows, each with its last correction up to the number `through`.

    `stretches` saves a statement for a caller that has read `voids_through` already.
    """
    if not (through and rows):
        return rows
    positions = [row.position for row in rows]
    first, last = min(positions), max(positions)
    parameters = {"experiment": experiment_id, "through": through}
    if last - first < 2 * len(rows):
        found = await transaction.execute(_IN_RANGE, parameters | {"first": first, "last": last})
    else:
        found = await transaction.look_up(_THROUGH, corrections.c.position, positions, **parameters)
    if stretches is None:
        stretches = await voids_through(transaction, experiment_id, through)
    entries: list[tuple[int, Correction]] = [(position, Correction(*rest)) for position, *rest in found]
    for void in stretches:
        if void.first_position <= last and first <= void.last_position:
            entries += _entries_of(void, rows)
    latest = dict(sorted(entries, key=lambda entry: entry[1].number))
    return [row._replace(correction=latest[row.position]) if row.position in latest else row for row in rows]


def _entries_of(void: Void, rows: Iterable[ObservationRow]) -> list[tuple[int, Correction]]:
    voided = Correction(void.number, None, None, final=True)
    return [
        (row.position, voided)
        for row in rows
        if void.first_position <= row.position <= void.last_position and void.covers(row.decided_at, row.arm)
    ]


async def standing_since(transaction: Transaction, experiment_id: int, after: int) -> dict[int, bool]:
    """Whether a payoff stands, at each position that has an entry numbered above `after`. Ignores `voids`."""
    query = select(corrections.c.position, corrections.c.payoff).where(
        corrections.c.experiment_id == experiment_id, corrections.c.number > after
    )
    found = await transaction.execute(query.order_by(corrections.c.number))
    return {position: payoff is not None for position, payoff in found}


async def owners_since(transaction: Transaction, experiment_id: int, after: int) -> tuple[bool, bool]:
    """Whether an owner has voided a stretch, and whether one has set a payoff, since that number."""
    found: list[Any] = [
        select(table.c.number)
        .where(table.c.experiment_id == experiment_id, table.c.number > after, *conditions)
        .limit(1)
        .scalar_subquery()
        for table, conditions in ((voids, ()), (corrections, (corrections.c.final,)))
    ]
    voided, corrected = (await transaction.execute(select(*found))).one()
    return voided is not None, corrected is not None


async def first_changed(transaction: Transaction, experiment_id: int, after: int) -> int | None:
    """The lowest position that a correction numbered above `after` has changed."""
    lowest: list[Any] = [
        select(func.min(position + 0))
        .where(table.c.experiment_id == experiment_id, table.c.number > after)
        .scalar_subquery()
        for table, position in ((corrections, corrections.c.position), (voids, voids.c.first_position))
    ]
    found = (await transaction.execute(select(*lowest))).one()
    return min((position for position in found if position is not None), default=None)
