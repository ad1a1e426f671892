"""Decisions and their windows."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Double, Executable, bindparam, case, false, literal_column, null, or_, select, update
from sqlalchemy.sql import ColumnElement

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect, Rows
from hbandit.store.experiments import WITH_HEAD, progress
from hbandit.store.tables import decision_counts, decisions, experiments, feedback, log_heads, observations

# After trouble a window stays open for its own length or this long, whichever is shorter...
GRACE_SECONDS = 60
# ...unless it ended this long ago: no retry is still on its way.
_HOPELESS_SECONDS = 6 * 3600
# A decision that is read briefly lacks its `probabilities` and, past this size, its context and allocation.
BRIEF_BYTES = 2048


class Decision(NamedTuple):
    """A stored decision. `now` is the database's clock; `ended` says that its window has.

    Attributes:
        size: the bytes of its context and allocation, which each of its observations repeats.
        answered: some observation or feedback has its id.
    """

    decision_id: str
    decided_at: float
    closes_at: float
    fingerprint: int
    active: bool
    closed: bool
    arm_set: bytes
    choices: str
    context: str | None
    probabilities: str | None
    unit: str | None
    turn: int | None
    control: bool | None
    control_share: float | None
    allocation: str | None
    scorer: str | None
    size: int
    now: float
    ended: bool
    answered: bool

    @property
    def chosen(self) -> list[tuple[str, float]]:
        """The arm and probability of each slot."""
        choices: list[tuple[str, float]] = orjson.loads(self.choices)
        return choices


_OF_EXPERIMENT = decisions.c.experiment_id == bindparam("experiment")
_ONE = (_OF_EXPERIMENT, decisions.c.decision_id == bindparam("key"))


def _has_ended(dialect: Dialect) -> ColumnElement[bool]:
    now = dialect.now_once
    calm = bindparam("calm_seconds", type_=Double)
    return (decisions.c.closes_at <= now) & or_(
        calm >= GRACE_SECONDS,
        calm >= decisions.c.closes_at - decisions.c.decided_at,
        decisions.c.closes_at < now - _HOPELESS_SECONDS,
    )


def _is_answered() -> ColumnElement[bool]:
    # As in `experiments_due`, a scalar subquery with a limit is always one index probe.
    probes = (
        select(table.c.slot)
        .where(
            table.c.experiment_id == bindparam("experiment"), table.c.decision_id == decisions.c.decision_id
        )
        .order_by(table.c.slot)
        .limit(literal_column("1"))
        .scalar_subquery()
        for table in (observations, feedback)
    )
    return or_(*(probe.is_not(None) for probe in probes))


def query_of(dialect: Dialect, *, briefly: bool) -> Any:
    """The query for an experiment's `Decision`s."""
    size = dialect.size(decisions.c.context, decisions.c.allocation)
    made: dict[str, ColumnElement[Any]] = {"size": size, "now": dialect.now, "ended": _has_ended(dialect)}
    made["answered"] = _is_answered()
    if briefly:
        made["probabilities"] = null()
        made |= {name: case((size <= BRIEF_BYTES, decisions.c[name])) for name in ("context", "allocation")}
    columns = (made[name].label(name) if name in made else decisions.c[name] for name in Decision._fields)
    return select(*columns).where(_OF_EXPERIMENT)


@cache
def _insert(dialect: Dialect, dated: bool) -> Executable:
    names = ["experiment_id", "decision_id", "fingerprint", "active", "arm_set", "choices", "context"]
    names += ["probabilities", "unit", "turn", "control", "control_share", "allocation"]
    computed: dict[str, Any] = {"closed": lambda row: false()}
    if dated:
        names += ["decided_at", "closes_at", "scorer"]
    else:
        names.append("window_seconds")
        # One time for all. Times in the order of the ids would tell a policy of an order that never was.
        computed["decided_at"] = lambda row: dialect.now_once
        computed["closes_at"] = lambda row: dialect.now_once + row["window_seconds"]
    statement = dialect.insert_many(decisions, names, **computed).on_conflict_do_nothing()
    return statement.returning(decisions.c.experiment_id, decisions.c.decision_id)


async def insert(transaction: Transaction, rows: Rows, *, dated: bool = False) -> set[tuple[int, str]]:
    """Returns the keys that were new. The rows go in one order, so that two groups cannot deadlock.

    Those that are `dated` were made elsewhere, and bring their times.
    """
    if not rows:
        return set()
    in_order = sorted(
        rows, key=lambda row: (row["experiment_id"], row["unit"] or "", row["turn"] or 0, row["decision_id"])
    )
    return set(map(tuple, await transaction.execute_many(_insert(transaction.dialect, dated), in_order)))


@cache
def _count(dialect: Dialect) -> Executable:
    statement = dialect.insert_many(decision_counts, ["experiment_id", "writer", "decisions"])
    stamp: ColumnElement[int] = literal_column(
        "(SELECT stamp FROM experiments WHERE experiments.id = decision_counts.experiment_id)"
    )
    return statement.on_conflict_do_update(
        index_elements=["experiment_id", "writer"],
        set_={"decisions": decision_counts.c.decisions + statement.excluded.decisions},
    ).returning(
        decision_counts.c.experiment_id, null() if dialect.is_sharded else stamp, decision_counts.c.decisions
    )


