"""Brief accounts of many decisions and much feedback, which show how an experiment's callers report."""

from functools import cache
from typing import NamedTuple

import orjson
from sqlalchemy import (
    ColumnElement,
    Executable,
    Integer,
    Table,
    Text,
    bindparam,
    case,
    cast,
    false,
    func,
    literal_column,
    null,
    select,
)

from hbandit.store.database import Transaction
from hbandit.store.decisions import BRIEF_BYTES
from hbandit.store.dialects import Dialect
from hbandit.store.observations import Source
from hbandit.store.tables import decisions, feedback, log_heads, observations

_EXPERIMENT = bindparam("experiment", type_=Integer)
_ACTIVE = (decisions.c.experiment_id == _EXPERIMENT, decisions.c.active)
_BETWEEN = (decisions.c.decided_at > bindparam("after"), decisions.c.decided_at <= bindparam("through"))
_ONE = literal_column("1", Integer)
# Feedback that only its observation holds is sought among so many of the newest.
_SEARCHED = 20_000
_NONE: frozenset[int] = frozenset()


class Trace(NamedTuple):
    """What became of an active decision. `answered` and `observed` hold slots."""

    decision_id: str
    decided_at: float
    control: bool
    arms: list[str]
    answered: frozenset[int]
    observed: frozenset[int]
    context: str | None


class Arrival(NamedTuple):
    """One report of feedback. `arm` is None in the control's group."""

    received_at: float
    decided_at: float
    arm: str | None
    payoff: float
    late: bool


def _listed(table: Table, value: ColumnElement[int], *conditions: ColumnElement[bool]) -> ColumnElement[str]:
    """A value of each of a decision's rows in `table`, between commas."""
    own = table.c.experiment_id == _EXPERIMENT, table.c.decision_id == decisions.c.decision_id
    return select(func.aggregate_strings(cast(value, Text), ",")).where(*own, *conditions).scalar_subquery()


@cache
def _page(dialect: Dialect, newest: bool, contexts: bool) -> Executable:
    time = decisions.c.decided_at
    times = select(time).where(*_ACTIVE, *_BETWEEN).order_by(time.desc() if newest else time)
    first = times.limit(bindparam("most")).subquery().c.decided_at
    end = select(func.min(first) if newest else func.max(first)).scalar_subquery()
    # An observation that holds no feedback is listed by the slot's complement.
    slot, holds_none = observations.c.slot, observations.c.source == literal_column(str(int(Source.DEFAULT)))
    context = case((dialect.size(decisions.c.context) <= BRIEF_BYTES, decisions.c.context))
    return select(
        decisions.c.decision_id,
        time,
        decisions.c.control,
        decisions.c.choices,
        _listed(feedback, feedback.c.slot, ~feedback.c.late),
        _listed(observations, case((holds_none, -slot - _ONE), else_=slot)),
        context if contexts else null(),
    ).where(*_ACTIVE, *((time >= end, _BETWEEN[1]) if newest else (_BETWEEN[0], time <= end)))


async def page(
    transaction: Transaction,
    experiment_id: int,
    after: float,
    through: float,
    most: int,
    *,
    newest: bool = False,
    contexts: bool = False,
) -> list[Trace]:
    """The oldest, or the newest, decisions of a stretch of time, in the order they were made.

    Decisions of one commit share a time and are never parted, so there may be more than `most`.
    """
    parameters = {"experiment": experiment_id, "after": after, "through": through, "most": most}
    rows = await transaction.execute(_page(transaction.dialect, newest, contexts), parameters)
    return sorted((_trace(*row) for row in rows), key=lambda each: (each.decided_at, each.decision_id))


