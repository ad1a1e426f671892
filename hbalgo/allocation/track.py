"""Running figures of a series of returns, in bounded memory."""

import math
from dataclasses import dataclass, field

import numpy as np

from hbalgo.offer import Floats

FEWEST_PERIODS = 20
# The worst periods, whose mean is the CVaR.
TAIL_SHARE = 0.05

Interval = tuple[float, float]

# A loss of everything, or more, leaves this much, so that growth keeps a logarithm.
_RUIN = 1e-12
_LARGEST_LOG = 700.0
_BINS = 2000


def log_growth(net: float) -> float:
    return math.log1p(max(net, _RUIN - 1))


def growth_from(log: float) -> float:
    """What 1 has grown to, kept finite."""
    return math.exp(min(log, _LARGEST_LOG))


@dataclass
class Mean:
    count: float = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        step = value - self.mean
        self.mean += step / self.count
        self.squares += step * (value - self.mean)

    def deviation(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None

    def interval(self, errors: float) -> Interval | None:
        """`errors` normal standard errors to each side, widened as Student's t is for few values."""
        if self.count < FEWEST_PERIODS:
            return None
        margin = math.sqrt(self.squares / self.count * math.expm1(errors**2 / (self.count - 1.5)))
        return self.mean - margin, self.mean + margin


class Worst:
    """The mean of the worst 5% of values. It is exact for 4,000 of them, and then they are put in bins.

    Attributes:
        bins: each one's sum and count.
    """

    def __init__(self) -> None:
        self.bins: list[tuple[float, float]] = []

    def add(self, value: float) -> None:
        self.bins.append((value, 1.0))
        if len(self.bins) > 2 * _BINS:
            counts, sums = self._cumulative()
            edges = np.linspace(0, counts[-1], _BINS + 1)
            totals = np.diff(np.interp(edges, counts, sums))
            self.bins = [(total, float(counts[-1]) / _BINS) for total in totals.tolist()]

    def mean(self) -> float | None:
        if not self.bins:
            return None
        counts, sums = self._cumulative()
        tail = TAIL_SHARE * counts[-1]
        return float(np.interp(tail, counts, sums) / tail)

    def _cumulative(self) -> tuple[Floats, Floats]:
        ordered = sorted(self.bins, key=lambda each: each[0] / each[1])
        sums, counts = np.cumsum([(0, 0), *ordered], axis=0).T
        return counts, sums


@dataclass
class Track(Mean):
    """Returns net of cost, compounded. `log`, `peak` and `deepest_fall` are logarithms of growth."""

    traded: float = 0.0
    log: float = 0.0
    peak: float = 0.0
    deepest_fall: float = 0.0
    worst: Worst = field(default_factory=Worst, init=False)

    def add_period(self, net: float, turnover: float) -> None:
        self.add(net)
        self.worst.add(net)
        self.traded += turnover
        self.log += log_growth(net)
        self.peak = max(self.peak, self.log)
        self.deepest_fall = max(self.deepest_fall, self.peak - self.log)

    def max_drawdown(self) -> float:
        return abs(math.expm1(-self.deepest_fall))
