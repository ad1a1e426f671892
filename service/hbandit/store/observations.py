"""The gapless, ordered log of each experiment's observations."""

import hashlib
import struct
from collections.abc import Collection, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Executable, Select, bindparam, case, func, null, select, update

from hbandit.store.bulk import insert_rows
from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.experiments import Head
from hbandit.store.tables import observations


class Source(IntEnum):
    """Where the payoff came from that an observation was appended with. The last two have none."""

    FEEDBACK = 0
    DEFAULT = 1
    IMPORT = 2
    CORRECTION = 3
    VOID = 4
    ERASED = 5


class Correction(NamedTuple):
    """What has replaced an observation's payoff and metrics. A payoff of None voids it.

    It is `silent` if it only says anew what the choice's silence counts as.
    """

    number: int
    payoff: float | None
    metrics: str | None
    final: bool
    silent: bool | None = None


class ObservationRow(NamedTuple):
    """`append` sets `position` and `checksum`, and the functions of `corrections` set `correction`."""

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
    unit: str | None = None
    control: bool | None = None
    control_share: float | None = None
    allocation: str | None = None
    metrics: str | None = None
    weight: float | None = None
    position: int = 0
    checksum: int = 0
    correction: Correction | None = None

    @property
    def standing_payoff(self) -> float | None:
        """The payoff that now stands. None if the observation is void."""
        if self.correction is not None:
            return self.correction.payoff
        return self.payoff if self.source < Source.VOID else None

    @property
    def standing_metrics(self) -> str | None:
        return self.metrics if self.correction is None else self.correction.metrics

    @property
    def is_silence(self) -> bool:
        return self.source == Source.DEFAULT if self.correction is None else bool(self.correction.silent)

    @property
    def final(self) -> bool:
        """Whether a correction has closed the choice to feedback."""
        return self.source >= Source.CORRECTION or (self.correction is not None and self.correction.final)

    def checksum_after(self, previous: int) -> int:
        """The running checksum of what was appended for a policy to learn. Part of the stored format."""
        # Adding 0.0 drops the sign of a zero, as SQLite does.
        numbers = struct.pack("<qhdd", previous, self.slot, self.probability or 0.0, self.payoff + 0.0)
        packed = b"%b%b%b\0%b" % (numbers, self.arm_set, self.arm.encode(), (self.context or "").encode())
        if self.control or self.allocation or self.metrics:
            packed += orjson.dumps([bool(self.control), self.allocation, self.metrics])
        return int.from_bytes(hashlib.blake2b(packed, digest_size=8).digest(), signed=True)

    def follows(self, previous: int) -> bool:
        """Whether it continues a log with that checksum. An erased row has only its checksum left."""
        return self.source == Source.ERASED or self.checksum_after(previous) == self.checksum


_STORED = ObservationRow._fields[:-1]
_OF_EXPERIMENT = observations.c.experiment_id == bindparam("experiment")
_WHOLE = select(*(observations.c[name] for name in _STORED)).where(_OF_EXPERIMENT)
_BRIEF = select(
    *(null().label(name) if name == "context" else observations.c[name] for name in _STORED)
).where(_OF_EXPERIMENT)
_AFTER = observations.c.position > bindparam("after")


def _range(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    within = query.where(_AFTER, observations.c.position <= bindparam("until"))
    return within.order_by(observations.c.position).limit(bindparam("most"))


async def _rows(transaction: Transaction, statement: Executable, **parameters: Any) -> list[ObservationRow]:
    return [ObservationRow(*row) for row in (await transaction.execute(statement, parameters)).all()]


async def append(
    transaction: Transaction, experiment_id: int, head: Head, rows: Sequence[ObservationRow]
) -> list[ObservationRow]:
    """Number and insert rows under the experiment's lock. Advances `head`, which the caller then stores."""
    numbered = []
    for row in rows:
        head.position += 1
        head.checksum = row.checksum_after(head.checksum)
        head.voided += row.source >= Source.VOID
        numbered.append(ObservationRow._make((*row[:-3], head.position, head.checksum, None)))
    await insert_rows(transaction, observations, _STORED, numbered, experiment_id=experiment_id)
    return numbered


@cache
def _between(dialect: Dialect) -> Executable:
    size = dialect.size(observations.c.context, observations.c.allocation, observations.c.metrics)
    before = func.sum(size).over(order_by=observations.c.position, rows=(None, 0)) - size
    sizes = _range(select(observations.c.position, before.label("before")).where(_OF_EXPERIMENT)).subquery()
    fitting = select(func.max(sizes.c.position)).where(sizes.c.before < bindparam("most_bytes"))
    # A running sum is slow, and nearly every page fits whole.
    whole = _range(select(observations.c.position, size.label("size")).where(_OF_EXPERIMENT)).subquery()
    fits = func.coalesce(func.sum(whole.c.size), 0) < bindparam("most_bytes")
    last = select(case((fits, func.max(whole.c.position)), else_=fitting.scalar_subquery())).scalar_subquery()
    return _WHOLE.where(_AFTER, observations.c.position <= last).order_by(observations.c.position)


async def between(
    transaction: Transaction, experiment_id: int, after: int, until: int, most: int, most_bytes: int
) -> list[ObservationRow]:
    """The first rows with `after` < position ≤ `until` that retention has left; at least one, if any."""
    bounds = {"after": after, "until": until, "most": most, "most_bytes": most_bytes}
    return await _rows(transaction, _between(transaction.dialect), experiment=experiment_id, **bounds)


_BRIEF_RANGE = _range(_BRIEF)


async def briefly_between(
    transaction: Transaction, experiment_id: int, after: int, until: int, most: int
) -> list[ObservationRow]:
    """As `between`, without the contexts."""
    return await _rows(
        transaction, _BRIEF_RANGE, experiment=experiment_id, after=after, until=until, most=most
    )


async def of_decisions(
    transaction: Transaction, experiment_id: int, ids: Collection[str]
) -> list[ObservationRow]:
    """Without their contexts."""
    found = await transaction.look_up(_BRIEF, observations.c.decision_id, ids, experiment=experiment_id)
    return [ObservationRow(*row) for row in found]


async def of_unit(transaction: Transaction, experiment_id: int, unit: str) -> list[ObservationRow]:
    """Without their contexts."""
    return await _rows(transaction, _BRIEF.where(observations.c.unit == unit), experiment=experiment_id)


_RELEASE_ID = (
    update(observations)
    .where(_OF_EXPERIMENT, observations.c.position == bindparam("at"))
    .values(decision_id=None)
)


async def release_ids(transaction: Transaction, experiment_id: int, rows: Sequence[ObservationRow]) -> None:
    """Take the decision id from rows whose id a later decision has."""
    await transaction.execute_each(
        _RELEASE_ID, [{"experiment": experiment_id, "at": row.position} for row in rows]
    )
