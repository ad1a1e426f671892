"""Parameters that declare something about the payoffs, and the warnings for when it proves untrue."""

from dataclasses import dataclass
from typing import Any

from hbalgo.offer import MAX_PAYOFF
from hbalgo.policy import LearningWarning
from hbalgo.settings import Settings, same_setting, setting

SMALLEST_SCALE = 1e-30
MAX_HORIZON = 10**12

# A heavy-tailed average often exceeds its expectation a little, so a bound must be missed clearly.
_FEWEST_TERMS = 20
_CLEAR_EXCESS = 2.0


def moment_order_setting() -> Any:
    return setting("The order p of a moment that is finite; 2 means a finite variance.", gt=1, le=2)


def moment_bound_setting(description: str) -> Any:
    return setting(description, ge=SMALLEST_SCALE, le=MAX_PAYOFF**2)


def scale_setting(description: str, **default: float) -> Any:
    return setting(description, ge=SMALLEST_SCALE, le=MAX_PAYOFF, **default)


def horizon_setting() -> Any:
    return setting("The number of observations T that the policy is tuned for.", ge=1, le=MAX_HORIZON)


def exploration_setting() -> Any:
    return setting("Multiplies the confidence radius; 1 is the paper.", default=1.0, ge=0, le=1e6)


def estimable(owner: type[Settings], name: str) -> Any:
    """The optional twin of a bound that `owner` requires."""
    return same_setting(owner, name, " Estimated if left out.", default=None)


@dataclass
class ObservedMoment:
    """The running average of terms whose expectation a parameter claims to bound."""

    count: float = 0.0
    total: float = 0.0

    def add(self, term: float) -> None:
        self.count += 1
        self.total += term

    def add_difference(self, difference: float, order: float) -> None:
        """Count two payoffs of one arm: E|y − y'|^p is at most twice the central moment."""
        self.add(abs(difference) ** order / 2)

    def warnings(self, parameter: str, bound: float) -> list[LearningWarning]:
        if self.total <= _CLEAR_EXCESS * bound * max(self.count, _FEWEST_TERMS):
            return []
        message = (
            f"The payoffs so far show a moment of about {self.total / self.count:.3g}, but `{parameter}` "
            f"allows {bound:.3g}, so the policy's guarantee does not hold. "
            f"Start again with a larger `{parameter}`, or use the `auto` policy."
        )
        return [LearningWarning("moment_bound_exceeded", message)]


def horizon_warnings(observations: int, horizon: int) -> list[LearningWarning]:
    if observations <= horizon:
        return []
    message = (
        f"The policy has learned from {observations:,} observations, past its `horizon` of {horizon:,}. "
        "It carries on, but its guarantee ended there."
    )
    return [LearningWarning("horizon_passed", message)]
