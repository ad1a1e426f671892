"""Repeat the sources' experiments, and rewrite the tables and plots of docs/benchmarks/reproduction.md."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.reproduce import accuracy, both_worlds, growth, thesis_figure
from benchmarks.reproduce.runs import Runner

SECTIONS = (
    thesis_figure.figure,
    both_worlds.compare,
    growth.regret,
    growth.state_size,
    thesis_figure.other_settings,
    accuracy.report,
)


def main(
    cache: Annotated[
        Path | None, typer.Option(help="Keep finished runs here, to resume. Empty it when the code changes.")
    ] = None,
) -> None:
    with TemporaryDirectory() as scratch, threadpool_limits(1):
        runner = Runner(cache or Path(scratch))
        for section in SECTIONS:
            section(runner)


if __name__ == "__main__":
    typer.run(main)
