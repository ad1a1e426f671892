"""Feedback that no observation holds."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Executable, bindparam, select

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect
from hbandit.store.tables import feedback


class FeedbackRow(NamedTuple):
    decision_id: str
    slot: int
    feedback_id: str
    payoff: float
    late: bool
    received_at: float
    metrics: str | None = None


_OF_EXPERIMENT = feedback.c.experiment_id == bindparam("experiment")


@cache
def _insert(dialect: Dialect) -> Executable:
    return dialect.insert_many(feedback, ["experiment_id", *FeedbackRow._fields])


async def insert(transaction: Transaction, experiment_id: int, rows: Sequence[FeedbackRow]) -> None:
    if rows:
        values = [{"experiment_id": experiment_id, **row._asdict()} for row in rows]
        await transaction.execute_many(_insert(transaction.dialect), values)


@cache
def _of_decisions(dialect: Dialect) -> Executable:
    query = select(*(feedback.c[name] for name in FeedbackRow._fields)).where(_OF_EXPERIMENT)
    return dialect.look_up(query, feedback.c.decision_id)


async def of_decisions(
    transaction: Transaction, experiment_id: int, ids: Collection[str]
) -> list[FeedbackRow]:
    if not ids:
        return []
    parameters = {"experiment": experiment_id, "keys": list(ids)}
    return [
        FeedbackRow(*row) for row in await transaction.execute(_of_decisions(transaction.dialect), parameters)
    ]
