"""Paging through an experiment's decisions by key, and through its feedback by time."""

from collections.abc import Collection
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Executable, Table, bindparam, func, select

from hbandit.store.database import Transaction
from hbandit.store.tables import attributions, decisions, feedback, observations
from hbandit.store.units import Attribution

_OF_EXPERIMENT = decisions.c.experiment_id == bindparam("experiment")
_LAST = (
    select(decisions.c.decision_id).where(_OF_EXPERIMENT).order_by(decisions.c.decision_id.desc()).limit(1)
)
_PARTS = (
    select(feedback.c.decision_id, func.count().label("parts"))
    .where(feedback.c.experiment_id == bindparam("experiment"))
    .group_by(feedback.c.decision_id)
)
_OBSERVED_SLOTS = (
    select(func.count())
    .where(
        observations.c.experiment_id == decisions.c.experiment_id,
        observations.c.decision_id == decisions.c.decision_id,
        # Adding 0 keeps the planner off the primary key, which would scan the log for each decision.
        observations.c.position + 0 <= bindparam("until"),
        # Not those of an earlier decision whose id this one has taken.
        (observations.c.decided_at == decisions.c.decided_at)
        | (observations.c.settled_at >= decisions.c.decided_at),
    )
    .scalar_subquery()
)
_DECISIONS = (
    select(decisions.c.decision_id, decisions.c.choices, _OBSERVED_SLOTS)
    .where(
        _OF_EXPERIMENT,
        decisions.c.decision_id > bindparam("after"),
        decisions.c.decision_id <= bindparam("last"),
    )
    .order_by(decisions.c.decision_id)
    .limit(bindparam("most"))
)


class Unobserved(NamedTuple):
    """Of a page of decisions: those with a choice that is not in the log, and the last one, if any."""

    ids: list[str]
    last_id: str | None


async def last_decision_id(transaction: Transaction, experiment_id: int) -> str:
    return (await transaction.execute(_LAST, {"experiment": experiment_id})).scalar() or ""


async def unobserved_after(
    transaction: Transaction, experiment_id: int, after: str, last: str, until: int, most: int
) -> Unobserved:
    """Looks at the next `most` decisions up to the id `last`, and at the log up to the position `until`."""
    parameters = {"experiment": experiment_id, "after": after, "last": last, "until": until, "most": most}
    rows = (await transaction.execute(_DECISIONS, parameters)).all()
    ids = [decision_id for decision_id, choices, observed in rows if observed < len(orjson.loads(choices))]
    return Unobserved(ids, rows[-1][0] if rows else None)


async def feedback_counts(
    transaction: Transaction, experiment_id: int, ids: Collection[str]
) -> dict[str, int]:
    """How many parts of feedback are stored for each of these decisions that has any."""
    return dict(await transaction.look_up(_PARTS, feedback.c.decision_id, ids, experiment=experiment_id))


def _received(table: Table, names: Collection[str], wanted: ColumnElement[bool]) -> Executable:
    """The wanted rows among the next `most` after a time. Rows with the same time are never parted."""
    time = table.c.received_at
    own = table.c.experiment_id == bindparam("experiment"), time > bindparam("after")
    page = select(time).where(*own, time <= bindparam("through")).order_by(time).limit(bindparam("most"))
    end = select(func.max(page.subquery().c.received_at)).scalar_subquery()
    return select(wanted, time, *(table.c[name] for name in names)).where(*own, time <= end).order_by(time)


_SETTLED_AT = (
    select(observations.c.settled_at)
    .where(
        observations.c.experiment_id == bindparam("experiment"),
        observations.c.decision_id == feedback.c.decision_id,
        observations.c.slot == feedback.c.slot,
    )
    .scalar_subquery()
)
_FED = _received(
    feedback, ["decision_id"], feedback.c.late | (feedback.c.received_at > func.coalesce(_SETTLED_AT, 0))
)
_UNATTRIBUTED = _received(attributions, Attribution._fields, attributions.c.decision_id.is_(None))


async def _page(
    transaction: Transaction,
    statement: Executable,
    experiment_id: int,
    after: float,
    through: float,
    most: int,
) -> tuple[list[Any], float]:
    parameters = {"experiment": experiment_id, "after": after, "through": through, "most": most}
    rows = await transaction.execute(statement, parameters)
    return [tuple(row)[2:] for row in rows if row[0]], rows[-1][1] if rows else through


async def fed_after(
    transaction: Transaction, experiment_id: int, after: float, through: float, most: int
) -> tuple[list[str], float]:
    """Decisions with feedback that no observation was appended with, and the time at which the page ends."""
    rows, end = await _page(transaction, _FED, experiment_id, after, through, most)
    return list(dict.fromkeys(key for (key,) in rows)), end


async def unattributed_after(
    transaction: Transaction, experiment_id: int, after: float, through: float, most: int
) -> tuple[list[Attribution], float]:
    """With the time at which the page ends."""
    rows, end = await _page(transaction, _UNATTRIBUTED, experiment_id, after, through, most)
    return [Attribution(*row) for row in rows], end
