"""An experiment's charts, as SVG. Arms' ids stay out of them: the page sets those as text."""

import io
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)

from hbalgo.statistics import Findings
from hbalgo.statistics.digest import Digest, period_length

_COLOURS = ("#4c6ef5", "#f59f00", "#12b886", "#e64980", "#22b8cf", "#9c5fe0", "#94b81d", "#f76707")
# Legible on a light page and on a dark one.
_GREY = "#7d8696"
_OTHERS = "#aab1bd"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hbandit",
    "font.size": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": _GREY,
    "axes.labelcolor": _GREY,
    "axes.linewidth": 0.6,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid.axis": "y",
    "grid.color": _GREY,
    "grid.alpha": 0.2,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "ytick.left": False,
}
_FEWEST_IN_A_STEP = 16


class Charts(NamedTuple):
    """`colours` are those of the busiest arms. `tail` is None while all of an arm's payoffs are equal."""

    payoff: str
    traffic: str
    tail: str | None
    colours: dict[str, str]
    other_colour: str = _OTHERS


# matplotlib's settings and fonts are shared by all threads.
_drawing = Lock()
_drawn: WeakKeyDictionary[Findings, Charts] = WeakKeyDictionary()


def draw(findings: Findings) -> Charts:
    """Slow, so call it off the event loop. Needs at least one observation."""
    with _drawing, matplotlib.rc_context(_STYLE):
        if findings not in _drawn:
            digest = findings.digest
            steps = _Steps(digest)
            # In the order of first appearance, so that an arm keeps its colour.
            busiest = np.sort(np.argsort(-digest.counts[1:], kind="stable")[: len(_COLOURS)]) + 1
            _drawn[findings] = Charts(
                payoff=_svg(lambda axes: _payoff(axes, steps, findings)),
                traffic=_svg(lambda axes: _traffic(axes, steps, busiest.tolist())),
                tail=_svg(lambda axes: _tail(axes, findings)) if len(findings.tail.values) else None,
                colours={digest.arms[group - 1]: _COLOURS[place] for place, group in enumerate(busiest)},
            )
        return _drawn[findings]


class _Steps:
    """The digest's periods, joined until each holds enough observations to mean something."""

    def __init__(self, digest: Digest) -> None:
        length = period_length(digest.size)
        joined = max(min(_FEWEST_IN_A_STEP, digest.size // 8) // length, 1)
        # The last step takes in the period that is still filling.
        starts = np.arange(max(digest.size // (length * joined), 1)) * joined
        self.traffic = np.add.reduceat(digest.traffic, starts, axis=1)
        self.payoffs, times = np.add.reduceat(digest.periods, starts, axis=1)
        self.sizes = self.traffic.sum(axis=0)
        self.ends = self.sizes.cumsum()
        self.middles = self.ends - self.sizes / 2
        # An imported log can hold any time.
        self._times = (times / self.sizes).clip(0, 2.5e11)

    def label(self, axes: Axes) -> None:
        """Observations along the bottom, each tick with the time of its decisions."""
        span, day = np.ptp(self._times), 86_400
        pattern = (
            "%H:%M:%S" if span < 600 else "%H:%M" if span < day else "%b %d" if span < 300 * day else "%b %Y"
        )

        def tick(position: float, _: object) -> str:
            moment = datetime.fromtimestamp(float(np.interp(position, self.middles, self._times)), UTC)
            return f"{EngFormatter(sep='').format_data(position)}\n{moment:{pattern}}"

        axes.set_xlim(0, self.ends[-1])
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(FuncFormatter(tick))


def _svg(plot: Callable[[Axes], None]) -> str:
    figure = Figure(figsize=(5, 2.9))
    plot(figure.add_axes((0.13, 0.17, 0.8, 0.79)))
    text = io.StringIO()
    figure.savefig(
        text, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    document = text.getvalue()
    return document[document.index("<svg") :]


def _payoff(axes: Axes, steps: _Steps, findings: Findings) -> None:
    each, so_far = steps.payoffs / steps.sizes, steps.payoffs.cumsum() / steps.ends
    axes.plot(steps.middles, each, ".", color=_COLOURS[0], alpha=0.5, markersize=6, markeredgewidth=0)
    axes.plot(steps.ends, so_far, color=_COLOURS[0], linewidth=2)
    shown = [*np.quantile(each, [0.03, 0.97]), *so_far[len(so_far) // 10 :]]
    if findings.lift is not None and not findings.by_first_slots:
        axes.axhline(findings.lift.uniform_mean, color=_GREY, linestyle=(0, (4, 3)), linewidth=1.2)
        shown.append(findings.lift.uniform_mean)
    # One outlier must not flatten the rest.
    margin = max(float(np.ptp(shown)) / 6, 1e-6 * abs(shown[0])) or 1
    axes.set_ylim(min(shown) - margin, max(shown) + margin)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(_short))
    steps.label(axes)


def _traffic(axes: Axes, steps: _Steps, groups: list[int]) -> None:
    shares = steps.traffic[groups] / steps.sizes
    layers = np.pad([*shares, 1 - shares.sum(axis=0)], ((0, 0), (1, 1)), mode="edge")
    colours = [*_COLOURS[: len(groups)], _OTHERS]
    axes.stackplot([0, *steps.middles, steps.ends[-1]], layers, colors=colours, alpha=0.8, linewidth=0)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    steps.label(axes)


def _tail(axes: Axes, findings: Findings) -> None:
    tail = findings.tail
    # The nearer half says nothing of the tail. Evenly spaced logarithms of the rank keep the picture small.
    far = max(int(tail.shares.searchsorted(tail.shares[-1] / 2)), min(len(tail.values), 10))
    places = np.unique(np.geomspace(1, far, 120).round().astype(int)) - 1
    values, shares = tail.values[places].clip(1e-100), tail.shares[places]
    axes.set(xscale="log", yscale="log", xlim=(values[-1] / 1.5, max(values[0] * 1.5, values[-1] * 10)))
    axes.set_ylim(shares[0] / 2, 1)
    axes.plot(values, shares, ".", color=_COLOURS[0], markersize=6, markeredgewidth=0)
    start = max(min(int(shares.searchsorted(shares[-1] / 5)), len(places) - 1), 0)
    ends = np.array([values[start], axes.get_xlim()[1]])
    axes.plot(ends, shares[start] * (ends / ends[0]) ** -2, color=_GREY, linestyle=(0, (4, 3)), linewidth=1.2)
    narrow = ends[1] / values[-1] < 300
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)) if narrow else LogLocator(numticks=6))
    axes.xaxis.set_major_formatter(FuncFormatter(_short))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("distance from the arm’s median")


def _short(value: float, _: object) -> str:
    text = EngFormatter(sep="").format_data(value) if 1e4 <= abs(value) < 1e9 else f"{value:.5g}"
    return text.replace("-", "−")
