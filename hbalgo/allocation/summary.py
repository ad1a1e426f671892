"""The results of an allocating experiment: a digest of its periods, of bounded size."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hbalgo.allocation.period import Period, Weights, drifted, equal_weights, total_return, traded
from hbalgo.allocation.track import Interval, Mean, Track, growth_from
from hbalgo.facts import Goal
from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.policy import Problem, Snapshot

_FORMAT = 1
_MAX_POINTS = 500
_RISK = 0.05
# Makes the confidence sequence tightest near 500 periods.
_RHO = 8.21 / 500
# The order in which a snapshot holds them.
_MEAN_FIELDS = ("count", "mean", "squares")
_TRACK_FIELDS = (*_MEAN_FIELDS, "traded", "log", "peak", "deepest_fall")


@dataclass(frozen=True)
class Difference:
    """A mean difference per period, and its 95% interval once there are enough periods."""

    difference: float
    interval: Interval | None


@dataclass(frozen=True)
class AllocationResults:
    """Per period and net of cost. None stands for what the periods so far cannot tell."""

    periods: int
    mean: float | None
    volatility: float | None
    turnover: float | None
    max_drawdown: float | None
    versus_equal_weights: Difference | None


class AllocationSummary:
    """Follows the log like a policy: its state is a function of the ordered periods.

    Attributes:
        latest_weights: the last period's, by arm id.
    """

    revision: ClassVar[int] = 1

    def __init__(self, cost: float, goal: Goal = "maximize") -> None:
        self.cost, self._sign = cost, Problem(goal).sign
        self.latest_weights: dict[str, float] = {}
        self._track, self._lead = Track(), Mean()
        self._equal_holdings: dict[str, float] = {}
        # The logarithm of growth after every `_stride` periods, from period 0.
        self._logs, self._stride = [0.0], 1

    def update(self, period: Period) -> None:
        turnover = period.turnover
        self._track.add_period(self._sign * period.total - self.cost * turnover, turnover)
        self.latest_weights = dict(sorted(period.weights.items()))
        if self._track.count % self._stride == 0:
            self._logs.append(self._track.log)
            if len(self._logs) >= _MAX_POINTS:
                self._logs, self._stride = self._logs[::2], 2 * self._stride
        equal = equal_weights(list(self.latest_weights))
        if period.payoffs:
            # Equal weights start from the same holdings, and from cash whenever the allocation does.
            before = self._equal_holdings if self._equal_holdings and period.holdings else period.holdings
            extra_cost = self.cost * (turnover - traded(before, equal))
            self._lead.add(self._sign * _lead_over(equal, period.weights, period.payoffs) - extra_cost)
        self._equal_holdings = drifted(equal, period.payoffs or {})

    def results(self) -> AllocationResults:
        track = self._track
        if not track.count:
            return AllocationResults(0, None, None, None, None, None)
        return AllocationResults(
            periods=int(track.count),
            mean=self._sign * track.mean,
            volatility=track.deviation(),
            turnover=track.traded / track.count,
            max_drawdown=track.max_drawdown(),
            versus_equal_weights=self._versus_equal_weights(),
        )

    def _versus_equal_weights(self) -> Difference | None:
        """The interval is a confidence sequence (Waudby-Smith et al.), so it may be watched."""
        if not self._lead.count:
            return None
        lead = Mean(self._lead.count, self._sign * self._lead.mean, self._lead.squares)
        scaled = lead.count * _RHO
        errors = math.sqrt(2 * (1 + 1 / scaled) * math.log(math.sqrt(scaled + 1) / _RISK))
        return Difference(lead.mean, lead.interval(errors))

    def growth(self) -> list[tuple[int, float]]:
        """At most 500 pairs of a period and what 1 had grown to by its end, from period 0 to the latest."""
        logs = {place * self._stride: log for place, log in enumerate(self._logs)}
        logs[int(self._track.count)] = self._track.log
        return [(period, growth_from(log)) for period, log in logs.items()]

    def snapshot(self) -> Snapshot:
        arrays: dict[str, NDArray[Any]] = {
            "track": np.array([getattr(self._track, key) for key in _TRACK_FIELDS], np.float64),
            "lead": np.array([getattr(self._lead, key) for key in _MEAN_FIELDS], np.float64),
            "logs": np.array(self._logs),
            "stride": np.array(self._stride),
        }
        for name, weights in (("latest", self.latest_weights), ("equal", self._equal_holdings)):
            arrays[f"{name}_arms"] = pack_ids(weights)
            arrays[f"{name}_weights"] = np.array(list(weights.values()))
        return Snapshot(_FORMAT, arrays)

    def restore(self, snapshot: Snapshot) -> None:
        arrays = snapshot.arrays_in_format(_FORMAT)
        self._track = Track(**dict(zip(_TRACK_FIELDS, arrays["track"].tolist(), strict=True)))
        self._lead = Mean(**dict(zip(_MEAN_FIELDS, arrays["lead"].tolist(), strict=True)))
        self._logs, self._stride = arrays["logs"].tolist(), int(arrays["stride"])
        self.latest_weights, self._equal_holdings = (
            dict(zip(unpack_ids(arrays[f"{name}_arms"]), arrays[f"{name}_weights"].tolist(), strict=True))
            for name in ("latest", "equal")
        )


def _lead_over(other: Weights, weights: Weights, payoffs: Weights) -> float:
    """An unknown return counts as the mean of the known ones, so that leaving arms out wins nothing."""
    mean = math.fsum(payoffs.values()) / len(payoffs)
    gaps = {arm: payoff - mean for arm, payoff in payoffs.items()}
    return total_return(weights, gaps) - total_return(other, gaps)
