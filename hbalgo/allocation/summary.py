"""The results of an allocating experiment: a digest of its periods, of bounded size."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.allocation.arm_table import Arrays
from hbalgo.allocation.period import Costs, Period, Weights, drifted, exposed, total_return, traded
from hbalgo.allocation.saturation import Saturation
from hbalgo.allocation.track import Interval, Mean, Track, growth_from
from hbalgo.facts import Goal
from hbalgo.finite.arm_ids import pack_ids, unpack_ids
from hbalgo.policy import LearningWarning, Problem, Snapshot
from hbalgo.statistics.intervals import sequence_errors

# Snapshots of revision 1 lack equal weights' track, the worst periods, the times and saturation.
_FORMAT = 1
_MAX_POINTS = 500
_RISK = 0.05
# The order in which a snapshot holds them.
_MEAN_FIELDS = ("count", "mean", "squares")
_TRACK_FIELDS = (*_MEAN_FIELDS, "traded", "log", "peak", "deepest_fall")


@dataclass(frozen=True)
class Difference:
    """A mean difference per period, and its 95% interval once there are enough periods."""

    difference: float
    interval: Interval | None


@dataclass(frozen=True)
class Figures:
    """Per period and net of cost. None stands for what the periods so far cannot tell."""

    periods: int
    mean: float | None = None
    volatility: float | None = None
    turnover: float | None = None
    max_drawdown: float | None = None
    cvar: float | None = None


@dataclass(frozen=True)
class AllocationResults(Figures):
    equal_weights: Figures | None = None
    versus_equal_weights: Difference | None = None


class Point(NamedTuple):
    """What 1 had grown to by the end of a period, also under equal weights, and when it was allocated."""

    period: int
    grown: float
    equal_weights: float | None
    at: float | None


class AllocationSummary:
    """Follows the log like a policy: its state is a function of the ordered periods.

    Attributes:
        latest_weights: the last period's, by arm id.
    """

    revision: ClassVar[int] = 2

    def __init__(
        self, cost: float, goal: Goal = "maximize", costs: Mapping[str, float] | None = None
    ) -> None:
        """`cost` and `costs` are for the periods that do not have their own."""
        self._costs, self._sign = Costs(cost, costs or {}), Problem(goal).sign
        self.latest_weights: dict[str, float] = {}
        self._track, self._equal, self._lead, self._saturation = Track(), Track(), Mean(), Saturation()
        self._equal_holdings: dict[str, float] = {}
        # The two logarithms of growth and the time, from period 0: after every `_stride` periods, and now.
        self._marks, self._stride, self._at = [(0.0, 0.0, math.nan)], 1, math.nan

    def update(self, period: Period, at: float | None = None) -> None:
        """`at` is when the period was allocated."""
        if not period.weights:
            return
        costs = period.costs or self._costs
        paid = traded(period.holdings, period.weights, costs)
        net = self._sign * period.total - paid
        self._track.add_period(net, period.turnover)
        self.latest_weights = dict(sorted(period.weights.items()))
        self._saturation.update(period)

        # Equal weights start from the same holdings, and from cash whenever the allocation does.
        before = self._equal_holdings if self._equal_holdings and period.holdings else period.holdings
        equal = _equal_weights(period, before)
        if period.payoffs:
            books = exposed(period.holdings, period.weights), exposed(before, equal)
            lead = self._sign * _lead(*books, period) - paid + traded(before, equal, costs)
            self._lead.add(lead)
            self._equal.add_period(net - lead, traded(before, equal))
        self._equal_holdings = drifted(equal, period.payoffs or {})

        self._at = math.nan if at is None else at
        if self._track.count == 1:
            self._marks[0] = 0.0, 0.0, self._at
        if self._track.count % self._stride == 0:
            self._marks.append((self._track.log, self._equal.log, self._at))
            if len(self._marks) >= _MAX_POINTS:
                self._marks, self._stride = self._marks[::2], 2 * self._stride

    def results(self) -> AllocationResults:
        own = asdict(self._figures(self._track))
        if not self._lead.count or self._saturation.plainest_arm() is not None:
            return AllocationResults(**own)
        equal = self._figures(self._equal) if self._equal.count else None
        return AllocationResults(**own, equal_weights=equal, versus_equal_weights=self._difference())

    def warnings(self) -> list[LearningWarning]:
        if (arm := self._saturation.plainest_arm()) is None:
            return []
        message = (
            f"The return of {arm!r} falls as its weight rises. What equal weights would have made cannot be "
            "known then, so the comparison is withheld. The policy assumes that weights do not move returns."
        )
        return [LearningWarning("returns_fall_with_weight", message)]

    def _figures(self, track: Track) -> Figures:
        if not track.count:
            return Figures(0)
        worst = track.worst.mean()
        return Figures(
            periods=int(track.count),
            mean=self._sign * track.mean,
            volatility=track.deviation(),
            turnover=track.traded / track.count,
            max_drawdown=track.max_drawdown(),
            cvar=None if worst is None else self._sign * worst,
        )

    def _difference(self) -> Difference:
        """The interval is a confidence sequence (Waudby-Smith et al.), so it may be watched."""
        lead = Mean(self._lead.count, self._sign * self._lead.mean, self._lead.squares)
        return Difference(lead.mean, lead.interval(sequence_errors(lead.count, _RISK, tightest_at=500)))

    def growth(self) -> list[tuple[int, float]]:
        """At most 500 pairs of a period and what 1 had grown to by its end, from period 0 to the latest."""
        return [(point.period, point.grown) for point in self.points()]

    def points(self) -> list[Point]:
        """As `growth`. Equal weights are there only if they could be followed through every period."""
        marks = {place * self._stride: mark for place, mark in enumerate(self._marks)}
        marks[int(self._track.count)] = self._track.log, self._equal.log, self._at
        compares = self._equal.count == self._track.count and self._saturation.plainest_arm() is None
        return [
            Point(period, growth_from(own), growth_from(equal) if compares else None, _known(at))
            for period, (own, equal, at) in marks.items()
        ]

    def snapshot(self) -> Snapshot:
        logs, equal_logs, times = zip(*self._marks, strict=True)
        arrays: dict[str, NDArray[Any]] = {
            "lead": np.array([getattr(self._lead, key) for key in _MEAN_FIELDS], np.float64),
            "logs": np.array(logs),
            "equal_logs": np.array(equal_logs),
            "times": np.array([*times, self._at]),
            "stride": np.array(self._stride),
            **self._saturation.arrays(),
        }
        for name, track in (("track", self._track), ("equal_track", self._equal)):
            arrays[name] = np.array([getattr(track, key) for key in _TRACK_FIELDS], np.float64)
            arrays[f"{name}_worst"] = np.array(track.worst.bins, np.float64)
        for name, weights in (("latest", self.latest_weights), ("equal", self._equal_holdings)):
            arrays[f"{name}_arms"] = pack_ids(weights)
            arrays[f"{name}_weights"] = np.array(list(weights.values()))
        return Snapshot(_FORMAT, arrays)

    def restore(self, snapshot: Snapshot) -> None:
        stored = snapshot.arrays_in_format(_FORMAT)
        count = len(stored["logs"])
        unmarked = {"equal_logs": np.zeros(count), "times": np.full(count + 1, np.nan)}
        arrays = {**AllocationSummary(0).snapshot().arrays, **unmarked, **stored}
        self._track, self._equal = _track(arrays, "track"), _track(arrays, "equal_track")
        self._lead = Mean(**dict(zip(_MEAN_FIELDS, arrays["lead"].tolist(), strict=True)))
        *times, self._at = arrays["times"].tolist()
        self._marks = list(zip(arrays["logs"].tolist(), arrays["equal_logs"].tolist(), times, strict=True))
        self._stride = int(arrays["stride"])
        self._saturation.restore(arrays)
        self.latest_weights, self._equal_holdings = (
            dict(zip(unpack_ids(arrays[f"{name}_arms"]), arrays[f"{name}_weights"].tolist(), strict=True))
            for name in ("latest", "equal")
        )


def _track(arrays: Arrays, name: str) -> Track:
    track = Track(**dict(zip(_TRACK_FIELDS, arrays[name].tolist(), strict=True)))
    track.worst.bins = [(total, count) for total, count in arrays[f"{name}_worst"].tolist()]
    return track


def _known(at: float) -> float | None:
    return None if math.isnan(at) else at


def _equal_weights(period: Period, holdings: Weights) -> dict[str, float]:
    """They cannot trade a frozen arm either."""
    stuck = {arm: holdings.get(arm, 0.0) for arm in period.frozen}
    free = period.weights.keys() - stuck.keys()
    share = max(1 - math.fsum(stuck.values()), 0) / max(len(free), 1)
    return {arm: stuck.get(arm, share) for arm in sorted(period.weights)}


def _lead(own: Weights, other: Weights, period: Period) -> float:
    """An unknown return counts as the mean of the known ones, so that leaving arms out wins nothing."""
    payoffs = period.payoffs or {}
    traded_arms = [payoffs[arm] for arm in payoffs if arm in period.weights and arm not in period.frozen]
    mean = math.fsum(traded_arms) / max(len(traded_arms), 1)
    filled = {**{arm: mean for arm in period.weights if arm not in period.frozen}, **payoffs}
    return total_return(own, filled) - total_return(other, filled)
