"""Regret and state against the horizon, beside the theorems' bounds."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from benchmarks.pages import rewrite, table
from benchmarks.reproduce import PAGE, plots
from benchmarks.reproduce.runs import LABELS, Outcomes, Run, Runner
from benchmarks.reproduce.thesis_figure import PAIRS, VERSIONS, published

HORIZONS = {"S1": (2500, 5000, 10_000, 20_000, 40_000, 80_000), "S3": (2500, 5000, 10_000, 20_000)}
LOWER_BOUND_HORIZONS = (1000, 2000, 4000, 8000)
REPETITIONS = 3
DELTA = 0.1
CLAIMED_STATE = {"mom": "1", "menu": "ln T", "crt": "1", "tofu": "T"}


def fitted_exponent(horizons: Sequence[int], values: ArrayLike) -> float:
    return float(np.polyfit(np.log(horizons), np.log(values), 1)[0])


def claimed_exponent(policy: str, order: float) -> float:
    return {"mom": (2 * order - 1) / (3 * order - 2), "crt": 1 / 2 + 1 / (2 * order)}.get(policy, 1 / order)


def upper_bound(run: Run) -> float:
    """Theorem 3.2 for MENU and Theorem 3.3 for TOFU, at λ = 1."""
    scenario = run.scenario()
    facts, d = scenario.facts(), scenario.problem.dimension or 0
    horizon, p = facts.horizon, facts.moment_order
    sizes = facts.theta_bound + next(scenario.rounds(np.random.default_rng(0))).means.max()
    if run.policy == "menu":
        groups = 24 * math.log(math.e * horizon / DELTA) + 1
        scale = 6 * ((9 * d * facts.central_moment) ** (1 / p) + sizes) * groups ** (1 - 1 / p)
    else:
        confidence = math.log(2 * d * horizon / DELTA)
        scale = 2 * (4 * math.sqrt(d) * facts.raw_moment ** (1 / p) * confidence ** (1 - 1 / p) + sizes)
    return float(scale * horizon ** (1 / p) * math.sqrt(2 * d * math.log1p(horizon * facts.arm_bound**2 / d)))


def _at_horizon(world: str, policy: str, horizon: int) -> Run:
    """The world's own horizon is left unsaid, so that the figure's runs are reused."""
    usual = Run(world, policy)
    return usual if horizon == usual.scenario().horizon else Run(world, policy, horizon=horizon)


def _series(runner: Runner, world: str, policy: str, version: str) -> list[Outcomes]:
    runs = (VERSIONS[version](runner, _at_horizon(world, policy, horizon)) for horizon in HORIZONS[world])
    return [runner.outcomes(run.repeated(REPETITIONS)) for run in runs]


def _lower_bounds(run: Run, horizons: Sequence[int]) -> list[float]:
    scenario = run.scenario()
    return [
        (scenario.problem.dimension or 0) * each ** (1 / scenario.moment_order) / 192 for each in horizons
    ]


def _thesis_world(runner: Runner, panel: Axes, world: str) -> list[list[str]]:
    horizons, ours, rows = HORIZONS[world], PAIRS[world][0], []
    bounds = [upper_bound(Run(world, ours, horizon=horizon)) for horizon in horizons]
    for colour, policy in enumerate(PAIRS[world]):
        order = Run(world, policy).scenario().moment_order
        cells = [world, LABELS[policy], f"{claimed_exponent(policy, order):.2f}"]
        for version, style in zip(VERSIONS, ("o-", "s--"), strict=True):
            series = _series(runner, world, policy, version)
            regrets = [outcomes.regret[:, -1].mean() for outcomes in series]
            panel.loglog(horizons, regrets, f"C{colour}{style}", label=f"{LABELS[policy]}, {version}")
            cells.append(f"{fitted_exponent(horizons, regrets):.2f}")
        excess = bounds[-1] / series[-1].random_regret[0, -1]
        rows.append([*cells, f"{excess:,.0f}" if policy == ours else ""])
    panel.loglog(horizons, bounds, "k-", linewidth=1, label=f"{LABELS[ours]}'s upper bound")
    panel.loglog(horizons, _lower_bounds(Run(world, ours), horizons), "k:", label="worst-case lower bound")
    return rows


def _lower_bound_world(runner: Runner, panel: Axes) -> list[list[str]]:
    horizons, rows = LOWER_BOUND_HORIZONS, []
    floors = _lower_bounds(Run("lower-bound", "tofu"), horizons)
    for policy in ("menu", "tofu"):
        runs = (published(runner, Run("lower-bound", policy, horizon=horizon)) for horizon in horizons)
        regrets = [runner.outcomes(run.on_instances(range(REPETITIONS))).regret[:, -1].mean() for run in runs]
        panel.loglog(horizons, regrets, "o-", label=f"{LABELS[policy]}, as published")
        ratios = np.divide(regrets, floors)
        exponent = fitted_exponent(horizons, regrets)
        rows.append([LABELS[policy], f"{exponent:.2f}", f"{ratios.min():.1f} to {ratios.max():.1f}"])
    panel.loglog(horizons, floors, "k:", label="lower bound")
    return rows


def regret(runner: Runner) -> None:
    drawing, panels = plots.grid(1, 3)
    rows = [
        row
        for world, panel in zip(HORIZONS, panels, strict=False)
        for row in _thesis_world(runner, panel, world)
    ]
    hardest = _lower_bound_world(runner, panels[-1])
    for panel, title in zip(panels, [*HORIZONS, "lower-bound"], strict=True):
        panel.set(title=title, xlabel="horizon T")
        panel.tick_params(which="minor", labelbottom=False, labelleft=False)
        panel.legend(fontsize=7)
    panels[0].set_ylabel("regret at T")
    plots.save(drawing, "growth")
    header = ["World", "Policy", "Claimed exponent", "Fitted, as published", "Fitted, tuned"]
    rewrite(PAGE, "growth", table([*header, "Upper bound ÷ uniform's regret, at the largest T"], rows))
    rewrite(PAGE, "lower-bound", table(["Policy", "Fitted exponent", "Regret ÷ lower bound"], hardest))


def state_size(runner: Runner) -> None:
    horizons, rows = HORIZONS["S3"], []
    for world in HORIZONS:
        for policy in PAIRS[world]:
            series = _series(runner, world, policy, "as published")[: len(horizons)]
            sizes = [f"{outcomes.state_bytes.mean():,.0f}" for outcomes in series]
            rows.append([f"{LABELS[policy]} on {world}", CLAIMED_STATE[policy], *sizes])
    rewrite(
        PAGE, "state", table(["Snapshot bytes", "Claimed", *(f"T = {each:,}" for each in horizons)], rows)
    )
