"""Cumulative payoff and regret, with error bars over the seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.simulator.study import Study, standard_error

_BARS = 10


def check_target(path: Path) -> None:
    """Refuse now what would fail after the run."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InvalidInput(f"--plot: {path} names no image format; end it with .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise InvalidInput(f"--plot: the folder {path.parent} does not exist")


def draw(study: Study) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    payoff, regret = figure.subplots(1, 2)
    for policy, runs in study.runs.items():
        rounds = runs[0].rounds
        _curve(payoff, rounds, [run.payoff for run in runs], label=policy)
        _curve(regret, rounds, [run.regret for run in runs])
    random = {"color": "grey", "linestyle": "--"}
    _curve(payoff, rounds, [run.random_payoff for run in runs], label="random choice", **random)
    _curve(regret, rounds, [run.random_regret for run in runs], **random)
    better = "higher" if study.goal == "maximize" else "lower"
    payoff.set(xlabel="Round", ylabel=f"Cumulative payoff ({better} is better)")
    regret.set(xlabel="Round", ylabel="Cumulative regret (lower is better)")
    payoff.legend(frameon=False)
    over = f"mean of {len(runs)} seeds ± standard error" if len(runs) > 1 else "1 seed"
    figure.suptitle(f"{study.name}: {over}", parse_math=False)
    return figure


def _curve(axes: Axes, rounds: Floats, curves: Sequence[Floats], **style: Any) -> None:
    every = max(len(rounds) // _BARS, 1)
    mean, error = np.mean(curves, axis=0), standard_error(curves)
    axes.errorbar(rounds, mean, error, errorevery=(every - 1, every), capsize=3, **style)
    axes.spines[["top", "right"]].set_visible(False)
