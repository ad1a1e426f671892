"""The charts' geometry, from 0 to 100 each way. A template draws it at any width, with labels as text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics import Findings
from hbalgo.statistics.tails import Tail
from hbandit.contract.fields import moment
from hbandit.web.dashboard.changes import Entry
from hbandit.web.dashboard.numbers import duration
from hbandit.web.dashboard.scales import Scale, Tick, short

_HOUR, _DAY = 3600, 86_400
SPANS = {"1h": _HOUR, "24h": _DAY, "7d": 7 * _DAY, "30d": 30 * _DAY}
_STEPS = (
    *(unit * each for unit in (1, 60) for each in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * each for each in (1, 2, 3, 6, 12)),
    *(_DAY * each for each in (1, 2, 7, 14, 30, 91, 365, 3650, 36_500, 365_000)),
)
_MOST_BARS = 60
_MOST_TICKS = 5
# Marks that are nearer than this would cover each other on a phone.
_MARK_WIDTH = 7
_SMOOTHING = (1, 2, 3, 2, 1)


class Shape(NamedTuple):
    """An SVG path. `kind` is its class in the style sheet."""

    kind: str
    path: str


@dataclass(frozen=True)
class Chart:
    x: list[Tick]
    y: list[Tick]
    shapes: list[Shape]
    marks: list[Tick] = field(default_factory=list)


def colours(findings: Findings) -> dict[str, str]:
    """A class for each arm that is busy lately. In the order of first appearance, so that it keeps it."""
    busy = findings.trend.shares if len(findings.digest.timeline.spans) else {}
    return {arm: f"arm-{place}" for place, arm in enumerate(a for a in findings.digest.arms if a in busy)}


class OverTime:
    """Traffic and payoff in equal steps of decision time.

    Attributes:
        spans: those of `SPANS` that are shorter than the log.
        marks: the changes that fall within the charts.
        step: the length of a bar, in words. None if the log is too short to have a clock.
    """

    def __init__(self, findings: Findings, changes: Sequence[Entry], span: str) -> None:
        self._findings, self._trend = findings, findings.trend
        # An imported log can hold any time.
        self._stretches = self._trend.spans.clip(0, 2e11)
        first, last = float(self._stretches[0, 0]), float(self._stretches[-1, 1])
        self.spans = [name for name, seconds in SPANS.items() if seconds < last - first]
        first = last - SPANS[span] if span in self.spans else first
        marked = [(change.at.timestamp(), change.number) for change in changes if change.number]
        # A change may be newer than the last observation, as switching off is.
        last = max([last, *(at for at, _ in marked if at - last < last - first)])
        if last - first < _MOST_BARS / 6:
            # More bars than stretches would show a steadiness that nobody has seen.
            bars = min(len(self._stretches), _MOST_BARS // 3)
            self.step, self._edges = None, np.linspace(first - 1e-4, last + 1e-4, bars + 1)
            if last - first < 1:
                self._stretches = self._in_order(self._edges[0], self._edges[-1])
        else:
            step = _step(last - first, _MOST_BARS)
            self.step, self._edges = duration(step), step * np.arange(first // step, last // step + 2)
        self._x = x = Scale(float(self._edges[0]), float(self._edges[-1]))
        self._ticks = _time_ticks(x) if self.step else [Tick(8, "oldest"), Tick(92, "newest")]
        self.marks = _marks((x.place(at), number) for at, number in marked if x.low <= at <= x.high)
        voids = filter(None, (change.void for change in changes))
        self._voids = [Shape("void", _box(x.place(start), x.place(end), 0, 100)) for start, end in voids]
        self._counts = self._spread(self._trend.observations)

    def traffic(self) -> Chart:
        y = Scale(0, float(self._counts.max()) * 1.05 or 1)
        observations = self._trend.observations
        layers = {
            kind: self._spread(self._trend.shares[arm] * observations)
            for arm, kind in colours(self._findings).items()
        }
        layers["others"] = self._counts - sum(layers.values())
        places = list(map(self._x.place, self._edges))
        gap = (places[1] - places[0]) / 10
        shapes, below = [], np.zeros_like(self._counts)
        for kind, counts in layers.items():
            bars = zip(places, places[1:], below, counts, strict=False)
            boxes = (
                _box(a + gap, b - gap, y.place(low), y.place(low + n)) for a, b, low, n in bars if n > 1e-6
            )
            shapes.append(Shape(f"bars {kind}", "".join(boxes)))
            below = below + counts
        return Chart(self._ticks, y.ticks(least_step=1), [*self._voids, *shapes], self.marks)

    def payoff(self, uniform_mean: float | None) -> Chart:
        filled = self._counts > 1e-6
        sums = self._spread(self._trend.means * self._trend.observations)
        means = sums[filled] / self._counts[filled]
        pooled, among = (np.convolve(each, _SMOOTHING)[2:-2][filled] for each in (sums, self._counts))
        # One outlier must not flatten the rest.
        usual = np.sort(means)[1:-1] if len(means) > 8 else means
        y = Scale.around([*map(float, usual), *([] if uniform_mean is None else [uniform_mean])], 0.3)
        middles = ((self._edges[:-1] + self._edges[1:]) / 2)[filled]
        # The line breaks where there was a pause.
        runs = np.split(np.arange(len(means)), np.flatnonzero(np.diff(np.flatnonzero(filled)) > 3) + 1)
        line = "".join(_line(self._x, y, middles[run], (pooled / among)[run]) for run in runs)
        shapes = [*self._voids, Shape("dots", _dots(self._x, y, middles, means)), Shape("line", line)]
        if uniform_mean is not None:
            shapes.append(Shape("dashed", _line(self._x, y, self._x, [uniform_mean] * 2)))
        return Chart(self._ticks, y.ticks(), shapes, self.marks)

    def _in_order(self, start: float, end: float) -> Floats:
        """The stretches, laid end to end by their sizes."""
        sizes = self._trend.observations
        ends = np.stack([sizes.cumsum() - sizes, sizes.cumsum()], axis=1)
        laid: Floats = start + (end - start) * ends / sizes.sum()
        return laid

    def _spread(self, totals: Floats) -> Floats:
        """Each stretch's total, shared among the steps by the time that it has in each."""
        starts, ends = self._stretches.T
        passed = ((self._edges[:, None] - starts) / np.maximum(ends - starts, 1e-6)).clip(0, 1)
        spread: Floats = np.diff(passed, axis=0) @ totals
        return spread


