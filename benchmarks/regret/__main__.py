"""Runs the benchmark of `auto` and rewrites the tables of docs/regret.md. Needs the `bench` extra."""

from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.pages import rewrite
from benchmarks.regret import lock_in, parts, timing, worlds
from benchmarks.regret.context_peers import KERNEL_UCB, LINUCB, VW
from benchmarks.regret.peers import DEFAULT_PEERS
from benchmarks.regret.report import Report
from benchmarks.regret.runs import Results
from benchmarks.regret.tuning import TUNED, tuned_peer

PAGE = "regret.md"
CACHE = Path("benchmarks/.cache/regret")
# No constant of `auto` and no peer's setting was chosen on these.
FIRST_SEED = 1000
PEERS = dict(zip(("VW", "VW SquareCB", "MABWiser", "bayesianbandits"), DEFAULT_PEERS, strict=True))

Data = Annotated[
    Path | None, typer.Option(exists=True, help="The folder of the CSV files that the page lists.")
]
Seeds = Annotated[int, typer.Option(min=2)]
Tuned = Annotated[bool, typer.Option(help="Also print the best tuned peer of each still scenario.")]
Cache = Annotated[Path, typer.Option(help="Finished runs are kept here.")]

app = typer.Typer(add_completion=False)


@app.command()
def regret(data: Data = None, seeds: Seeds = 20, cache: Cache = CACHE) -> None:
    """Regret in still worlds, in moving ones and in traps, and latency under load."""
    report = Report(Results(cache, data), _seeds(seeds))
    _publish("moving", report.regrets(worlds.MOVING))
    _publish("traps", report.regrets(worlds.TRAPS, mean=False))
    _publish("load", report.load())
    _publish("still", report.regrets(worlds.compared(data)))


@app.command()
def context(data: Data = None, seeds: Seeds = 5, cache: Cache = CACHE) -> None:
    """Regret on real tables beside LinUCB's, and with embeddings and tags."""
    report, linucb = Report(Results(cache, data), _seeds(seeds)), {"LinUCB": LINUCB}
    if data:
        _publish("tables", report.regrets(worlds.TABLES, linucb))
        _publish("sparse", report.regrets([name + worlds.SPARSE for name in worlds.TABLES], linucb))
        _publish(
            "long", Report(Results(cache, data), _seeds(1)).regrets([worlds.LONG_TABLE], linucb, mean=False)
        )
    _publish("matching", report.regrets(worlds.MATCHING, mean=False))


@app.command()
def carousel(seeds: Seeds = 5, cache: Cache = CACHE) -> None:
    """Revenue and clicks on MovieLens, beside the shop's own ranker."""
    _publish("carousel", Report(Results(cache, None), _seeds(seeds)).carousel())


@app.command()
def peers(data: Data = None, seeds: Seeds = 10, cache: Cache = CACHE, tuned: Tuned = False) -> None:
    """The regret of other libraries in the same worlds."""
    results, still = Results(cache, data), worlds.compared(data)
    report, few = Report(results, _seeds(seeds)), Report(results, _seeds(max(seeds // 5, 2)))
    _publish("still-peers", report.peers(still, PEERS))
    _publish("moving-peers", report.peers(worlds.MOVING, {name: PEERS[name] for name in list(PEERS)[1:]}))
    _publish("matching-peers", few.peers(worlds.MATCHING, {"VW": VW}))
    if data:
        names = [name + kind for kind in ("", worlds.SPARSE) for name in worlds.TABLES if name != "letter"]
        _publish("table-peers", few.peers(names, {"VW": VW, "Kernel UCB": KERNEL_UCB}))
    for name in still if tuned else ():
        typer.echo(report.peers([name], {str(TUNED[name]): TUNED[name]}))


@app.command("lock-in")
def locked(runs: Seeds = 2000, cache: Cache = CACHE) -> None:
    """How often a wrong arm keeps a context."""
    _publish("lock-in", lock_in.measure(Results(cache, None), _seeds(runs)))


@app.command()
def time(data: Data = None) -> None:
    """The time of a select and an update. Needs a quiet machine."""
    _publish("time", timing.measure(data))


@app.command("parts")
def earned(data: Data = None, seeds: Seeds = 5, cache: Cache = CACHE) -> None:
    """What each part of `auto` earns. Prints a table."""
    typer.echo(parts.measure(Results(cache, data), _seeds(seeds)))


@app.command()
def tune(data: Data = None, cache: Cache = CACHE) -> None:
    """Print the best peer and setting for each still scenario."""
    for name in worlds.compared(data):
        typer.echo(f"{name}: {tuned_peer(Results(cache, data), name)}")


def _seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def _publish(marker: str, text: str) -> None:
    typer.echo(text)
    rewrite(PAGE, marker, text)


if __name__ == "__main__":
    with threadpool_limits(1):
        app()
