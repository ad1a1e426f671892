"""Several policies on one world, over several seeds."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from hbalgo import POLICIES, InvalidInput, create_policy
from hbalgo.estimating import Estimating
from hbalgo.facts import Facts
from hbalgo.offer import Floats
from hbalgo.scenarios import Scenario
from hbandit import Client
from hbandit.simulator.players import InProcess, OverHttp, Player
from hbandit.simulator.replay import Pace, Replay

_CURVE_POINTS = 200


@dataclass(frozen=True)
class Run:
    """One policy under one seed. The curves are cumulative, and hold a value for each of `rounds`."""

    seed: int
    policy: Mapping[str, Any]
    experiment: str | None
    rounds: Floats
    payoff: Floats
    regret: Floats
    random_payoff: Floats
    random_regret: Floats
    percent_of_random: float


class Study:
    """Raises `InvalidInput` before anything is run if a policy cannot play the world.

    `scenarios` holds the world's instance for each seed. `overrides` replace derived parameters, in the
    policies that have them. Policies that can estimate their bounds are told none, unless `published`.
    """

    def __init__(
        self,
        name: str,
        scenarios: Sequence[Scenario],
        policies: Sequence[str],
        overrides: Mapping[str, Any],
        published: bool = False,
    ) -> None:
        self.name = name
        self.goal = scenarios[0].problem.goal
        self.rounds = scenarios[0].horizon
        self.arms = scenarios[0].problem.arms
        self.runs: dict[str, list[Run]] = {policy: [] for policy in policies}
        if unknown := [policy for policy in policies if policy not in POLICIES]:
            raise InvalidInput(f"policy: {unknown[0]!r} is unknown; use one of {', '.join(POLICIES)}")
        taken = {
            policy: {spec.name for spec in fields(POLICIES[policy].settings_type)} for policy in policies
        }
        known = set().union(*taken.values())
        if unused := sorted(overrides.keys() - known):
            raise InvalidInput(
                f"{unused[0]}: is no parameter of {' or '.join(taken)}, "
                f"whose parameters are {', '.join(sorted(known)) or 'none'}"
            )
        self._plan: list[tuple[int, Scenario, dict[str, Any]]] = []
        for seed, scenario in enumerate(scenarios):
            facts = scenario.facts()
            for policy, parameters in taken.items():
                given = {key: value for key, value in overrides.items() if key in parameters}
                settings = {"name": policy, **_told(policy, facts, published), **given}
                try:
                    create_policy(problem=scenario.problem, **settings)
                except InvalidInput as error:
                    raise InvalidInput(f"{policy} cannot play {name}: {error}") from None
                self._plan.append((seed, scenario, settings))

    @property
    def decisions(self) -> int:
        return len(self._plan) * self.rounds

    def run(
        self,
        pace: Pace,
        client: Client | None,
        advance: Callable[[int], None],
        names: Mapping[str, str] | None = None,
    ) -> None:
        """Fill `runs`, in process or, given a client, with a new experiment for each run.

        `names` has each policy's experiment, for a study of one seed.
        """
        label = re.sub(r"[^A-Za-z0-9._]+", "-", self.name)[:24]
        mark = secrets.token_hex(3)
        for seed, scenario, policy in self._plan:
            player: Player
            if client is None:
                experiment, player = None, InProcess(policy, scenario.problem, seed)
            else:
                experiment = names[policy["name"]] if names else f"sim-{label}-{policy['name']}-{seed}-{mark}"
                player = OverHttp(client, experiment, policy, scenario.problem, seed)
            replay = Replay(scenario, player, seed, pace)
            replay.run(advance)
            self.runs[policy["name"]].append(_summary(replay, seed, policy, experiment))


def _told(policy: str, facts: Facts, published: bool) -> dict[str, Any]:
    suggested = POLICIES[policy].suggest(facts)
    if published or not issubclass(POLICIES[policy], Estimating):
        return suggested
    # It says what a loss is, and is never estimated.
    return {name: value for name, value in suggested.items() if name == "payoff_ceiling"}


def _summary(replay: Replay, seed: int, policy: Mapping[str, Any], experiment: str | None) -> Run:
    kept = np.unique(np.linspace(0, len(replay.arms) - 1, _CURVE_POINTS).astype(np.intp))
    regret, random_regret = replay.score.regrets()
    return Run(
        seed=seed,
        policy=policy,
        experiment=experiment,
        rounds=kept.astype(np.float64) + 1,
        payoff=np.cumsum(replay.score.payoffs)[kept],
        regret=regret[kept],
        random_payoff=np.cumsum(replay.random_payoffs)[kept],
        random_regret=random_regret[kept],
        percent_of_random=replay.score.percent_of_random(),
    )


def standard_error(values: Sequence[float] | Sequence[Floats]) -> Any:
    """Of the mean over seeds, the first axis. None for one seed."""
    return np.std(values, axis=0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else None
