"""One run of one policy, reduced to what the page needs."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hbalgo import POLICIES, Observation, Policy, choose, create_policy
from hbalgo.facts import Facts
from hbalgo.offer import Floats
from hbalgo.scenarios import Scenario, Score, create_scenario, noise_rng, play
from hbalgo.scenarios.lower_bound import lower_bound

CHECKPOINTS = 50
LABELS = {
    "menu": "MENU",
    "mom": "MoM",
    "tofu": "TOFU",
    "crt": "CRT",
    "oful": "OFUL",
    "htinf": "HTINF",
    "opttinf": "OptTINF",
    "adatinf": "AdaTINF",
    "robust-ucb": "RobustUCB",
    "ape": "APE",
}


@dataclass(frozen=True)
class Run:
    """`instance` draws the world and `seed` its noise. Parameters not given come from the world's facts."""

    world: str
    policy: str
    instance: int = 0
    seed: int = 0
    horizon: int | None = None
    parameters: tuple[tuple[str, Any], ...] = ()

    def using(self, **parameters: Any) -> "Run":
        return replace(self, parameters=tuple(sorted((dict(self.parameters) | parameters).items())))

    def repeated(self, count: int) -> list["Run"]:
        return [replace(self, seed=seed) for seed in range(count)]

    def on_instances(self, instances: Iterable[int]) -> list["Run"]:
        return [replace(self, instance=instance, seed=instance) for instance in instances]

    def scenario(self) -> Scenario:
        if self.world == "lower-bound" and self.horizon:
            return lower_bound(np.random.default_rng(self.instance), self.horizon)
        scenario = create_scenario(self.world, self.instance)
        return replace(scenario, horizon=self.horizon or scenario.horizon)

    def new_policy(self) -> Policy[Any]:
        facts = _facts(Run(self.world, "", self.instance, horizon=self.horizon))
        parameters = POLICIES[self.policy].suggest(facts) | dict(self.parameters)
        return create_policy(self.policy, self.scenario().problem, **parameters)


@cache
def _facts(run: Run) -> Facts:
    return run.scenario().facts()


@dataclass(frozen=True)
class Outcomes:
    """Of n runs: (n, CHECKPOINTS) cumulative curves, and (n,) sizes of the final snapshots."""

    rounds: Floats
    payoff: Floats
    regret: Floats
    random_regret: Floats
    state_bytes: Floats

    @property
    def percent(self) -> Floats:
        """(n,) final regret as a percentage of uniform choice's."""
        return 100 * self.regret[:, -1] / self.random_regret[:, -1]


def play_in_epochs(policy: Policy[Any], scenario: Scenario, seed: int, length: int) -> Score:
    """`play`, asking once an epoch: on a fixed offer MENU and MoM repeat their choice until it closes."""
    rng, score = np.random.default_rng([seed, 2]), Score(scenario)
    for number, played in enumerate(scenario.rounds(noise_rng(seed))):
        if number % length == 0:
            arm = choose(policy, played.offer, 1, rng)[0].arm
        score.add(played, played.offer.arms.index[arm])
        policy.update(Observation(played.offer, arm, score.payoffs[-1]))
    return score


def _measure(run: Run) -> dict[str, Any]:
    scenario = run.scenario()
    policy = run.new_policy()
    length = policy.describe().state.get("epoch_length")
    score = play_in_epochs(policy, scenario, run.seed, length) if length else play(policy, scenario, run.seed)
    rounds = np.linspace(0, scenario.horizon, CHECKPOINTS + 1, dtype=np.intp)[1:]
    regret, random_regret = score.regrets()
    return {
        "rounds": rounds.tolist(),
        "payoff": np.cumsum(score.payoffs)[rounds - 1].tolist(),
        "regret": regret[rounds - 1].tolist(),
        "random_regret": random_regret[rounds - 1].tolist(),
        "state_bytes": sum(array.nbytes for array in policy.snapshot().arrays.values()),
    }


class Runner:
    """Measures each thing once, keeping the result in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def once(self, measure: Callable[..., Any], *arguments: object) -> Any:
        call = f"{measure.__name__}{arguments}"
        path = self._folder / f"{hashlib.sha256(call.encode()).hexdigest()[:24]}.json"
        if not path.exists():
            print(call, flush=True)
            path.write_text(json.dumps(measure(*arguments)))
        return json.loads(path.read_text())

    def outcomes(self, runs: Iterable[Run]) -> Outcomes:
        results = [self.once(_measure, run) for run in runs]
        return Outcomes(**{name: np.array([result[name] for result in results]) for name in results[0]})


def mean_and_deviation(values: Floats, digits: int = 1) -> str:
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1):,.{digits}f}"
