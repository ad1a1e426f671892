"""The scenarios of the benchmark: the library's own, and those made from recorded payoffs and real tables."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.regret import tables
from hbalgo.facts import Goal
from hbalgo.offer import Floats
from hbalgo.scenarios import Scenario, create_scenario, from_table, matching, moving, traps

SIMULATED = ("S1", "S2", "S3", "S4", "gauss", "wild", "glitch", "revenue", "catalogue", "refund")
RECORDED: dict[str, tuple[Goal, int]] = {"retail": ("maximize", 20_000), "latency": ("minimize", 10_000)}
TRAPS = (*traps.SCENARIOS, "lottery")
LONG_TABLE = "letter-100k"
MOVING = tuple(moving.SCENARIOS)
MATCHING = tuple(matching.SCENARIOS)
TABLES = ("mushroom", "shuttle", "satellite", "adult", "letter")
SPARSE = "-sparse"


def compared(data: Path | None) -> tuple[str, ...]:
    """The scenarios that every policy plays."""
    return (*SIMULATED, *RECORDED) if data else SIMULATED


def create(name: str, seed: int, data: Path | None) -> Scenario:
    if name == "lottery":
        return replace(create_scenario(name, seed), horizon=30_000, batch=20)
    if data and name == LONG_TABLE:
        return tables.create(data / "letter.csv", seed, sparse=False, rounds=100_000)
    if data and (stem := name.removesuffix(SPARSE)) in TABLES:
        return tables.create(data / f"{stem}.csv", seed, sparse=stem != name)
    if name not in RECORDED or data is None:
        return create_scenario(name, seed)
    payoffs = _table(data / f"{name}.csv")
    order = np.random.default_rng([seed, 0]).permutation(payoffs.shape[1])
    arms = [f"arm-{index}" for index in range(len(order))]
    return from_table(arms, payoffs[:, order], *RECORDED[name], resample=True)


@cache
def _table(path: Path) -> Floats:
    return np.loadtxt(path, delimiter=",", skiprows=1)
