"""The gapless, ordered log of each experiment's observations."""

import hashlib
import struct
from collections.abc import Collection, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.experiments import Head
from hbandit.store.tables import observations


class Source(IntEnum):
    """Where an observation's payoff came from."""

    FEEDBACK = 0
    DEFAULT = 1
    IMPORT = 2


class ObservationRow(NamedTuple):
    """`append` sets `position` and `checksum`."""

    decision_id: str | None
    slot: int
    arm: str
    probability: float | None
    payoff: float
    arm_set: bytes
    context: str | None
    source: int
    decided_at: float
    settled_at: float
    position: int = 0
    checksum: int = 0

    def checksum_after(self, previous: int) -> int:
        """The running checksum of all that a policy learns from. Part of the stored format."""
        # Adding 0.0 drops the sign of a zero, as SQLite does.
        numbers = struct.pack("<qhdd", previous, self.slot, self.probability or 0.0, self.payoff + 0.0)
        packed = b"%b%b%b\0%b" % (numbers, self.arm_set, self.arm.encode(), (self.context or "").encode())
        return int.from_bytes(hashlib.blake2b(packed, digest_size=8).digest(), signed=True)


_WHOLE = select(*(observations.c[name] for name in ObservationRow._fields)).where(
    observations.c.experiment_id == bindparam("experiment")
)
_RANGE = (
    _WHOLE.where(observations.c.position > bindparam("after"), observations.c.position <= bindparam("until"))
    .order_by(observations.c.position)
    .limit(bindparam("most"))
)


@cache
def _insert(dialect: Dialect) -> Executable:
    return dialect.insert_many(observations, ["experiment_id", *ObservationRow._fields])


async def append(
    transaction: Transaction, experiment_id: int, head: Head, rows: Sequence[ObservationRow]
) -> list[ObservationRow]:
    """Number and insert rows under the experiment's lock. Advances `head`, which the caller then stores."""
    numbered = []
    for row in rows:
        head.position += 1
        head.checksum = row.checksum_after(head.checksum)
        numbered.append(ObservationRow._make((*row[:-2], head.position, head.checksum)))
    if numbered:
        values = [{"experiment_id": experiment_id, **row._asdict()} for row in numbered]
        await transaction.execute_many(_insert(transaction.dialect), values)
    return numbered


async def between(
    transaction: Transaction, experiment_id: int, after: int, until: int, most: int
) -> list[ObservationRow]:
    """The first rows with `after` < position ≤ `until` that retention has left, in order."""
    rows = await transaction.execute(
        _RANGE, {"experiment": experiment_id, "after": after, "until": until, "most": most}
    )
    return list(map(ObservationRow._make, rows.all()))


async def first_position(transaction: Transaction, experiment_id: int) -> int | None:
    """Above 1 once retention has pruned the start of the log."""
    statement = _WHOLE.with_only_columns(observations.c.position).order_by(observations.c.position).limit(1)
    return (await transaction.execute(statement, {"experiment": experiment_id})).scalar()


@cache
def _of_decisions(dialect: Dialect) -> Executable:
    return dialect.look_up(_WHOLE, observations.c.decision_id)


async def of_decisions(
    transaction: Transaction, experiment_id: int, ids: Collection[str]
) -> list[ObservationRow]:
    parameters = {"experiment": experiment_id, "keys": list(ids)}
    return list(
        map(ObservationRow._make, await transaction.execute(_of_decisions(transaction.dialect), parameters))
    )
