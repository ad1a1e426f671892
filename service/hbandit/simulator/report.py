"""A study's outcome, as JSON and as a table, and its progress while it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from time import monotonic
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from hbandit.simulator.study import Run, Study, standard_error

_QUIET_SECONDS = 5


@contextmanager
def progress(decisions: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and elsewhere a line every few seconds. Both go to standard error."""
    console = Console(stderr=True, highlight=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Decisions", total=decisions)
        done, said_at = 0, monotonic()

        def advance(rounds: int) -> None:
            nonlocal done, said_at
            done += rounds
            bar.update(task, completed=done)
            if bar.disable and monotonic() - said_at > _QUIET_SECONDS:
                said_at = monotonic()
                console.print(f"{done:,} of {decisions:,} decisions")

        yield advance


def as_json(study: Study) -> dict[str, Any]:
    return {
        "scenario": study.name,
        "goal": study.goal,
        "rounds": study.rounds,
        "arms": study.arms and list(study.arms.ids),
        "policies": [_over_seeds(policy, runs) for policy, runs in study.runs.items()],
    }


def _totals(run: Run) -> dict[str, float]:
    return {
        "regret": float(run.regret[-1]),
        "random_regret": float(run.random_regret[-1]),
        "percent_of_random": run.percent_of_random,
        "payoff": float(run.payoff[-1]),
        "random_payoff": float(run.random_payoff[-1]),
    }


def _over_seeds(policy: str, runs: Sequence[Run]) -> dict[str, Any]:
    totals = list(map(_totals, runs))
    error = standard_error([run.percent_of_random for run in runs])
    return {
        "policy": policy,
        **{key: fmean(each[key] for each in totals) for key in totals[0]},
        "percent_standard_error": None if error is None else float(error),
        "runs": [
            {"seed": run.seed, "policy": run.policy, "experiment": run.experiment, **each}
            for run, each in zip(runs, totals, strict=True)
        ],
    }


def print_table(studies: Sequence[Study]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for heading in ("Scenario", "Policy"):
        table.add_column(heading, overflow="fold")
    for heading in ("Regret", "Random's\nregret", "% of\nrandom", "Mean\npayoff", "Random's\npayoff"):
        table.add_column(heading, justify="right", no_wrap=True)
    for study in studies:
        for row in as_json(study)["policies"]:
            error = row["percent_standard_error"]
            table.add_row(
                Text(study.name),
                row["policy"],
                _figure(row["regret"]),
                _figure(row["random_regret"]),
                f"{row['percent_of_random']:.1f}" + ("" if error is None else f" ± {error:.1f}"),
                _figure(row["payoff"] / study.rounds),
                _figure(row["random_payoff"] / study.rounds),
            )
    console = Console(highlight=False, soft_wrap=False)
    console.print(table)
    seeds = len(next(iter(studies[0].runs.values())))
    over = f"mean of {seeds} seeds ± standard error" if seeds > 1 else "1 seed"
    arms = f"{len(studies[0].arms)} arms, " if len(studies) == 1 and studies[0].arms else ""
    console.print(f"\n{arms}{studies[0].rounds:,} rounds, {over}; the goal is to {studies[0].goal}.")
    console.print("Regret is what was lost against the best arm: 0% is perfect, 100% is random.")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
