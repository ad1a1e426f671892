"""The charts of traffic and payoff. Nothing in them is smoothed, or spread over time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from hbalgo.statistics.accumulate.calendar import DAY, HOUR
from hbalgo.statistics.accumulate.digest import Digest
from hbalgo.statistics.report.trends import busiest, seconds_covered, trend
from hbandit.contract.fields import moment
from hbandit.web.dashboard.changes import Entry
from hbandit.web.dashboard.charts import MOST_TICKS, Chart, Readout, Shape, dots, line
from hbandit.web.dashboard.numbers import counted, digits_apart, duration, number, percent
from hbandit.web.dashboard.scales import Scale, Tick

SPANS = {"1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
_TICK_STEPS = (
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY * days for days in (1, 2, 4, 7, 14, 30, 91, 182, 365, 3650, 36_500, 365_000, 730_000)),
)
# Marks that are nearer than this would cover each other on a phone.
_MARK_WIDTH = 7
# One mean that lies this many times the others' size away would flatten them.
_FAR = 10


def colours(digest: Digest) -> dict[str, str]:
    """A class for each arm that is busy lately."""
    return {arm: f"arm-{place}" for place, arm in enumerate(busiest(digest))}


class OverTime:
    """Both charts, on one axis.

    Attributes:
        spans: those of `SPANS` that are shorter than the log.
        step: the length of a bar, in words. None if the bars only keep the order of the decisions.
        is_partial: the bars leave out later slots.
        marks: the changes that fall within the charts.
        voids: the voided stretches that do.
    """

    def __init__(self, digest: Digest, changes: Sequence[Entry], span: str) -> None:
        self.spans = [name for name, seconds in SPANS.items() if seconds < seconds_covered(digest)]
        self._trend = found = trend(digest, SPANS[span] if span in self.spans else None)
        self._colours = colours(digest)
        self.step = duration(found.step) if found.step else None
        self.is_partial = not found.step and found.edges[-1] < digest.size
        first, last = float(found.edges[0]), float(found.edges[-1])
        changes = changes if found.step else ()
        marked = [(change.at.timestamp(), change.number) for change in changes if change.number]
        # A change may be newer than the last observation, as switching off is.
        self._x = x = Scale(first, max([last, *(at for at, _ in marked if at - last < (last - first) / 2)]))
        self._ticks = _time_ticks(x) if found.step else x.ticks(least_step=1)
        self._bars = list(pairwise(map(x.place, found.edges.tolist())))
        self.marks = _marks((x.place(at), mark) for at, mark in marked if x.low <= at <= x.high)
        voided = (tuple(map(x.place, change.void)) for change in changes if change.void)
        self.voids = [Shape("void", _box(start, end, 0, 100)) for start, end in voided if start < end]

    def traffic(self) -> Chart:
        """Counts or, where bars differ in size, shares."""
        counts = self._trend.observations
        layers = [(self._colours[arm], arm, own) for arm, own in self._trend.by_arm.items()]
        layers.append(("others", "other arms", counts - sum(self._trend.by_arm.values())))
        if self.step:
            y, units = Scale(0, float(counts.max()) * 1.05), np.ones(len(counts))
            ticks = y.ticks(least_step=1)
        else:
            y, units = Scale(0, 1), counts
            ticks = [Tick(share, f"{share}%") for share in range(0, 101, 25)]
        shapes, below = [], np.zeros(len(counts))
        for kind, _, own in layers:
            bars = zip(self._bars, below / units, (below + own) / units, strict=True)
            boxes = (
                _box(*_inset(*ends), y.place(low), y.place(high)) for ends, low, high in bars if high > low
            )
            shapes.append(Shape(f"bars {kind}", "".join(boxes)))
            below = below + own
        rows = [
            [
                (kind, arm, f"{own[at]:,.0f} · {percent(own[at] / count)}")
                for kind, arm, own in layers
                if own[at]
            ]
            for at, count in enumerate(counts)
        ]
        return Chart(self._ticks, ticks, [*self.voids, *shapes], self._readouts(rows), self.marks)

    def payoff(self, uniform_mean: float | None) -> Chart:
        filled = np.flatnonzero(self._trend.observations)
        means, middles = self._trend.means, (self._trend.edges[:-1] + self._trend.edges[1:]) / 2
        usual = np.sort(means[filled])[1:-1] if len(filled) > 8 else means[filled]
        is_near = np.abs(means[filled]) <= (_FAR * np.abs(usual).max() or np.inf)
        near, far = filled[is_near], filled[~is_near]
        y = Scale.around([*means[near].tolist(), *([] if uniform_mean is None else [uniform_mean])], 0.15)
        # The line joins neighbours only, so it breaks wherever nothing was observed.
        runs = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
        shapes = [
            Shape("line", "".join(line(self._x, y, middles[run], means[run]) for run in runs)),
            Shape("dots", dots(self._x, y, middles[near], means[near])),
        ]
        if len(far):
            shapes.append(Shape("dots far", dots(self._x, y, middles[far], means[far])))
        if uniform_mean is not None:
            shapes.append(Shape("dashed", line(self._x, y, self._x, [uniform_mean] * 2)))
        digits = min(digits_apart([usual[0], usual[-1]]) + 1, 8)
        rows = [[("own", "Mean payoff", number(mean, digits))] for mean in means.tolist()]
        return Chart(self._ticks, y.ticks(), [*self.voids, *shapes], self._readouts(rows), self.marks)

    def _readouts(self, rows: Sequence[Sequence[tuple[str, str, str]]]) -> list[Readout]:
        bars = zip(
            self._bars, self._trend.edges.tolist(), self._trend.observations.tolist(), rows, strict=False
        )
        return [
            Readout(*ends, self._title(start, count), own if count else ())
            for ends, start, count, own in bars
        ]

    def _title(self, start: float, count: float) -> str:
        if (step := self._trend.step) is None:
            return f"Observations {start + 1:,.0f} to {start + count:,.0f}"
        if step < DAY:
            when = f"{moment(start):%b %d, %H:%M} to {moment(start + step):%H:%M}"
        else:
            when = (
                f"{moment(start):%a %b %d %Y}"
                if step == DAY
                else f"{self.step} from {moment(start):%b %d %Y}"
            )
        return f"{when}: {counted(count, 'observation') if count else 'none'}"


def _time_ticks(x: Scale) -> list[Tick]:
    step = next(step for step in _TICK_STEPS if (x.high - x.low) / step <= MOST_TICKS)
    day = "%b %Y" if step > 60 * DAY else "%b %d"
    return [Tick(x.place(at), format(moment(at), "%H:%M" if at % DAY else day)) for at in x.multiples(step)]


def _marks(numbered: Iterable[tuple[float, int]]) -> list[Tick]:
    """Each change has its line. Those that crowd share the first one's label."""
    groups: list[list[tuple[float, int]]] = []
    for place, mark in sorted(numbered):
        if not groups or place - groups[-1][0][0] > _MARK_WIDTH:
            groups.append([])
        groups[-1].append((place, mark))
    marks = []
    for (place, first), *others in groups:
        marks.append(Tick(place, f"{first}–{others[-1][1]}" if others else str(first)))
        marks += [Tick(other, "") for other, _ in others]
    return marks


def _inset(left: float, right: float) -> tuple[float, float]:
    gap = min((right - left) / 10, 0.3)
    return left + gap, right - gap


def _box(left: float, right: float, low: float, high: float) -> str:
    return f"M{left:.2f} {low}H{right:.2f}V{high}H{left:.2f}z"
