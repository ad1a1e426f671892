"""Runs the benchmark of rules, and rewrites the tables of its page in the docs."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Annotated

import numpy as np
import typer

from benchmarks.pages import machine, rewrite, table
from benchmarks.rules import coupons, films, speed
from tests.support.postgres import Cluster
from tests.support.server import Server


def _spread(values, style=".3f"):
    return f"{np.mean(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def _each(run, seeds, **settings):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(run, **settings), seeds))


def mean(seeds):
    gains, means = np.transpose(_each(coupons.under_mean, seeds, visits=20_000))
    return table(
        ["Share of the best gain", "Mean discount over the limit"], [(_spread(gains, ".2f"), _spread(means))]
    )


def budget(seeds):
    days = np.transpose(_each(coupons.under_budget, seeds, daily=10_000), (1, 2, 0))
    rows = [
        (label, _spread(spent), _spread(early), _spread(gains, ".2f"))
        for label, (spent, early, gains) in zip(("First", "Second"), days, strict=True)
    ]
    return table(["Day", "Share of the budget spent", "Spent by 21:36", "Share of the best gain"], rows)


def page(seeds):
    with Cluster() as cluster:
        url = cluster.new_database()
        with Server(url) as one, Server(url) as other:
            breaches, over, under = np.transpose([films.on_replicas(seed, [one, other]) for seed in seeds])
    header = ["Breaches of pins, `per_decision` or `per_unit`", "Share less `max_share`, in points"]
    row = f"{breaches.sum():.0f}", _spread(over, "+.1f"), _spread(under, "+.1f")
    return table([*header, "Share less `min_share`, in points"], [row])


def evaluation(seeds):
    rows = []
    for label, run in (("The page", films.evaluated_page), ("Coupons", films.evaluated_coupons)):
        ratios = np.transpose(_each(run, seeds))
        rows.append(
            (label, *(f"{own.mean():.3f} ± {own.std(ddof=1) / len(own) ** 0.5:.3f}" for own in ratios))
        )
    return table(["Log", "`ips`", "`snips`", "`doubly_robust`"], rows)


def throughput(_):
    return f"{speed.measure()}\n\nMeasured on {machine()}."


PARTS = {part.__name__: part for part in (mean, budget, page, evaluation, throughput)}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PARTS)}. Default: all.")] = None,
    seeds: int = 20,
) -> None:
    for part in parts or PARTS:
        typer.echo(figures := PARTS[part](range(seeds)))
        rewrite("benchmarks/rules.md", part, figures)


typer.run(main)
