"""The accounts of an experiment's rules, and what the rules need to know of its decisions."""

from collections.abc import Collection
from functools import cache

import orjson
from sqlalchemy import ColumnElement, Double, Executable, Integer, bindparam, func, literal_column, select

from hbalgo.rules import Account, Book
from hbandit.store import decisions as of_decisions
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision
from hbandit.store.dialects import Dialect
from hbandit.store.observations import Source
from hbandit.store.tables import books, corrections, decisions, feedback, observations

_EXPERIMENT = bindparam("experiment", type_=Integer)
_READ = select(books.c.accounts).where(books.c.experiment_id == _EXPERIMENT)


async def read(transaction: Transaction, experiment_id: int, created_at: float) -> Book:
    stored = (await transaction.execute(_READ, {"experiment": experiment_id})).scalar()
    return Book(created_at, {key: Account(**each) for key, each in orjson.loads(stored or "{}").items()})


async def write(transaction: Transaction, experiment_id: int, book: Book) -> None:
    """Only under the experiment's lock, under which the book was also read."""
    row = {"accounts": orjson.dumps(book.accounts).decode()}
    await transaction.insert(books, experiment_id, [row], "replace")


@cache
def _spent(dialect: Dialect) -> Executable:
    since, through, log = bindparam("since", type_=Double), bindparam("through", type_=Double), observations.c
    parts = select(func.sum(dialect.number_in(feedback.c.metrics, "metric"))).where(
        feedback.c.experiment_id == _EXPERIMENT,
        feedback.c.received_at.between(since, through),
        decisions.c.experiment_id == feedback.c.experiment_id,
        decisions.c.decision_id == feedback.c.decision_id,
        decisions.c.decided_at >= since,
        decisions.c.control.is_(None),
    )
    own = (feedback.c[name] == log[name] for name in ("experiment_id", "decision_id", "slot"))
    lone = select(func.sum(dialect.number_in(log.metrics, "metric"))).where(
        log.experiment_id == _EXPERIMENT,
        log.source == _source(Source.FEEDBACK),
        log.decided_at >= since,
        log.settled_at <= through,
        log.control.is_(None),
        ~select(feedback.c.slot).where(*own).exists(),
    )
    entry, later = corrections.c, corrections.alias().c
    in_period = log.experiment_id == _EXPERIMENT, log.decided_at >= since, log.control.is_(None)
    # A choice that stood corrected to null at that time has given its cost back.
    entries = select(entry.number).where(
        entry.experiment_id == log.experiment_id,
        entry.position == log.position,
        entry.number <= through * 1e6,
    )
    unlearned = select(-func.sum(dialect.number_in(log.metrics, "metric"))).where(
        *in_period, log.source == _source(Source.VOID), log.settled_at <= through, ~entries.exists()
    )
    voided = select(-func.sum(dialect.number_in(entry.metrics, "metric"))).where(
        *in_period,
        log.source != _source(Source.IMPORT),
        entry.experiment_id == log.experiment_id,
        entry.position == log.position,
        entry.payoff.is_(None),
        entry.number <= through * 1e6,
        ~select(later.number)
        .where(later.experiment_id == entry.experiment_id, later.position == entry.position)
        .where(later.number > entry.number, later.number <= through * 1e6)
        .exists(),
    )
    return parts.union_all(lone, unlearned, voided)


def _source(source: Source) -> ColumnElement[int]:
    return literal_column(str(int(source)))


async def spent(
    transaction: Transaction, experiment_id: int, metric: str, since: float, through: float
) -> float:
    """All that was reported up to `through` for the policy's decisions from `since` on. It scans the log."""
    parameters = {"experiment": experiment_id, "metric": metric, "since": since, "through": through}
    return float(
        sum(filter(None, (await transaction.execute(_spent(transaction.dialect), parameters)).scalars()))
    )


@cache
def _newest(dialect: Dialect) -> Executable:
    time = decisions.c.decided_at
    query = of_decisions.query_of(dialect, briefly=True).where(
        decisions.c.active, decisions.c.control.is_(None)
    )
    query = query.where(time > bindparam("after"), time <= bindparam("through"))
    return query.order_by(time.desc()).limit(bindparam("most"))  # type: ignore[no-any-return]


async def newest(
    transaction: Transaction, experiment_id: int, after: float, through: float, most: int
) -> list[Decision]:
    """The policy's active decisions of a stretch of time, newest first and read briefly."""
    parameters = {"experiment": experiment_id, "after": after, "through": through, "most": most}
    parameters["calm_seconds"] = 0
    return [Decision(*row) for row in await transaction.execute(_newest(transaction.dialect), parameters)]


_HAD = select(decisions.c.unit, decisions.c.decided_at, decisions.c.choices).where(
    decisions.c.experiment_id == _EXPERIMENT,
    decisions.c.decided_at >= bindparam("since"),
    decisions.c.control.is_(None),
    # One that was deferred counts for as long as it may be activated.
    decisions.c.active | ~decisions.c.closed,
)


async def had(
    transaction: Transaction, experiment_id: int, units: Collection[str], since: float
) -> list[tuple[str, float, str]]:
    """The unit, time and choices of each decision that the policy has made for these units."""
    return await transaction.look_up(_HAD, decisions.c.unit, units, experiment=experiment_id, since=since)