async def count(
    transaction: Transaction, writer: int, added: Mapping[int, int]
) -> tuple[dict[int, int | None], dict[int, int]]:
    """Add to the writer's count of each experiment's decisions.

    Returns the experiments' stamps, which saves select a statement, and the new counts.
    """
    rows = [{"experiment_id": key, "writer": writer, "decisions": number} for key, number in added.items()]
    counted = (await transaction.execute_many(_count(transaction.dialect), rows)).all()
    stamps = {row[0]: row[1] for row in counted}
    # Citus takes no subquery in an insert.
    if transaction.dialect.is_sharded:
        for experiment_id in stamps:
            found = await progress(transaction, experiment_id)
            stamps[experiment_id] = None if found is None else found[0]
    return stamps, {row[0]: row[2] for row in counted}


@cache
def _by_ids(dialect: Dialect, briefly: bool) -> Executable:
    return dialect.look_up(query_of(dialect, briefly=briefly), decisions.c.decision_id)


async def by_ids(
    transaction: Transaction,
    experiment_id: int,
    ids: Collection[str],
    calm_seconds: float = 0,
    *,
    briefly: bool = False,
) -> dict[str, Decision]:
    """`calm_seconds` is how long feedback has been flowing without trouble; it only affects `ended`."""
    parameters = {"experiment": experiment_id, "keys": list(ids), "calm_seconds": calm_seconds}
    rows = await transaction.execute(_by_ids(transaction.dialect, briefly), parameters)
    return {row[0]: Decision(*row) for row in rows.all()}


@cache
def _ended(dialect: Dialect) -> Executable:
    query = query_of(dialect, briefly=True).where(~decisions.c.closed, _has_ended(dialect))
    return query.order_by(decisions.c.closes_at).limit(bindparam("most"))  # type: ignore[no-any-return]


async def ended(
    transaction: Transaction, experiment_id: int, calm_seconds: float, most: int
) -> list[Decision]:
    """Open decisions whose window has ended, earliest first and read briefly."""
    parameters = {"experiment": experiment_id, "calm_seconds": calm_seconds, "most": most}
    return [Decision(*row) for row in await transaction.execute(_ended(transaction.dialect), parameters)]


@cache
def _experiments_due(dialect: Dialect) -> Executable:
    its_own = decisions.c.experiment_id == log_heads.c.experiment_id
    first = select(decisions.c.closes_at).where(its_own, ~decisions.c.closed, _has_ended(dialect))
    # A scalar subquery with a limit is one index probe for each experiment, whatever the statistics.
    probe = first.order_by(decisions.c.closes_at).limit(1).scalar_subquery()
    closes = probe.is_not(None)
    query = select(experiments.c.name, closes).select_from(WITH_HEAD)
    return query.where(closes | (log_heads.c.look_at <= dialect.now_once))


async def experiments_due(transaction: Transaction, calm_seconds: float) -> dict[str, bool]:
    """By name, those that have a window to close (True), or only want a look at their choices."""
    found = await transaction.execute(_experiments_due(transaction.dialect), {"calm_seconds": calm_seconds})
    return dict(found.all())


async def made_between(
    transaction: Transaction, experiment_id: int, start: float, end: float, after: str, most: int
) -> tuple[list[str], str | None]:
    """Of the next `most` ids past `after`: those decided in [start, end), and the last one, if any."""
    query = select(decisions.c.decision_id, decisions.c.decided_at).where(
        _OF_EXPERIMENT, decisions.c.decision_id > after
    )
    found = await transaction.execute(
        query.order_by(decisions.c.decision_id).limit(most), {"experiment": experiment_id}
    )
    rows = found.all()
    return [key for key, decided_at in rows if start <= decided_at < end], rows[-1][0] if rows else None


async def awaited_arm_sets(transaction: Transaction, experiment_id: int) -> list[bytes]:
    """The digests of the offers that may yet be learned: by feedback, or under other rules for silence."""
    awaited = ~decisions.c.closed | decisions.c.active
    query = select(decisions.c.arm_set).where(_OF_EXPERIMENT, awaited).distinct()
    return list((await transaction.execute(query, {"experiment": experiment_id})).scalars())


_CLOSE = update(decisions).where(*_ONE).values(closed=True)
_ACTIVATE = update(decisions).where(*_ONE).values(active=True)


async def close(transaction: Transaction, experiment_id: int, ids: Collection[str]) -> None:
    await transaction.execute_each(_CLOSE, [{"experiment": experiment_id, "key": key} for key in ids])


async def activate(transaction: Transaction, experiment_id: int, ids: Collection[str]) -> None:
    await transaction.execute_each(_ACTIVATE, [{"experiment": experiment_id, "key": key} for key in ids])
