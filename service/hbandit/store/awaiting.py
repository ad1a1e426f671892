"""What awaits decisions that are made elsewhere: feedback that came first, and the erasures of units.

Both are found by an owner, the hash of a unit or of a decision id. Write under the experiment's lock.
"""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from hbandit.store import tables
from hbandit.store.database import Transaction
from hbandit.store.experiments import WITH_HEAD, Head
from hbandit.store.tables import attributions, experiments, log_heads, pending_feedback


class Pending(NamedTuple):
    """`identity` is what a report shares with its retries, and `request` is its JSON."""

    owner: bytes
    identity: bytes
    received_at: float
    request: str


def owner(experiment_id: int, *, unit: str | None = None, decision_id: str | None = None) -> bytes:
    subject = f"decision {decision_id}" if unit is None else f"unit {unit}"
    return hashlib.blake2b(subject.encode(), digest_size=16, salt=experiment_id.to_bytes(8)).digest()


async def pending(transaction: Transaction, experiment_id: int, owners: Collection[bytes]) -> list[Pending]:
    found = await transaction.look_up(_PENDING, pending_feedback.c.owner, owners, experiment=experiment_id)
    return [Pending(*row) for row in found]


_OF_EXPERIMENT = pending_feedback.c.experiment_id == bindparam("experiment")
_PENDING = select(*pending_feedback.c[Pending._fields]).where(_OF_EXPERIMENT)
_ERASED = select(*tables.erasures.c["owner", "erased_at"]).filter_by(experiment_id=bindparam("experiment"))
_OLDEST = (
    _PENDING.where(pending_feedback.c.received_at <= bindparam("through"))
    .order_by(pending_feedback.c.received_at)
    .limit(bindparam("most"))
)
_REMOVE = delete(pending_feedback).where(
    _OF_EXPERIMENT, *(pending_feedback.c[name] == bindparam(f"key_{name}") for name in ("owner", "identity"))
)
_WITH_PENDING = (
    select(experiments.c.name, experiments.c.id, experiments.c.window_seconds, log_heads.c.pending)
    .select_from(WITH_HEAD)
    .where(log_heads.c.pending > 0)
)


async def experiments_with_pending(transaction: Transaction) -> list[tuple[str, int, float, int]]:
    """The name, id and window of each, and how much is pending."""
    return (await transaction.execute(_WITH_PENDING)).all()


async def oldest(transaction: Transaction, experiment_id: int, through: float, most: int) -> list[Pending]:
    parameters = {"experiment": experiment_id, "through": through, "most": most}
    return [Pending(*row) for row in await transaction.execute(_OLDEST, parameters)]


async def hold(transaction: Transaction, experiment_id: int, head: Head, rows: Sequence[Pending]) -> None:
    await transaction.insert(pending_feedback, experiment_id, [row._asdict() for row in rows])
    head.pending += len(rows)


async def remove(transaction: Transaction, experiment_id: int, head: Head, rows: Sequence[Pending]) -> None:
    keys = [{"experiment": experiment_id, "key_owner": row[0], "key_identity": row[1]} for row in rows]
    await transaction.execute_each(_REMOVE, keys)
    head.pending -= len(rows)


async def erasures(
    transaction: Transaction, experiment_id: int, owners: Collection[bytes]
) -> dict[bytes, float]:
    """When each was last erased, if it was."""
    return dict(await transaction.look_up(_ERASED, tables.erasures.c.owner, owners, experiment=experiment_id))


_REMOVE_STRAYS = delete(attributions).where(
    attributions.c.experiment_id == bindparam("experiment"), attributions.c.unit == bindparam("key")
)


async def erase(
    transaction: Transaction,
    experiment_id: int,
    head: Head,
    now: float,
    *,
    unit: str | None = None,
    ids: Collection[str],
) -> None:
    """Remove the feedback that found no decision, and remember to drop what is still on its way."""
    owners = [owner(experiment_id, decision_id=each) for each in ids]
    owners += [] if unit is None else [owner(experiment_id, unit=unit)]
    for start in range(0, len(owners), 1000):
        some = owners[start : start + 1000]
        await remove(transaction, experiment_id, head, await pending(transaction, experiment_id, some))
        keys = [{"experiment": experiment_id, "key": each.hex()} for each in some]
        await transaction.execute_each(_REMOVE_STRAYS, keys)
        rows = [{"owner": each, "erased_at": now} for each in some]
        await transaction.insert(tables.erasures, experiment_id, rows, "replace")
