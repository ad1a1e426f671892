"""The record of what was done to an experiment."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson
from sqlalchemy import insert, select

from hbandit.store.database import Transaction
from hbandit.store.experiments import Head, next_number, now
from hbandit.store.tables import changes


class Change(NamedTuple):
    number: int
    kind: str
    detail: str


async def add(
    transaction: Transaction, experiment_id: int, head: Head, kind: str, detail: Mapping[str, object]
) -> None:
    """Under the experiment's lock. Advances `head`, which the caller then stores."""
    head.changed = next_number(head.changed, await now(transaction))
    change = Change(head.changed, kind, orjson.dumps(detail).decode())
    await transaction.execute(insert(changes).values(experiment_id=experiment_id, **change._asdict()))


async def before(transaction: Transaction, experiment_id: int, number: int, most: int) -> list[Change]:
    """Newest first."""
    query = select(*(changes.c[name] for name in Change._fields)).where(
        changes.c.experiment_id == experiment_id, changes.c.number < number
    )
    return list(
        map(Change._make, await transaction.execute(query.order_by(changes.c.number.desc()).limit(most)))
    )
