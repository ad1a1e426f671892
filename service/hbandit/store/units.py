"""Finding a unit's decisions, remembering where its feedback went, and erasing it."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Executable,
    Table,
    Text,
    bindparam,
    cast,
    delete,
    func,
    literal_column,
    select,
    update,
)

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.observations import Source
from hbandit.store.tables import attributions, corrections, decisions, feedback, observations


class Attribution(NamedTuple):
    unit: str
    feedback_id: str
    payoff: float
    decision_id: str | None
    received_at: float
    arm: str | None = None
    metrics: str | None = None
    named: str | None = None


def turn_at(time: float) -> int:
    """In a local experiment a unit's turns are times, since its decisions arrive in any order."""
    return round(time * 1e6)


@cache
def _latest(dialect: Dialect, active: bool, of_arm: bool) -> Executable:
    """A key is the last turn to look at, in 18 digits, and then the unit."""
    key = dialect.each_text()
    query = select(decisions.c.decision_id).where(
        decisions.c.experiment_id == bindparam("experiment"),
        decisions.c.unit == func.substr(key, literal_column("19")),
        decisions.c.turn <= cast(func.substr(key, literal_column("1"), literal_column("18")), BigInteger),
    )
    if active:
        query = query.where(decisions.c.active)
    if of_arm:
        # Unlike LIKE, this tells upper from lower case on both databases.
        query = query.where(
            func.replace(decisions.c.choices, bindparam("choice", type_=Text), "") != decisions.c.choices
        )
    return select(key, query.order_by(decisions.c.turn.desc()).limit(1).scalar_subquery())


async def latest(
    transaction: Transaction,
    experiment_id: int,
    units: Collection[tuple[str, float | None]],
    *,
    active: bool = False,
    arm: str | None = None,
) -> dict[tuple[str, float | None], str]:
    """The id of each unit's latest decision; if asked, of those that are active or that chose `arm`.

    In a local experiment, a time beside the unit leaves out the decisions after it.
    """
    keys = {
        (unit, time): f"{10**18 - 1 if time is None else max(0, turn_at(time)):018}{unit}"
        for unit, time in units
    }
    parameters = {"experiment": experiment_id, "keys": transaction.dialect.texts(keys.values())}
    if arm is not None:
        parameters["choice"] = f"[{orjson.dumps(arm).decode()},"
    found = await transaction.execute(_latest(transaction.dialect, active, arm is not None), parameters)
    ids = dict(found.all())
    return {asked: ids[key] for asked, key in keys.items() if ids[key] is not None}


@cache
def _attributions(dialect: Dialect) -> Executable:
    query = select(*(attributions.c[name] for name in Attribution._fields)).where(
        attributions.c.experiment_id == bindparam("experiment"),
        attributions.c.feedback_id.in_(select(dialect.each_text("ids"))),
    )
    return dialect.look_up(query, attributions.c.unit)


async def attributed(
    transaction: Transaction, experiment_id: int, keys: Collection[tuple[str, str]]
) -> dict[tuple[str, str], Attribution]:
    """By unit and feedback id."""
    ids = transaction.dialect.texts({feedback_id for _, feedback_id in keys})
    parameters = {"experiment": experiment_id, "keys": list({unit for unit, _ in keys}), "ids": ids}
    return {
        (row[0], row[1]): Attribution(*row)
        for row in await transaction.execute(_attributions(transaction.dialect), parameters)
    }


async def attribute(transaction: Transaction, experiment_id: int, rows: Sequence[Attribution]) -> None:
    await transaction.insert(attributions, experiment_id, [row._asdict() for row in rows], "keep")


def _of(table: Table, experiment_id: int, unit: str) -> ColumnElement[bool]:
    return (table.c.experiment_id == experiment_id) & (table.c.unit == unit)


async def decision_ids(transaction: Transaction, experiment_id: int, unit: str) -> list[str]:
    query = select(decisions.c.decision_id).where(_of(decisions, experiment_id, unit))
    return list((await transaction.execute(query)).scalars())


async def erase(
    transaction: Transaction, experiment_id: int, unit: str, ids: Collection[str], positions: Collection[int]
) -> None:
    """Blank the unit's decisions, which have `ids`, and its observations, which have `positions`.

    An observation keeps its checksum, so that the log still follows from one row to the next.
    """
    for table, name, keys in ((feedback, "decision_id", ids), (corrections, "position", positions)):
        statement = delete(table).where(
            table.c.experiment_id == experiment_id, table.c[name] == bindparam("key")
        )
        await transaction.execute_each(statement, [{"key": key} for key in keys])
    await transaction.execute(delete(attributions).where(_of(attributions, experiment_id, unit)))
    blank: dict[str, Any] = {"unit": None, "context": None}
    await transaction.execute_each(
        update(observations)
        .where(observations.c.experiment_id == experiment_id, observations.c.position == bindparam("key"))
        .values(**blank, payoff=0, metrics=None, source=Source.ERASED.value),
        [{"key": key} for key in positions],
    )
    await transaction.execute(
        update(decisions)
        .where(_of(decisions, experiment_id, unit))
        .values(**blank, turn=None, probabilities=None, fingerprint=0, closed=True)
    )
