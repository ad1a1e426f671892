"""The published policies with no parameters, beside their published constants and `auto`.

`python -m benchmarks.reproduce.by_name --data FOLDER` rewrites the table in docs/benchmarks/reproduction.md.
"""

import math
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from benchmarks.pages import DOCS, rewrite, table
from benchmarks.regret import worlds
from benchmarks.reproduce import PAGE
from hbalgo import POLICIES, create_policy
from hbalgo.scenarios import play

_MARKER = "by-name"
_LINEAR = ("S1", "S2", "S3", "S4")
_LOSSES = ("losses", "phases", "switching")
_RECORDED = ("retail", "latency")
_WORLDS = (*_LINEAR, *_LOSSES, *_RECORDED)
# Each column's policy, whether it is told the true bounds, and its worlds. OptTINF by name is HTINF by name.
_COLUMNS = {
    "menu": ("menu", False, (*_LINEAR, *_RECORDED)),
    "tofu": ("tofu", False, (*_LINEAR, *_RECORDED)),
    "htinf": ("htinf", False, (*_LOSSES, "latency")),
    "htinf-published": ("htinf", True, (*_LOSSES, "latency")),
    "auto": ("auto", False, _WORLDS),
}
_HEADER = ("Regret %", "`menu`", "`tofu`", "`htinf`", "`htinf` with the true moments", "`auto`")
SEEDS = range(20)


def regret(column: str, world: str, data: Path | None, seed: int) -> float:
    name, told, _ = _COLUMNS[column]
    scenario = worlds.create(world, seed, data)
    parameters = POLICIES[name].suggest(scenario.facts()) if told else {}
    with threadpool_limits(1):
        return play(create_policy(name, scenario.problem, **parameters), scenario, seed).percent_of_random()


def _write(world: str, column: str, cell: str) -> None:
    """Replace one cell, and keep the others as the page has them."""
    rows = {each: [""] * len(_COLUMNS) for each in _WORLDS}
    section = (DOCS / PAGE).read_text().split(f"<!-- {_MARKER} -->")[1].split(f"<!-- /{_MARKER} -->")[0]
    for name, cells in re.findall(r"^\| `(\w+)` \|(.*)\|$", section, re.MULTILINE):
        rows[name] = [each.strip() for each in cells.split("|")]
    rows[world][list(_COLUMNS).index(column)] = cell
    rewrite(PAGE, _MARKER, table(_HEADER, ([f"`{name}`", *cells] for name, cells in rows.items())))


def main(
    data: Annotated[Path | None, typer.Option(help="The folder with retail.csv and latency.csv.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(help=f"Measure this column alone: {', '.join(_COLUMNS)}.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Processes.")] = 1,
) -> None:
    if unknown := set(only or ()) - _COLUMNS.keys():
        raise typer.BadParameter(f"{min(unknown)} is none of {', '.join(_COLUMNS)}", param_hint="--only")
    if data is None:
        print("Without --data, the rows of retail and latency stay as they are.")
    with ProcessPoolExecutor(jobs) as pool:
        for column in only or _COLUMNS:
            for world in (each for each in _COLUMNS[column][2] if data or each not in _RECORDED):
                regrets = np.array(list(pool.map(partial(regret, column, world, data), SEEDS)))
                cell = f"{regrets.mean():.1f} ± {regrets.std(ddof=1) / math.sqrt(len(SEEDS)):.1f}"
                print(column, world, cell, f"(worst {regrets.max():.0f})", flush=True)
                _write(world, column, cell)


if __name__ == "__main__":
    typer.run(main)
