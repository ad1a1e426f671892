"""Runs the benchmark of `auto` and rewrites the tables of docs/regret.md. Needs the `bench` extra."""

from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.pages import rewrite
from benchmarks.regret import timing
from benchmarks.regret.report import Report
from benchmarks.regret.runs import Results

PAGE = "regret.md"
# No constant of `auto` and no peer's setting was chosen on these.
FIRST_SEED = 1000

app = typer.Typer(add_completion=False)


@app.command()
def regret(
    data: Annotated[
        Path | None, typer.Option(exists=True, help="The folder of retail.csv and latency.csv.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=2)] = 30,
    cache: Annotated[Path, typer.Option(help="Finished runs are kept here.")] = Path(
        "benchmarks/.cache/regret"
    ),
) -> None:
    """Regret beside the peers'."""
    report = Report(Results(cache, data), range(FIRST_SEED, FIRST_SEED + seeds))
    _publish("regrets", report.regrets())
    _publish("targets", report.targets())


@app.command()
def time() -> None:
    """The time of a select and an update. Needs a quiet machine."""
    _publish("time", timing.measure())


def _publish(marker: str, text: str) -> None:
    typer.echo(text)
    rewrite(PAGE, marker, text)


if __name__ == "__main__":
    with threadpool_limits(1):
        app()
