"""What each part of `auto` earns: its regret with that part switched off, where the part should matter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf
from statistics import fmean, geometric_mean
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.pages import table
from benchmarks.regret.runs import Auto, Player, Results, Run
from hbalgo.auto import constants
from hbalgo.scenarios import Scenario, Score


class Worlds(NamedTuple):
    label: str
    names: tuple[str, ...]
    seeds: int


VECTORS = Worlds("Vectors", ("S1", "S3", "S4", "wild"), 8)
OUTLIERS = Worlds("Outliers", ("glitch", "refund", "latency"), 6)
PURCHASES = Worlds("Purchases", ("revenue", "sale", "retail", "catalogue"), 6)
BASELINES = Worlds("Baselines", ("still", "market", "daily", "novelty"), 8)
CHANGES = Worlds("Changes", ("still", "reversal", "overtake", "wander"), 8)
CONTEXTS = Worlds("Contexts", ("mushroom", "satellite", "shuttle-sparse", "mushroom-sparse"), 3)

# A part, where it should matter, and the constants that switch it off.
PARTS: list[tuple[str, Worlds, Mapping[str, float]]] = [
    ("Odds on a still baseline", BASELINES, {"STILL_ODDS": 0}),
    ("A margin on its pace", BASELINES, {"RATE_MARGIN": 1}),
    ("Jumps of the baseline", BASELINES, {"JUMP": inf}),
    ("The test for a change", CHANGES, {"ALARM": inf}),
    ("More traffic after a fall", CHANGES, {"UNREST": 0}),
    ("The even share", CHANGES, {"FLOOR": 0, "LEAST_FLOOR": 0}),
    ("Likeness of a vector's coefficients", VECTORS, {"COMMON": 0}),
    ("Damping of a crowd", VECTORS, {"CROWDING": 0}),
    ("The least doubt", VECTORS, {"LEAST_DOUBT": 0}),
    ("A firmer prior for tails", VECTORS, {"TAIL_BELIEF": 1}),
    ("A floor under that prior", VECTORS, {"TAIL_FLOOR": 1e-9}),
    ("Priors narrowed to what could be seen", VECTORS, {"DETECTABLE": 1e12}),
    ("Doubt about a lopsided tail", VECTORS, {"TAIL_DOUBT": 0, "TWO_SIDED_DOUBT": 0}),
    ("Slack for rare payoffs", PURCHASES, {"SPARSE_SLACK": 0}),
    ("Narrow priors for rare payoffs", PURCHASES, {"SPARSE_SHARE": 1}),
    ("The fence", OUTLIERS, {"FENCE": 1e4}),
    ("Incidents", OUTLIERS, {"INCIDENT": inf}),
    ("Weight for arms near the leader", CONTEXTS, {"CURIOSITY": 1e-9}),
    ("Less doubt about a context's effect", CONTEXTS, {"CONTEXT_DOUBT": 1}),
    ("The contexts' priors narrowed likewise", CONTEXTS, {"CONTEXT_DETECTABLE": 1e12}),
    ("Tails in the contexts' regressions", CONTEXTS, {"TAIL_TRUST": 0}),
    ("The kernel", CONTEXTS, {"KERNEL_COLUMNS": 1}),
]


@dataclass(frozen=True)
class Altered:
    changed: Mapping[str, float]

    def __str__(self) -> str:
        return " ".join([str(Auto()), *(f"{name}={value}" for name, value in self.changed.items())])

    def play(self, scenario: Scenario, seed: int) -> Score:
        with patch.multiple(constants, **self.changed):
            return Auto().play(scenario, seed)


def _regrets(results: Results, player: Player, worlds: Worlds) -> list[float]:
    """On the seeds that are used for tuning, since this decides what is kept."""
    return [
        fmean(results.regret(Run(player, name, seed)) for seed in range(worlds.seeds))
        for name in worlds.names
    ]


def _rows(results: Results) -> Iterator[list[str]]:
    for part, worlds, changed in PARTS:
        whole, without = (_regrets(results, player, worlds) for player in (Auto(), Altered(changed)))
        ratios = {name: less / full for name, less, full in zip(worlds.names, without, whole, strict=True)}
        worst = max(ratios, key=ratios.__getitem__)
        yield [part, worlds.label, f"{geometric_mean(ratios.values()):.2f}", f"`{worst}` {ratios[worst]:.2f}"]


def measure(results: Results) -> str:
    return table(["Without", "Worlds", "Regret, as a multiple", "Where it rises most"], _rows(results))
