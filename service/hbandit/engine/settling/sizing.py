"""Keeps a transaction small, however large the contexts of the decisions that it settles."""

from collections.abc import Collection, Iterable, Sequence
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


def most_decisions(most_bytes: int) -> int:
    """To read for a portion of background work."""
    return 1 + most_bytes // ROW_BYTES // 4


def most_observations(decision: Decision, most_bytes: int) -> int:
    return max(1, most_bytes // (ROW_BYTES + decision.size))


async def whole_portion(
    transaction: Transaction, experiment_id: int, briefs: Sequence[Decision], most_bytes: int
) -> dict[str, Decision]:
    """As `whole`, of as many of the first decisions as their observations leave room for."""
    taken = how_many_fit((len(each.chosen) * (ROW_BYTES + each.size) for each in briefs), most_bytes)
    return await whole(transaction, experiment_id, briefs[:taken], 0)
