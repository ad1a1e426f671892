"""The Tsallis family against the stochastic policies, on stochastic and adversarial losses."""

from benchmarks.pages import rewrite, table
from benchmarks.reproduce import PAGE, plots
from benchmarks.reproduce.runs import LABELS, Run, Runner, mean_and_deviation

WORLDS = ("losses", "phases", "switching")
POLICIES = ("htinf", "opttinf", "adatinf", "robust-ucb", "ape")
# The facts would give these two a unit for the losses, which the paper does not.
AS_PUBLISHED = {"opttinf": {"loss_scale": 1.0}, "adatinf": {"loss_scale": 1.0}}
INSTANCES = range(5)


def compare(runner: Runner) -> None:
    drawing, panels = plots.grid(1, 3)
    rows = {policy: [LABELS[policy]] for policy in POLICIES}
    for world, panel in zip(WORLDS, panels, strict=True):
        for policy in POLICIES:
            run = Run(world, policy).using(**AS_PUBLISHED.get(policy, {}))
            outcomes = runner.outcomes(run.on_instances(INSTANCES))
            plots.curve(panel, outcomes.rounds[0], outcomes.regret, LABELS[policy])
            rows[policy].append(mean_and_deviation(outcomes.percent))
        panel.set(title=world, xlabel="round")
    panels[0].set_ylabel("regret against the best fixed arm")
    panels[0].legend(fontsize=8)
    plots.save(drawing, "both-worlds")
    rewrite(PAGE, "both-worlds", table(["Regret %", *(f"`{world}`" for world in WORLDS)], rows.values()))
