"""What became of an experiment's newest decisions."""

from functools import cache
from typing import NamedTuple

import orjson
from sqlalchemy import Executable, Integer, bindparam, case, func, select

from hbandit.store.database import Transaction
from hbandit.store.decisions import BRIEF_BYTES
from hbandit.store.dialects import Dialect
from hbandit.store.observations import Source
from hbandit.store.tables import decisions, feedback, observations


class RecentChoice(NamedTuple):
    """An active decision's first choice.

    Attributes:
        arm: None for the control's, or among very many slots.
        delay: the seconds until its first feedback in time; None if it has had none.
        late: it had feedback after its window.
    """

    decided_at: float
    closed: bool
    arm: str | None
    delay: float | None
    late: bool


@cache
def _newest(dialect: Dialect, closed: bool) -> Executable:
    experiment = bindparam("experiment", type_=Integer)
    choices = case((dialect.size(decisions.c.choices) <= BRIEF_BYTES, decisions.c.choices)).label("choices")
    kept = [decisions.c[name] for name in ("decision_id", "decided_at", "active", "control")]
    newest = (
        select(*kept, choices)
        .where(decisions.c.experiment_id == experiment, decisions.c.closed if closed else ~decisions.c.closed)
        .order_by(decisions.c.closes_at.desc())
        .limit(bindparam("most"))
        .subquery()
    )
    parts, observed = (
        (table.c.experiment_id == experiment, table.c.decision_id == newest.c.decision_id, table.c.slot == 0)
        for table in (feedback, observations)
    )
    # Feedback that is learned at once is kept only as its observation.
    answered_at = func.coalesce(
        select(func.min(feedback.c.received_at)).where(*parts, ~feedback.c.late).scalar_subquery(),
        select(observations.c.settled_at)
        .where(*observed, observations.c.source != int(Source.DEFAULT))
        .scalar_subquery(),
    )
    late = select(func.count()).where(*parts, feedback.c.late).scalar_subquery()
    delay = answered_at - newest.c.decided_at
    return select(newest.c.decided_at, newest.c.control, newest.c.choices, delay, late).where(newest.c.active)


async def choices(transaction: Transaction, experiment_id: int, most: int) -> list[RecentChoice]:
    """Of the `most` newest open decisions and as many closed ones, newest first."""
    found = []
    for closed in (False, True):
        rows = await transaction.execute(
            _newest(transaction.dialect, closed), {"experiment": experiment_id, "most": most}
        )
        for decided_at, control, stored, delay, late in rows.all():
            chosen = None if control or stored is None else orjson.loads(stored)
            found.append(RecentChoice(decided_at, closed, chosen[0][0] if chosen else None, delay, late > 0))
    return sorted(found, key=lambda choice: -choice.decided_at)
