"""Finding experiments by a part of their name, in a chosen order."""

from typing import Literal

from sqlalchemy import func, select

from hbandit.store.database import Transaction
from hbandit.store.tables import experiments, log_heads

Order = Literal["name", "newest", "feedback", "observations"]

_ORDERS = {
    "name": func.lower(experiments.c.name),
    "newest": experiments.c.created_at.desc(),
    "feedback": log_heads.c.last_feedback_at.desc().nulls_last(),
    "observations": (log_heads.c.position - log_heads.c.voided).desc(),
}


async def names(transaction: Transaction, part: str, order: Order) -> list[str]:
    """Of the living experiments whose name holds `part`, in either case."""
    statement = (
        select(experiments.c.name)
        .join(log_heads, log_heads.c.experiment_id == experiments.c.id)
        .where(experiments.c.name.icontains(part, autoescape=True))
        .order_by(_ORDERS[order], experiments.c.name)
    )
    return list((await transaction.execute(statement)).scalars())
