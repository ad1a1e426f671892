"""Single runs, each kept in a file so that an interrupted benchmark carries on where it stopped."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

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

    def regret(self, run: Run) -> float:
        def measure() -> float:
            return run.player.play(
                worlds.create(run.scenario, run.seed, self.data), run.seed
            ).percent_of_random()

        return float(self.kept(f"{run.player}/{run.scenario}-{run.seed}", measure))

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        """A number or an array, measured only if it is not yet in the cache."""
        path = self.cache / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"{path.name}.part")
            unfinished.write_text(json.dumps(np.asarray(measure()).tolist()))
            unfinished.replace(path)
        return json.loads(path.read_text())
