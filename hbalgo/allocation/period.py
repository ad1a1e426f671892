"""One allocation with its feedback, and the arithmetic of holdings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from hbalgo.errors import InvalidInput
from hbalgo.offer import MAX_PAYOFF

# Covariances take memory in the square of this, and an allocation takes time in its cube.
MAX_ARMS = 1000
_ROUNDING = 1e-6

Weights = Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Period:
    """What an allocating policy learns from. Give `payoffs` or `payoff`, before costs, as fractions.

    Attributes:
        weights: of every offered arm, also those that got 0.
        holdings: the weights held before, perhaps in arms that were not offered.
        payoffs: the return of each arm whose return is known.
        payoff: the whole allocation's return.
    """

    weights: Weights
    holdings: Weights = field(default_factory=dict)
    payoffs: Mapping[str, float] | None = None
    payoff: float | None = None

    def __post_init__(self) -> None:
        check_arm_count(len(self.weights))
        object.__setattr__(self, "weights", checked_weights(self.weights, "weights"))
        object.__setattr__(self, "holdings", checked_weights(self.holdings, "holdings"))
        if (invested := math.fsum(self.weights.values())) < 1 - _ROUNDING:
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
        if unknown := [arm for arm in self.payoffs if arm not in self.weights]:
            raise InvalidInput(f"payoffs: {unknown[0]!r} is not among the arms of this allocation")
        payoffs = {
            arm: _checked_payoff(payoff, f"payoffs: the return of {arm!r}")
            for arm, payoff in self.payoffs.items()
        }
        object.__setattr__(self, "payoffs", payoffs)

    @property
    def total(self) -> float:
        """The whole allocation's return before costs. An arm whose return is not known counts as 0."""
        return total_return(self.weights, self.payoffs or {}) if self.payoff is None else self.payoff

    @property
    def turnover(self) -> float:
        """The weight bought plus the weight sold."""
        return traded(self.holdings, self.weights)


def check_arm_count(count: int) -> None:
    if not 1 <= count <= MAX_ARMS:
        raise InvalidInput(f"arms: an allocation takes 1 to {MAX_ARMS:,} arms, not {count:,}")


def checked_weights(weights: Weights, name: str) -> dict[str, float]:
    """A private copy of weights that are not negative and add up to at most 1."""
    for arm, weight in weights.items():
        if not isinstance(weight, float | Real) or not abs(weight) <= MAX_PAYOFF:
            raise InvalidInput(f"{name}: the weight of {arm!r} must be a number from 0 to 1, not {weight!r}")
        if weight < 0:
            raise InvalidInput(
                f"{name}: the weight of {arm!r} is negative ({float(weight):g}); an arm cannot be sold short"
            )
    if (invested := math.fsum(weights.values())) > 1 + _ROUNDING:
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


# These sums are exact, so that the order of the arms cannot change them.
def total_return(weights: Weights, payoffs: Mapping[str, float]) -> float:
    return math.fsum(weights[arm] * payoff for arm, payoff in payoffs.items())


def traded(holdings: Weights, weights: Weights) -> float:
    return math.fsum(abs(weights.get(arm, 0) - holdings.get(arm, 0)) for arm in {*holdings, *weights})


def drifted(weights: Weights, payoffs: Mapping[str, float]) -> dict[str, float]:
    """The holdings that `weights` have become after `payoffs`. None are left if everything was lost."""
    values = {arm: weight * max(1 + payoffs.get(arm, 0), 0) for arm, weight in weights.items()}
    whole = math.fsum(values.values())
    return {arm: value / whole for arm, value in values.items() if value}
