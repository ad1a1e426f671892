"""Feedback that no observation holds."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from hbandit.store.database import Transaction
from hbandit.store.tables import feedback


class FeedbackRow(NamedTuple):
    decision_id: str
    slot: int
    feedback_id: str
    payoff: float
    late: bool
    received_at: float
    metrics: str | None = None


_ALL = select(*feedback.c[FeedbackRow._fields]).where(feedback.c.experiment_id == bindparam("experiment"))


async def insert(transaction: Transaction, experiment_id: int, rows: Sequence[FeedbackRow]) -> None:
    await transaction.insert(feedback, experiment_id, [row._asdict() for row in rows])


async def of_decisions(
    transaction: Transaction, experiment_id: int, ids: Collection[str]
) -> list[FeedbackRow]:
    found = await transaction.look_up(_ALL, feedback.c.decision_id, ids, experiment=experiment_id)
    return [FeedbackRow(*row) for row in found]
