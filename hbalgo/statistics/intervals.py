"""Intervals for means of heavy-tailed payoffs, and the reasons to give none.

Each side is a normal margin plus what the tail on that side may hide. A sample of n misses the most extreme
share Λ/n of its distribution with probability e^−Λ, and then its variance says nothing of them. The size of
that share is taken from all arms together, since what one arm paid rarely another may pay too.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.moments import Estimate
from hbalgo.statistics.sketch import Sample
from hbalgo.statistics.tails import Tail, both_tails

LEVEL = 0.95
FEWEST_OBSERVATIONS = 20

Interval = tuple[float, float]
Withheld = Literal[
    "few_observations", "rare_payoffs", "heavy_tail", "poor_overlap", "no_probabilities", "adjusted"
]
# Why a gap between two arms has no interval.
Unproven = Withheld | Literal["never_compared", "reversed", "offers_vary"]

_FEWEST_UNUSUAL = 20
# An arm that has nearly always paid the same needs this many observations.
_FEWEST_IF_CONSTANT = 200
_NEARLY_CONSTANT = 5
_HEAVIEST = 0.9
_LEAST_OVERLAP = 0.5
_EXTREME = 0.02
# The number of values near which a confidence sequence is tightest.
TIGHTEST_AT = 200


class Hidden(NamedTuple):
    """How far a mean may lie below and above its estimate, by extreme payoffs and by offers not tried."""

    tails: Floats
    untried: Floats


def sequence_errors(size: float, risk: float, tightest_at: float = TIGHTEST_AT) -> float:
    """The standard errors that a mean of `size` values exceeds, at any look, with this probability."""
    scaled = size * 8.21 / tightest_at
    return math.sqrt(2 * (1 + 1 / scaled) * math.log(math.sqrt(scaled + 1) / risk))


def student_errors(errors: float, size: float) -> float:
    """Enlarged as Student's t is, for a variance that is itself estimated from `size` values."""
    return math.sqrt(size * math.expm1(errors**2 / (size - 1)))


def difference_errors(
    sizes: Sequence[float], risk: float, most: float = math.inf, tightest_at: float = TIGHTEST_AT
) -> float:
    """Both, for the difference of two means, whose variance rests on at `most` so many sums."""
    return student_errors(
        sequence_errors(1 / sum(1 / size for size in sizes), risk, tightest_at), min(2 * min(sizes), most)
    )


class Own:
    """What one arm's payoffs say of themselves."""

    def __init__(self, payoffs: Sample) -> None:
        self._payoffs = payoffs
        self.size = payoffs.size

    @cached_property
    def constant(self) -> bool:
        return self._payoffs.unusual() < _NEARLY_CONSTANT

    @cached_property
    def tails(self) -> tuple[Tail, Tail]:
        return both_tails(self._payoffs.about(self._payoffs.median()))


class Pool:
    """All payoffs, and their residuals about each arm's median."""

    def __init__(self, payoffs: Sample, residuals: Sample) -> None:
        self.payoffs = payoffs
        self.tails = both_tails(residuals)
        self._withheld: Withheld | None = None
        if payoffs.unusual() < _FEWEST_UNUSUAL:
            self._withheld = "rare_payoffs"
        elif max(tail.heaviness_plus(1) for tail in self.tails) > _HEAVIEST:
            self._withheld = "heavy_tail"

    def sequence(
        self, estimate: Estimate, own: Own, arms: int, overlap: float | None = None
    ) -> Interval | Withheld:
        """Valid for `arms` means at once, however often it is looked at (Waudby-Smith et al.).

        `overlap` is a weighted mean's total weight over what that total should be.
        """
        risk = (1 - LEVEL) / arms
        hidden = self.hidden(estimate, own, risk, overlap)
        if isinstance(hidden, str):
            return hidden
        return self._interval(estimate, sequence_errors(estimate.size, risk), hidden)

    def hidden(self, estimate: Estimate, own: Own, risk: float, overlap: float | None) -> Hidden | Withheld:
        """What one arm's payoffs have not shown, except with the probability `risk`."""
        if estimate.size < FEWEST_OBSERVATIONS:
            return "few_observations" if overlap is None or own.size < FEWEST_OBSERVATIONS else "poor_overlap"
        if own.constant and estimate.size < _FEWEST_IF_CONSTANT:
            return "rare_payoffs"
        if max(tail.heaviness_plus(-1) for tail in own.tails) > 1:
            return "heavy_tail"
        # What such an arm has not shown could look like any arm's payoffs.
        return self._hidden(estimate, risk, own.tails, 1 if own.constant and overlap is None else overlap)

    def fixed(self, estimate: Estimate, overlap: float) -> Interval | Withheld:
        """Valid for one mean and one look."""
        if estimate.size < FEWEST_OBSERVATIONS:
            return "few_observations"
        hidden = self._hidden(estimate, 1 - LEVEL, self.tails, overlap)
        if isinstance(hidden, str):
            return hidden
        return self._interval(estimate, NormalDist().inv_cdf((1 + LEVEL) / 2), hidden)

    def _hidden(
        self, estimate: Estimate, risk: float, own: tuple[Tail, Tail], overlap: float | None
    ) -> Hidden | Withheld:
        if self._withheld is not None:
            return self._withheld
        if overlap is not None and overlap < _LEAST_OVERLAP:
            return "poor_overlap"
        share = math.log(1 / risk) / estimate.size
        tails = np.maximum([tail.mass(share, 1) for tail in self.tails], [tail.mass(share) for tail in own])
        if overlap is None:
            return Hidden(tails, np.zeros(2))
        spread = both_tails(self.payoffs.about(estimate.mean))
        tails = np.maximum(tails, [tail.mass(share) for tail in spread])
        # Weight that is missing beyond chance stands for offers in which the arm was not tried. It was
        # shunned there for a reason, so they may pay as the most extreme payoffs do.
        untried = max(1 / (overlap * (1 + 2 / math.sqrt(estimate.size))) - 1, 0)
        return Hidden(tails, untried / _EXTREME * np.array([tail.mass(_EXTREME) for tail in spread]))

    def _interval(self, estimate: Estimate, errors: float, hidden: Hidden) -> Interval:
        margin = estimate.error * student_errors(errors, estimate.size)
        below, above = (margin + hidden.tails + hidden.untried).tolist()
        return self._within_bounds(estimate.mean - below, estimate.mean + above, estimate.mean)

    def _within_bounds(self, low: float, high: float, mean: float) -> Interval:
        """An extreme that most payoffs equal, like 0 for revenue, is taken to be a bound."""
        values, counts = self.payoffs
        if counts[0] >= self.payoffs.size / 2:
            low = max(low, min(float(values[0]), mean))
        if counts[-1] >= self.payoffs.size / 2:
            high = min(high, max(float(values[-1]), mean))
        return low, high
