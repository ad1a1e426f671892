"""Single runs, each kept in a file so that an interrupted benchmark carries on where it stopped."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import hbalgo.auto
from benchmarks.regret import worlds
from hbalgo import create_policy
from hbalgo.scenarios import Scenario, Score, play


class Player(Protocol):
    """Its `str` names it in the cache."""

    def play(self, scenario: Scenario, seed: int) -> Score: ...


@dataclass(frozen=True)
class Auto:
    """The default policy, with feedback `delay` decisions late."""

    delay: int = 0

    def __str__(self) -> str:
        return f"auto {_auto_digest()} delay={self.delay}"

    def play(self, scenario: Scenario, seed: int) -> Score:
        return play(create_policy("auto", scenario.problem), scenario, seed, self.delay)


@cache
def _auto_digest() -> str:
    """Changes with the policy's source, so that a cached figure never describes other code."""
    sources = sorted(Path(hbalgo.auto.__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


class Run(NamedTuple):
    player: Player
    scenario: str
    seed: int


@dataclass(frozen=True)
class Results:
    """Regret as a percentage of uniform choice's, by run."""

    cache: Path
    data: Path | None

    def _path(self, run: Run) -> Path:
        return self.cache / str(run.player) / f"{run.scenario}-{run.seed}"

    def regret(self, run: Run) -> float:
        path = self._path(run)
        if not path.exists():
            score = run.player.play(worlds.create(run.scenario, run.seed, self.data), run.seed)
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part")
            unfinished.write_text(repr(score.percent_of_random()))
            unfinished.replace(path)
        return float(path.read_text())
