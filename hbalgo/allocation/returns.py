"""Means and covariances, learned from each arm's returns.

A return is the baseline, plus the arm's gap, plus its beta times the period's common move, plus a residual.
The move is the median over the arms. It and each residual are clipped at a multiple of their usual size
before they enter any sum, so a bad print counts as one unusual period.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hbalgo.allocation.arm_table import ArmTable, Arrays
from hbalgo.allocation.recent import RecentReturns
from hbalgo.offer import Floats

MEAN_DECAY = 0.5 ** (1 / 1000)
_RISK_DECAY = 0.5 ** (1 / 250)
_SIZE_PERIODS = 30
# The usual size of a deviation before any is seen, and the least that it can become.
_FIRST_SIZE, _LEAST_SIZE = 0.01, 1e-6
# In usual sizes. Means have the tight clip. That of covariances widens with the root of an arm's periods.
_TIGHT_CLIP, _WIDE_CLIP, _CLIP_GROWTH = 2.0, 6.0, 0.28
# A clipped mean corrects its own errors more slowly than a plain one, so they are this much larger.
_CLIPPED_ERROR = 1.12
# How many periods the typical arm's variance, a beta of 1 and uncorrelated residuals count for.
_PRIOR_PERIODS, _BETA_PERIODS, _UNCORRELATED_PERIODS = 3, 15, 30


class Estimates(NamedTuple):
    """For some arms: the periods seen, the measured gaps, their standard errors and the covariances.

    Attributes:
        guarded: the part of each arm's variance that is taken to be its own for want of evidence.
    """

    periods: Floats
    gaps: Floats
    errors: Floats
    covariance: Floats
    betas: Floats
    guarded: Floats


class ReturnsModel:
    def __init__(self) -> None:
        self.table = ArmTable(
            "returns",
            periods=1,
            gap=1,
            gap_squares=1,
            size=1,
            size_periods=1,
            risk_periods=1,
            move_squares=1,
            move_products=1,
            residual_products=2,
        )
        self.recent = RecentReturns()
        self.periods = self.baseline = self.move_variance = 0.0
        self.move_size = _FIRST_SIZE

    def update(self, payoffs: Mapping[str, float]) -> None:
        """Learn from the returns of two arms or more."""
        arms = sorted(payoffs)
        returns, table = np.array([payoffs[arm] for arm in arms]), self.table
        at = table.admit(arms)
        self.recent.add(table.places, at, returns)
        for key in ("periods", "gap_squares"):
            table[key] *= MEAN_DECAY
        for key in ("risk_periods", "move_squares", "move_products", "residual_products"):
            table[key] *= _RISK_DECAY
        betas = self._betas(table["move_products"][at], table["move_squares"][at])
        surprises = returns - self.baseline - table["gap"][at]
        move = self._learn_move(_median(surprises), moved=bool(returns.any()))
        residuals = surprises - betas * move

        typical = _typical_size(table["size"][at])
        sizes = np.where(table["size"][at] > 0, table["size"][at], typical)
        reach = np.maximum(sizes, typical / 2)
        # A return of exactly 0 is a stale price or no sale, and says nothing of how large the others are.
        moved = returns != 0
        table["size_periods"][at] += moved
        rates = moved / np.minimum(table["size_periods"][at] + 1, _SIZE_PERIODS)
        sizes += rates * (np.minimum(np.abs(residuals), _WIDE_CLIP * reach) - sizes)
        table["size"][at] = np.maximum(sizes, _LEAST_SIZE)

        table["risk_periods"][at] += 1
        limits = reach * np.clip(_CLIP_GROWTH * np.sqrt(table["risk_periods"][at]), _TIGHT_CLIP, _WIDE_CLIP)
        clipped = np.clip(residuals, -limits, limits)
        # A wild period would otherwise set every beta by itself.
        leverage = min(max(move, -_TIGHT_CLIP * self.move_size), _TIGHT_CLIP * self.move_size)
        table["move_squares"][at] += leverage * move
        table["move_products"][at] += leverage * (betas * move + clipped)
        everywhere = table.spread(at, clipped)
        table["residual_products"] += np.outer(everywhere, everywhere)

        periods = table["periods"][at] + 1
        relative = np.clip(residuals, -_TIGHT_CLIP * reach, _TIGHT_CLIP * reach) + betas * move
        relative -= relative.mean()
        table["periods"][at] = periods
        table["gap"][at] += relative / periods
        table["gap_squares"][at] += relative**2 * (1 - 1 / periods)

    def _learn_move(self, move: float, moved: bool) -> float:
        limit = _WIDE_CLIP * self.move_size
        move = min(max(move, -limit), limit)
        self.periods = self.periods * MEAN_DECAY + 1
        self.baseline += move / self.periods
        self.move_variance += (move**2 - self.move_variance) * max(1 / self.periods, 1 - _RISK_DECAY)
        rate = moved / min(self.periods + 1, _SIZE_PERIODS)
        self.move_size = max(self.move_size + rate * (abs(move) - self.move_size), _LEAST_SIZE)
        return move

    def _betas(self, products: Floats, squares: Floats) -> Floats:
        prior = _BETA_PERIODS * max(self.move_variance, self.move_size**2)
        return (products + prior) / (squares + prior)

    def estimates(self, arms: Sequence[str]) -> Estimates:
        known = self.table.of(arms)
        periods, seen, products = known["periods"], known["risk_periods"], known["residual_products"]
        # The mean absolute deviation of a normal distribution is √(2/π) of its standard deviation.
        prior = _PRIOR_PERIODS * np.pi / 2 * _typical_size(known["size"]) ** 2
        errors = np.sqrt((known["gap_squares"] + prior) / (periods + _PRIOR_PERIODS - 1) / (periods + 1))
        errors *= _CLIPPED_ERROR
        variances = (products.diagonal() + prior) / (seen + _PRIOR_PERIODS)
        # Scaling rows and columns alike keeps the matrix positive semidefinite, whatever is missing.
        scales = 1 / np.sqrt(seen + _UNCORRELATED_PERIODS)
        covariance = products * np.outer(scales, scales)
        guarded = variances - covariance.diagonal()
        np.fill_diagonal(covariance, variances)
        betas = self._betas(known["move_products"], known["move_squares"])
        covariance += self.move_variance * np.outer(betas, betas)
        return Estimates(periods, known["gap"], errors, covariance, betas, guarded)

    def horizon(self) -> float:
        """The periods over which a trade is expected to pay. What few periods taught does not last long."""
        return self.periods + 1

    def describe(self, sign: float) -> dict[str, dict[str, float]]:
        if not (arms := sorted(self.table.places)):
            return {}
        periods, gaps, errors, covariance, *_ = self.estimates(arms)
        rows = np.column_stack([periods, sign * gaps, errors, np.sqrt(covariance.diagonal())]).tolist()
        keys = ("periods", "gap", "error", "volatility")
        return {arm: dict(zip(keys, row, strict=True)) for arm, row in zip(arms, rows, strict=True)}

    def arrays(self) -> Arrays:
        common = [self.periods, self.baseline, self.move_variance, self.move_size]
        return {**self.table.arrays(), **self.recent.arrays(), "returns_common": np.array(common)}

    def restore(self, arrays: Arrays) -> None:
        self.table.restore(arrays)
        self.recent.restore(self.table.places, arrays)
        self.periods, self.baseline, self.move_variance, self.move_size = arrays["returns_common"].tolist()


def _typical_size(sizes: Floats) -> float:
    return _median(sizes[sizes > 0]) if sizes.any() else _FIRST_SIZE


def _median(values: Floats) -> float:
    """Several times as fast as numpy's on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
