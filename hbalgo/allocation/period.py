"""One allocation with its feedback, and the arithmetic of holdings."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from types import MappingProxyType
from typing import NamedTuple

from hbalgo.errors import InvalidInput
from hbalgo.facts import Goal
from hbalgo.offer import MAX_PAYOFF

# Covariances take memory in the square of this, and an allocation takes time in its cube.
MAX_ARMS = 1000
_ROUNDING = 1e-6
_MOST_HELD = 1.01 + 1e-9
_LARGE, _TELLING = 0.5, 5

Weights = Mapping[str, float]


class Costs(NamedTuple):
    """Paid on each unit of weight bought or sold."""

    usual: float
    by_arm: Mapping[str, float] = MappingProxyType({})


_BY_WEIGHT = Costs(1.0)


@dataclass(frozen=True, slots=True)
class Period:
    """What an allocating policy learns from. Give `payoffs` or `payoff`, before costs, as fractions.

    Attributes:
        weights: of every offered arm, also those that got 0. A period without any is history: it teaches
            its `payoffs`, and is no part of the results.
        holdings: the weights held before, perhaps in arms that were not offered.
        payoffs: the return of each arm whose return is known, of those that were offered or held.
        payoff: the whole allocation's return.
        costs: what trading cost then.
    """

    weights: Weights
    holdings: Weights = field(default_factory=dict)
    payoffs: Mapping[str, float] | None = None
    payoff: float | None = None
    frozen: Collection[str] = ()
    costs: Costs | None = None

    def __post_init__(self) -> None:
        if not self.weights and (self.holdings or not self.payoffs):
            raise InvalidInput("weights: a period without them is history, and has `payoffs` alone")
        check_arm_count(len(self.weights or self.payoffs or ()))
        object.__setattr__(self, "weights", _checked_weights(self.weights, "weights", 1 + _ROUNDING))
        object.__setattr__(self, "holdings", checked_holdings(self.holdings))
        if self.weights and (invested := math.fsum(self.weights.values())) < 1 - _ROUNDING:
            raise InvalidInput(f"weights: they add up to {invested:.7g}, but must add up to 1")
        if self.payoffs is None:
            if self.payoff is None:
                raise InvalidInput("payoffs: give each arm's return, or the whole allocation's as `payoff`")
            object.__setattr__(self, "payoff", _checked_payoff(self.payoff, "payoff:"))
            return
        if self.payoff is not None:
            raise InvalidInput("payoffs: give each arm's return or the whole allocation's `payoff`, not both")
        if not self.payoffs:
            raise InvalidInput("payoffs: it is empty; give the return of at least one arm")
        unknown = [arm for arm in self.payoffs if arm not in self.weights and arm not in self.holdings]
        if unknown and self.weights:
            raise InvalidInput(
                f"payoffs: {unknown[0]!r} is not among the arms or the holdings of this allocation"
            )
        check_arm_count(len(self.payoffs), "payoffs")
        payoffs = {
            arm: _checked_payoff(payoff, f"payoffs: the return of {arm!r}")
            for arm, payoff in self.payoffs.items()
        }
        object.__setattr__(self, "payoffs", payoffs)

    @property
    def total(self) -> float:
        """The whole allocation's return before costs. An arm whose return is not known counts as 0."""
        if self.payoff is not None:
            return self.payoff
        return total_return(exposed(self.holdings, self.weights), self.payoffs or {})

    @property
    def turnover(self) -> float:
        """The weight bought plus the weight sold."""
        return traded(self.holdings, self.weights)


def check_arm_count(count: int, name: str = "arms") -> None:
    if not 1 <= count <= MAX_ARMS:
        raise InvalidInput(f"{name}: an allocation takes 1 to {MAX_ARMS:,} arms, not {count:,}")


def check_return(payoff: float, subject: str, goal: Goal) -> None:
    """For what is reported. `Period` takes more, since a log may hold it already."""
    if payoff < -1 and goal == "maximize":
        raise InvalidInput(
            f"{subject}: a return of {payoff:g} loses more than everything; "
            "send fractions, such as -0.03 for -3%"
        )


def check_fractions(returns: Collection[float]) -> None:
    """In percent, one period's returns are mostly large in both directions, as those of no market are."""
    large = [each for each in returns if abs(each) > _LARGE]
    if len(returns) >= _TELLING and 2 * len(large) > len(returns) and min(large) < 0 < max(large):
        raise InvalidInput(
            f"payoffs: {len(large)} of {len(returns)} returns pass ±{_LARGE:.0%}, as percentages would; send "
            "fractions, such as -0.03 for -3%, or set returns that are real by a correction"
        )


def checked_holdings(holdings: Weights) -> dict[str, float]:
    """A private copy, scaled if it adds up to a little more than 1, as a custodian's rounded figures do."""
    held = _checked_weights(holdings, "holdings", _MOST_HELD)
    whole = math.fsum(held.values())
    return held if whole <= 1 + 1e-14 else {arm: weight / whole for arm, weight in held.items()}


def _checked_weights(weights: Weights, name: str, most: float) -> dict[str, float]:
    for arm, weight in weights.items():
        if not isinstance(weight, float | Real) or not abs(weight) <= MAX_PAYOFF:
            raise InvalidInput(f"{name}: the weight of {arm!r} must be a number from 0 to 1, not {weight!r}")
        if weight < 0:
            raise InvalidInput(
                f"{name}: the weight of {arm!r} is negative ({float(weight):g}); an arm cannot be sold short"
            )
    if (invested := math.fsum(weights.values())) > most:
        raise InvalidInput(
            f"{name}: they add up to {invested:.7g}, which is more than 1; give fractions of the whole"
        )
    return {arm: float(weight) for arm, weight in weights.items()}


def _checked_payoff(payoff: float, subject: str) -> float:
    if not isinstance(payoff, float | Real) or not abs(payoff) <= MAX_PAYOFF:
        raise InvalidInput(f"{subject} must be a finite number at most {MAX_PAYOFF:g} in size")
    return float(payoff)


def equal_weights(arms: list[str]) -> dict[str, float]:
    return dict.fromkeys(arms, 1 / len(arms))


def exposed(holdings: Weights, weights: Weights) -> Weights:
    """What earns a period's returns. A holding that is no longer offered earns its own on the way out."""
    return {**holdings, **weights}


# These sums are exact, so that the order of the arms cannot change them.
def total_return(weights: Weights, payoffs: Mapping[str, float]) -> float:
    return math.fsum(weights.get(arm, 0) * payoff for arm, payoff in payoffs.items())


def traded(holdings: Weights, weights: Weights, costs: Costs = _BY_WEIGHT) -> float:
    """The weight bought plus the weight sold or, with `costs`, what that costs."""
    return math.fsum(
        costs.by_arm.get(arm, costs.usual) * abs(weights.get(arm, 0) - holdings.get(arm, 0))
        for arm in {*holdings, *weights}
    )


def drifted(weights: Weights, payoffs: Mapping[str, float]) -> dict[str, float]:
    """The holdings that `weights` have become after `payoffs`. None are left if everything was lost."""
    values = {arm: weight * max(1 + payoffs.get(arm, 0), 0) for arm, weight in weights.items()}
    whole = math.fsum(values.values())
    return {arm: value / whole for arm, value in values.items() if value}
