"""An allocation as the store keeps it: one choice with no arm, whose metrics are the arms' returns."""

from collections.abc import Collection, Mapping
from typing import Any

import orjson

from hbalgo.allocation import Costs, Period
from hbalgo.allocation.period import check_return
from hbalgo.facts import Goal
from hbandit.engine.experiments.arms import canonical
from hbandit.engine.experiments.parts import Amount
from hbandit.store.observations import ObservationRow

NO_ARM = ""


def pack_allocation(
    weights: Mapping[str, float],
    holdings: Mapping[str, float],
    frozen: Collection[str],
    costs: Costs,
) -> str:
    """It has the costs of its day, so that later ones do not rewrite it. The first releases stored none."""
    stored: dict[str, Any] = {"weights": weights, "holdings": holdings, "cost": costs.usual}
    if frozen:
        stored["frozen"] = sorted(set(frozen))
    if own := {arm: costs.by_arm[arm] for arm in {*weights, *holdings} if arm in costs.by_arm}:
        stored["costs"] = own
    return canonical(stored).decode()


def costs_of(policy: Mapping[str, Any]) -> Costs:
    """Of a policy's parameters, or of a stored allocation."""
    return Costs(policy["cost"], policy.get("costs") or {})


def period_of(allocation: str, payoff: float | None, metrics: str | None) -> Period:
    """The arms' returns count if there are any, and otherwise `payoff`. Raises `InvalidInput`."""
    stored = orjson.loads(allocation)
    return Period(
        stored["weights"],
        stored["holdings"],
        payoffs=None if metrics is None else orjson.loads(metrics),
        payoff=payoff if metrics is None else None,
        frozen=stored.get("frozen", ()),
        costs=costs_of(stored) if "cost" in stored else None,
    )


def amount_of_returns(allocation: str, payoffs: Mapping[str, float]) -> Amount:
    """Raises `InvalidInput`."""
    metrics = canonical(payoffs).decode()
    return Amount(period_of(allocation, None, metrics).total, metrics)


def check_returns(payoff: float, metrics: str | None, goal: Goal) -> None:
    """Raises `InvalidInput` for what cannot be a return: of an arm if there are any, or else the total."""
    if metrics is None:
        check_return(payoff, "payoff", goal)
    for arm, each in orjson.loads(metrics or "{}").items():
        check_return(each, f"payoffs.{arm}", goal)


def period(row: ObservationRow) -> Period | None:
    """What a row of an allocating experiment teaches. None if it is void."""
    if row.standing_payoff is None or row.allocation is None:
        return None
    return period_of(row.allocation, row.standing_payoff, row.standing_metrics)
