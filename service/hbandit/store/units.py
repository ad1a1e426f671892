"""Finding a unit's decisions, remembering where its feedback went, and erasing it."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Executable, Table, Text, bindparam, delete, func, select, update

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


@cache
def _latest(dialect: Dialect, active: bool, of_arm: bool) -> Executable:
    unit = dialect.each_text()
    query = select(decisions.c.decision_id).where(
        decisions.c.experiment_id == bindparam("experiment"), decisions.c.unit == unit
    )
    if active:
        query = query.where(decisions.c.active)
    if of_arm:
        # Unlike LIKE, this tells upper from lower case on both databases.
        query = query.where(
            func.replace(decisions.c.choices, bindparam("choice", type_=Text), "") != decisions.c.choices
        )
    return select(unit, query.order_by(decisions.c.turn.desc()).limit(1).scalar_subquery())


async def latest(
    transaction: Transaction,
    experiment_id: int,
    units: Collection[str],
    *,
    active: bool = False,
    arm: str | None = None,
) -> dict[str, str]:
    """The id of each unit's latest decision; if asked, of those that are active or that chose `arm`."""
    parameters = {"experiment": experiment_id, "keys": transaction.dialect.texts(units)}
    if arm is not None:
        parameters["choice"] = f"[{orjson.dumps(arm).decode()},"
    found = await transaction.execute(_latest(transaction.dialect, active, arm is not None), parameters)
    return {unit: decision_id for unit, decision_id in found.all() if decision_id is not None}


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


@cache
def _attribute(dialect: Dialect) -> Executable:
    return dialect.insert_many(attributions, ["experiment_id", *Attribution._fields])


async def attribute(transaction: Transaction, experiment_id: int, rows: Sequence[Attribution]) -> None:
    if rows:
        values = [{"experiment_id": experiment_id, **row._asdict()} for row in rows]
        await transaction.execute_many(_attribute(transaction.dialect), values)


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
