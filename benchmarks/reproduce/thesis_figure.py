"""The thesis's Figure 3.2, as published and tuned, and its remark on other values of λ and δ."""

import numpy as np

from benchmarks.pages import rewrite, table
from benchmarks.reproduce import PAGE, plots
from benchmarks.reproduce.runs import LABELS, Run, Runner, mean_and_deviation
from hbalgo.offer import Floats

# The thesis's policy, then the baseline that it is said to beat.
PAIRS = {"S1": ("menu", "mom"), "S2": ("menu", "mom"), "S3": ("tofu", "crt"), "S4": ("tofu", "crt")}
REPETITIONS = 10
EXPLORATIONS = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003)
TUNING_INSTANCES = (100, 101, 102)
OTHER_SETTINGS = ({"ridge": 0.1}, {"ridge": 10.0}, {"delta": 0.01}, {"delta": 0.5})
OTHER_REPETITIONS = 3


def published(runner: Runner, run: Run) -> Run:
    return run.using(exploration=1.0)


def tuned(runner: Runner, run: Run) -> Run:
    """With the exploration that does best on other instances of its world."""

    def regret(exploration: float) -> float:
        trial = Run(run.world, run.policy).using(exploration=exploration)
        return float(runner.outcomes(trial.on_instances(TUNING_INSTANCES)).percent.mean())

    return run.using(exploration=min(EXPLORATIONS, key=regret))


VERSIONS = {"as published": published, "tuned": tuned}


def verdict(ours: Floats, baseline: Floats) -> str:
    """Whether the first regrets are lower, by more than two standard errors of the paired differences."""
    lead = baseline - ours
    if abs(lead.mean()) <= 2 * lead.std(ddof=1) / np.sqrt(len(lead)):
        return "no clear difference"
    return "holds" if lead.mean() > 0 else "**reversed**"


def figure(runner: Runner) -> None:
    drawing, axes = plots.grid(2, 4)
    rows = []
    for row, (version, configure) in zip(axes, VERSIONS.items(), strict=True):
        for panel, (world, pair) in zip(row, PAIRS.items(), strict=True):
            cells, regrets = [world, version], []
            for policy in pair:
                run = configure(runner, Run(world, policy))
                outcomes = runner.outcomes(run.repeated(REPETITIONS))
                plots.curve(panel, outcomes.rounds[0], outcomes.payoff, LABELS[policy])
                regrets.append(outcomes.percent)
                exploration = dict(run.parameters)["exploration"]
                cells += [f"{LABELS[policy]} × {exploration:g}", mean_and_deviation(outcomes.percent)]
            rows.append([*cells, verdict(*regrets)])
            means, rounds = next(run.scenario().rounds(np.random.default_rng(0))).means, outcomes.rounds[0]
            panel.plot(rounds, rounds * means.max(), "k--", linewidth=1, label="best arm")
            panel.plot(rounds, rounds * means.mean(), "k:", linewidth=1, label="uniform")
            panel.set(title=f"{world}, {version}", xlabel="round")
            panel.legend()
        row[0].set_ylabel("cumulative payoff")
    plots.save(drawing, "figure")
    header = ["World", "Version", "Thesis's policy", "Regret %", "Baseline", "Regret %", "Thesis's ordering"]
    rewrite(PAGE, "figure", table(header, rows))


def other_settings(runner: Runner) -> None:
    worlds, rows = ("S1", "S3"), []
    for settings in ({}, *OTHER_SETTINGS):
        shown = {"ridge": 1.0, "delta": 0.1} | settings
        cells = [f"{shown['ridge']:g}", f"{shown['delta']:g}"]
        for world in worlds:
            for policy in PAIRS[world]:
                runs = (each(runner, Run(world, policy)).using(**settings) for each in VERSIONS.values())
                regrets = (runner.outcomes(run.repeated(OTHER_REPETITIONS)).percent.mean() for run in runs)
                cells.append(" / ".join(f"{regret:.1f}" for regret in regrets))
        rows.append(cells)
    names = [f"{LABELS[policy]} on {world}" for world in worlds for policy in PAIRS[world]]
    rewrite(PAGE, "settings", table(["`ridge`", "`delta`", *names], rows))
