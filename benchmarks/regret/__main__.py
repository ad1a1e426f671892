"""Runs the benchmark of `auto` and rewrites the tables of docs/regret.md. Needs the `bench` extra."""

from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.pages import rewrite
from benchmarks.regret import lock_in, parts, timing, worlds
from benchmarks.regret.report import Report
from benchmarks.regret.runs import Results
from benchmarks.regret.tuning import tuned_peer

PAGE = "regret.md"
CACHE = Path("benchmarks/.cache/regret")
# No constant of `auto` and no peer's setting was chosen on these.
FIRST_SEED = 1000

Data = Annotated[
    Path | None, typer.Option(exists=True, help="The folder of the CSV files that the page lists.")
]
Seeds = Annotated[int, typer.Option(min=2)]
Tuned = Annotated[bool, typer.Option(help="Add the best tuned peer of each still scenario.")]
Cache = Annotated[Path, typer.Option(help="Finished runs are kept here.")]

app = typer.Typer(add_completion=False)


@app.command()
def regret(data: Data = None, seeds: Seeds = 10, cache: Cache = CACHE, tuned: Tuned = False) -> None:
    """Regret beside the peers', in still worlds and in moving ones."""
    report = Report(Results(cache, data), _seeds(seeds))
    _publish("moving", report.moving())
    _publish("regrets", report.still(tuned=tuned))
    _publish("further", Report(Results(cache, data), _seeds(max(seeds // 5, 2))).further())


@app.command()
def context(data: Data = None, seeds: Seeds = 3, cache: Cache = CACHE) -> None:
    """The same on real tables, embeddings and tags."""
    report = Report(Results(cache, data), _seeds(seeds))
    _publish("tables", report.tables())
    _publish("matching", report.matching())


@app.command("lock-in")
def locked(runs: Seeds = 2000) -> None:
    """How often a wrong arm keeps a context."""
    _publish("lock-in", lock_in.measure(_seeds(runs)))


@app.command()
def time(data: Data = None) -> None:
    """The time of a select and an update. Needs a quiet machine."""
    _publish("time", timing.measure(data))


@app.command("parts")
def earned(data: Data = None, cache: Cache = CACHE) -> None:
    """What each part of `auto` earns. Rewrites the table of docs/auto.md."""
    _publish("parts", parts.measure(Results(cache, data)), "auto.md")


@app.command()
def tune(data: Data = None, cache: Cache = CACHE) -> None:
    """Print the best peer and setting for each still scenario."""
    for name in worlds.compared(data):
        typer.echo(f"{name}: {tuned_peer(Results(cache, data), name)}")


def _seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def _publish(marker: str, text: str, page: str = PAGE) -> None:
    typer.echo(text)
    rewrite(page, marker, text)


if __name__ == "__main__":
    with threadpool_limits(1):
        app()
