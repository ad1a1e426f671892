"""The charts' geometry, from 0 to 100 each way. A template draws it at any width, with labels as text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hbalgo.allocation.summary import Point
from hbalgo.statistics.tails import Tail
from hbandit.contract.fields import moment
from hbandit.web.dashboard.numbers import digits_apart, number
from hbandit.web.dashboard.scales import Scale, Tick, short

MOST_TICKS = 5
_MOST_READOUTS = 100
_DAY = 86_400


class Shape(NamedTuple):
    """An SVG path. `kind` is its class in the style sheet."""

    kind: str
    path: str


class Readout(NamedTuple):
    """The values that show while a part of a chart is pointed at. A row is a class, a label and a value."""

    left: float
    right: float
    title: str
    rows: Sequence[tuple[str, str, str]] = ()


@dataclass(frozen=True)
class Chart:
    x: list[Tick]
    y: list[Tick]
    shapes: list[Shape]
    readouts: list[Readout]
    marks: list[Tick] = field(default_factory=list)


def tail_chart(tail: Tail) -> Chart | None:
    """Log-log. None while the payoffs have too few sizes to show a slope, as clicks do."""
    if len(np.unique(tail.values)) < 3:
        return None
    # The nearer half says nothing of the tail. Evenly spaced logarithms of the rank keep the picture small.
    far = max(int(tail.shares.searchsorted(tail.shares[-1] / 2)), min(len(tail.values), 10))
    places = np.unique(np.geomspace(1, far, 120).round().astype(int)) - 1
    values, shares = np.log10(tail.values[places].clip(1e-100)), np.log10(tail.shares[places])
    x, y = Scale(values[-1] - 0.2, max(values[0] + 0.2, values[-1] + 1)), Scale(shares[0] - 0.3, 0)
    start = min(int(shares.searchsorted(shares[-1] - 0.7)), len(places) - 1)
    run = min(x.high - values[start], (shares[start] - y.low) / 2)
    slope = line(x, y, [values[start], values[start] + run], [shares[start], shares[start] - 2 * run])
    across, up = (scale.multiples(math.ceil((scale.high - scale.low) / MOST_TICKS)) for scale in (x, y))
    if x.high - x.low < 3:
        triples = (power + math.log10(3) for power in range(math.floor(x.low), math.ceil(x.high)))
        across += [power for power in triples if x.low <= power <= x.high]
    return Chart(
        [Tick(x.place(power), short(10.0**power)) for power in across],
        [Tick(y.place(power), f"{short(100 * 10.0**power)}%") for power in up],
        [Shape("dots", dots(x, y, values, shares)), Shape("dashed", slope)],
        [
            Readout(*ends, f"{short(100 * 10 ** shares[at], 2)}% lie {number(10 ** values[at])} or more away")
            for at, ends in _nearest([x.place(value) for value in values])
        ],
    )


def growth_chart(points: Sequence[Point]) -> Chart:
    periods, grown = [point.period for point in points], [point.grown for point in points]
    equal = [point.equal_weights for point in points if point.equal_weights is not None]
    x, y = Scale(0, periods[-1]), Scale.around([*grown, *equal], 0.1)
    shapes = [Shape("line", line(x, y, periods, grown))]
    shapes += [Shape("dashed", line(x, y, periods, equal))] if equal else []
    readouts = []
    for at, ends in _nearest([x.place(period) for period in periods]):
        period, own, other, time = points[at]
        title = f"Period {period:,}{'' if time is None else f', {date(time)}'}" if period else "At the start"
        digits = min(digits_apart([own, other, 1]), 6)
        rows = [("own", "This allocation", number(own, digits))]
        rows += [("others", "Equal weights", number(other, digits))] if equal else []
        readouts.append(Readout(*ends, title, rows))
    return Chart(_dates(x, points) or x.ticks(least_step=1), y.ticks(), shapes, readouts)


def date(at: float) -> str:
    return f"{moment(at):%b %d %Y}" if at % _DAY == 0 else f"{moment(at):%b %d %Y, %H:%M} UTC"


def _dates(x: Scale, points: Sequence[Point]) -> list[Tick]:
    """None where the periods were allocated too close together for dates to tell them apart."""
    marked = [points[round(share * (len(points) - 1))] for share in (0.05, 0.33, 0.61, 0.89)]
    times = {point.period: point.at for point in marked if point.period and point.at is not None}
    for form in ("%b %Y", "%b %d", "%H:%M"):
        labels = {period: format(moment(at), form) for period, at in times.items()}
        if len(set(labels.values())) == len(labels) > 1:
            return [Tick(x.place(period), label) for period, label in labels.items()]
    return []


def _nearest(places: Sequence[float]) -> list[tuple[int, tuple[float, float]]]:
    """Some of the points, each with the part of the chart that is nearest to it."""
    kept = sorted({round(place * _MOST_READOUTS / 100): at for at, place in enumerate(places)}.values())
    kept.sort(key=lambda at: places[at])
    edges = [0, *((places[before] + places[after]) / 2 for before, after in pairwise(kept)), 100]
    return list(zip(kept, pairwise(edges), strict=True))


def _points(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> list[str]:
    return [f"{x.place(a)} {y.place(b)}" for a, b in zip(across, up, strict=True)]


def line(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> str:
    return "M" + "L".join(_points(x, y, across, up))


def dots(x: Scale, y: Scale, across: Iterable[float], up: Iterable[float]) -> str:
    return "".join(f"M{point}h0" for point in _points(x, y, across, up))
