"""An allocation as the store keeps it: one choice with no arm, whose metrics are the arms' returns."""

from collections.abc import Mapping

import orjson

from hbalgo.allocation import Period
from hbandit.engine.experiments.arms import canonical
from hbandit.store.observations import ObservationRow

NO_ARM = ""


def pack_allocation(weights: Mapping[str, float], holdings: Mapping[str, float]) -> str:
    return canonical({"weights": weights, "holdings": holdings}).decode()


def period_of(allocation: str, payoff: float | None, metrics: str | None) -> Period:
    """The arms' returns count if there are any, and otherwise `payoff`. Raises `InvalidInput`."""
    if metrics is None:
        return Period(**orjson.loads(allocation), payoff=payoff)
    return Period(**orjson.loads(allocation), payoffs=orjson.loads(metrics))


def period(row: ObservationRow) -> Period | None:
    """What a row of an allocating experiment teaches. None if it is void."""
    if row.standing_payoff is None or row.allocation is None:
        return None
    return period_of(row.allocation, row.standing_payoff, row.standing_metrics)