def _trace(
    decision_id: str,
    decided_at: float,
    control: bool | None,
    choices: str,
    fed: str | None,
    learned: str | None,
    context: str | None,
) -> Trace:
    answered = frozenset(map(int, fed.split(","))) if fed else _NONE
    observed = _NONE
    if learned:
        slots = list(map(int, learned.split(",")))
        answered |= {slot for slot in slots if slot >= 0}
        observed = frozenset(max(slot, ~slot) for slot in slots)
    arms = [arm for arm, _ in orjson.loads(choices)] or [""]
    return Trace(decision_id, decided_at, bool(control), arms, answered, observed, context)


_SOME = select(_ONE).where(*_ACTIVE, *_BETWEEN).limit(bindparam("most")).subquery()
_COUNT = select(func.count()).select_from(_SOME)
_NEWEST = select(decisions.c.decided_at).where(*_ACTIVE).order_by(decisions.c.decided_at.desc()).limit(_ONE)


async def count(transaction: Transaction, experiment_id: int, after: float, through: float, most: int) -> int:
    """How many active decisions a stretch of time has, up to `most`."""
    parameters = {"experiment": experiment_id, "after": after, "through": through, "most": most}
    number: int = (await transaction.execute(_COUNT, parameters)).scalar()
    return number


async def last_decided_at(transaction: Transaction, experiment_id: int) -> float | None:
    time: float | None = (await transaction.execute(_NEWEST, {"experiment": experiment_id})).scalar()
    return time


@cache
def _arrivals(dialect: Dialect) -> tuple[Executable, Executable]:
    names = ("received_at", "decision_id", "slot", "payoff", "late")
    newest = select(*feedback.c[names]).where(feedback.c.experiment_id == _EXPERIMENT)
    parts = newest.order_by(feedback.c.received_at.desc()).limit(bindparam("most")).subquery()
    choices = case((~func.coalesce(decisions.c.control, false()), decisions.c.choices))
    # A scalar subquery is one index probe, whatever the statistics.
    decided_at, chosen = (
        select(value).where(*_ACTIVE, decisions.c.decision_id == parts.c.decision_id).scalar_subquery()
        for value in (decisions.c.decided_at, choices)
    )
    log = observations.c
    end = select(log_heads.c.position).where(log_heads.c.experiment_id == _EXPERIMENT).scalar_subquery()
    rows = (
        select(*log["settled_at", "decided_at", "arm", "control", "payoff", "decision_id", "slot"])
        .where(log.experiment_id == _EXPERIMENT, log.position > end - literal_column(str(_SEARCHED)))
        .where(log.source == literal_column(str(int(Source.FEEDBACK))))
        .order_by(log.position.desc())
        .limit(bindparam("most"))
        .subquery()
    )
    own = feedback.c.decision_id == rows.c.decision_id, feedback.c.slot == rows.c.slot
    a_part = select(_ONE).where(feedback.c.experiment_id == _EXPERIMENT, *own).limit(_ONE).scalar_subquery()
    return (
        select(parts.c.received_at, decided_at, chosen, *parts.c["slot", "payoff", "late"]),
        select(*rows.c["settled_at", "decided_at", "arm", "control", "payoff"]).where(a_part.is_(None)),
    )


async def arrivals(transaction: Transaction, experiment_id: int, most: int) -> list[Arrival]:
    """The newest feedback for active decisions, oldest first. Some of it is kept only as its observation."""
    parameters = {"experiment": experiment_id, "most": most}
    stored, held = [await transaction.execute(each, parameters) for each in _arrivals(transaction.dialect)]
    found = [
        Arrival(received_at, decided_at, _arm_in(choices, slot), payoff, late)
        for received_at, decided_at, choices, slot, payoff, late in stored
        if decided_at is not None
    ]
    found += [
        Arrival(received_at, decided_at, None if control else arm, payoff, late=False)
        for received_at, decided_at, arm, control, payoff in held
    ]
    return sorted(found, key=lambda each: each.received_at)[-most:]


def _arm_in(choices: str | None, slot: int) -> str | None:
    arm: str | None = choices and orjson.loads(choices)[slot][0]
    return arm
