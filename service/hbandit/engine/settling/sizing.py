"""Keeps a transaction small, however large the contexts of the decisions that it settles."""

from collections.abc import Collection, Iterable
from itertools import accumulate, takewhile

from hbandit.store import decisions
from hbandit.store.database import Transaction
from hbandit.store.decisions import BRIEF_BYTES, Decision

TRANSACTION_BYTES = 4 * 2**20
# Makes a bound on bytes a bound on rows too.
ROW_BYTES = 2000
# A correction request cannot be split, so it gets longer than other transactions.
CORRECTION_SECONDS = 60


def how_many_fit(sizes: Iterable[int], most_bytes: int) -> int:
    """Of the first sizes; at least one."""
    return max(1, sum(1 for _ in takewhile(most_bytes.__ge__, accumulate(sizes))))


async def whole(
    transaction: Transaction, experiment_id: int, briefs: Collection[Decision], calm_seconds: float
) -> dict[str, Decision]:
    """Decisions that were read briefly, with all that their observations need."""
    decided = {each.decision_id: each for each in briefs}
    if large := {each.decision_id for each in briefs if each.size > BRIEF_BYTES}:
        decided |= await decisions.by_ids(transaction, experiment_id, large, calm_seconds)
    return decided
