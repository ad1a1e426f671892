"""Runs the load benchmark and rewrites the tables of its page in the docs. Needs Linux, wrk and Postgres."""

from typing import Annotated

import typer

from benchmarks.load import growth, isolation, offers, rebuilds, speed, storage
from benchmarks.pages import machine, rewrite
from tests.support.postgres import Cluster, run_on_postgres

PARTS = {
    "offers": offers.measure,
    "speed": speed.measure,
    "decisions": growth.measure_decisions,
    "experiments": growth.measure_experiments,
    "storage": storage.measure,
    "isolation": isolation.measure,
    "refusals": isolation.measure_refusals,
    "rebuilds": rebuilds.measure,
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PARTS)}. Default: all.")] = None,
    seconds: Annotated[int, typer.Option(help="The length of each run of wrk.")] = 2,
    rounds: Annotated[int, typer.Option(help="A figure is the median of this many runs.")] = 3,
) -> None:
    for part in parts or PARTS:
        with Cluster() as cluster:
            figures = PARTS[part](cluster, seconds, rounds)
            version = run_on_postgres(cluster.url(), "SHOW server_version")[0][0].split()[0]
        typer.echo(figures)
        rewrite(
            "benchmarks/performance.md", part, f"{figures}\n\nMeasured on {machine()}, Postgres {version}."
        )


typer.run(main)