def tail_chart(tail: Tail) -> Chart | None:
    """Log-log. None while all of an arm's payoffs are equal."""
    if not len(tail.values):
        return None
    # The nearer half says nothing of the tail. Evenly spaced logarithms of the rank keep the picture small.
    far = max(int(tail.shares.searchsorted(tail.shares[-1] / 2)), min(len(tail.values), 10))
    places = np.unique(np.geomspace(1, far, 120).round().astype(int)) - 1
    values, shares = np.log10(tail.values[places].clip(1e-100)), np.log10(tail.shares[places])
    x, y = Scale(values[-1] - 0.2, max(values[0] + 0.2, values[-1] + 1)), Scale(shares[0] - 0.3, 0)
    start = min(int(shares.searchsorted(shares[-1] - 0.7)), len(places) - 1)
    run = min(x.high - values[start], (shares[start] - y.low) / 2)
    slope = _line(x, y, [values[start], values[start] + run], [shares[start], shares[start] - 2 * run])
    across, up = (scale.multiples(math.ceil((scale.high - scale.low) / _MOST_TICKS)) for scale in (x, y))
    if x.high - x.low < 3:
        triples = (power + math.log10(3) for power in range(math.floor(x.low), math.ceil(x.high)))
        across += [power for power in triples if x.low <= power <= x.high]
    return Chart(
        [Tick(x.place(power), short(10.0**power)) for power in across],
        [Tick(y.place(power), f"{short(100 * 10.0**power)}%") for power in up],
        [Shape("dots", _dots(x, y, values, shares)), Shape("dashed", slope)],
    )


def growth_chart(growth: Sequence[tuple[int, float]]) -> Chart:
    periods, values = zip(*growth, strict=True)
    x, y = Scale(0, periods[-1]), Scale.around(values, 0.1)
    shapes = [Shape("dashed", _line(x, y, x, [1, 1])), Shape("line", _line(x, y, periods, values))]
    return Chart(x.ticks(least_step=1), y.ticks(), shapes)


def _step(seconds: float, most: int) -> int:
    return next((step for step in _STEPS if seconds / step <= most), _STEPS[-1])


def _time_ticks(x: Scale) -> list[Tick]:
    step = _step(x.high - x.low, _MOST_TICKS)

    def label(at: float) -> str:
        if at % _DAY == 0:
            return f"{moment(at):%b %Y}" if step > 60 * _DAY else f"{moment(at):%b %d}"
        return f"{moment(at):%H:%M}" if step >= 60 else f"{moment(at):%H:%M:%S}"

    return [Tick(x.place(at), label(at)) for at in x.multiples(step)]


def _marks(numbered: Iterable[tuple[float, int]]) -> list[Tick]:
    """Each change has its line. Those that crowd share the first one's label."""
    groups: list[list[tuple[float, int]]] = []
    for place, number in sorted(numbered):
        if not groups or place - groups[-1][0][0] > _MARK_WIDTH:
            groups.append([])
        groups[-1].append((place, number))
    marks = []
    for (place, first), *others in groups:
        marks.append(Tick(place, f"{first}–{others[-1][1]}" if others else str(first)))
        marks += [Tick(other, "") for other, _ in others]
    return marks


def _points(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> list[str]:
    return [f"{x.place(a)} {y.place(b)}" for a, b in zip(across, up, strict=True)]


def _line(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> str:
    return "M" + "L".join(_points(x, y, across, up))


def _dots(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> str:
    return "".join(f"M{point}h0" for point in _points(x, y, across, up))


def _box(left: float, right: float, low: float, high: float) -> str:
    return f"M{left:.2f} {low}H{right:.2f}V{high}H{left:.2f}z"
