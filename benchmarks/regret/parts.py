"""What each part of `auto` earns: its regret with that part switched off, where the part should matter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean
from unittest.mock import patch

from benchmarks.pages import table
from benchmarks.regret.runs import Auto, Results, Run
from hbalgo.auto import constants
from hbalgo.scenarios import Scenario, Score

# A part, where it should matter, and the constants that switch it off.
PARTS: list[tuple[str, str, Mapping[str, float]]] = [
    ("The even share", "overtake", {"EVEN_SHARE": 0, "LEAST_EVEN_SHARE": 0}),
    ("Traffic for a pleasant surprise", "lottery", {"FOLLOW_UP": 1e-9}),
    ("The test for one arm's change", "comeback", {"ARM_ALARM": inf}),
    ("The test for gaps that close", "wander", {"ALARM": inf}),
    ("Tails that differ", "refund", {"TAIL_TEST": 1e12}),
    ("Huber's threshold", "S3", {"HUBER": 1e6}),
    ("The least variance of a gap", "S4", {"LEAST_VARIANCE": 0}),
    ("The kernel", "letter", {"KERNEL_COLUMNS": 1}),
    ("Optimism", "letter", {"OPTIMISM": 0}),
]


@dataclass(frozen=True)
class Altered:
    changed: Mapping[str, float]

    def __str__(self) -> str:
        return " ".join([str(Auto()), *(f"{name}={value}" for name, value in self.changed.items())])

    def play(self, scenario: Scenario, seed: int) -> Score:
        with patch.multiple(constants, **self.changed):
            return Auto().play(scenario, seed)


def _rows(results: Results, seeds: Sequence[int]) -> Iterator[list[str]]:
    for part, world, changed in PARTS:
        if results.data or world != "letter":
            players = Auto(), Altered(changed)
            regrets = (fmean(results.regret(Run(each, world, seed)) for seed in seeds) for each in players)
            yield [part, f"`{world}`", *(f"{each:.1f}" for each in regrets)]


def measure(results: Results, seeds: Sequence[int]) -> str:
    return table(["Part", "World", "Regret with it", "Without it"], _rows(results, seeds))
