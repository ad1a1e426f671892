"""The page's plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.pages import DOCS
from hbalgo.offer import Floats


def grid(rows: int, columns: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(3.6 * columns, 3.2 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def curve(axes: Axes, rounds: Floats, runs: Floats, label: str) -> None:
    """The mean of (n, points) runs, with bars of one standard deviation."""
    # Bars of different curves stand at different points, so that they do not hide each other.
    offset = len(axes.containers) % 5
    deviation = np.std(runs, axis=0, ddof=1)
    axes.errorbar(rounds, runs.mean(axis=0), deviation, errorevery=(offset, 5), capsize=2, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def save(figure: Figure, name: str) -> None:
    figure.savefig(DOCS / "images" / f"reproduction-{name}.png", dpi=75, metadata={"Software": None})
