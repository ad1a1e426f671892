"""A simulated world, and the score of a run through it."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hbalgo.facts import Facts
from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import Policy, Problem, choose

_BLOCK = 1000
_FACT_SAMPLE = 20_000


class Round(NamedTuple):
    """An offer, with the (K,) mean and the (K,) payoff of each arm, were it chosen."""

    offer: Offer
    means: Floats
    payoffs: Floats


class Block(NamedTuple):
    """n consecutive rounds: n offers, (n, K) means and (n, K) payoffs."""

    offers: Sequence[Offer]
    means: Floats
    payoffs: Floats


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """One instance of a world. Its noise comes from the generator given to `rounds`.

    Attributes:
        draw: the block for an array of round numbers, which count from 0.
        moment_order: an order at which the payoffs' moment is finite.
        known_facts: fields of `Facts` that are known exactly; the others are measured.
        against_fixed_arm: score against the best fixed arm, not each round's best.
        batch: payoffs arrive together, after every so many decisions.
    """

    problem: Problem
    horizon: int
    draw: Callable[[np.random.Generator, Any], Block]
    moment_order: float = 2.0
    known_facts: Mapping[str, float] = field(default_factory=dict)
    against_fixed_arm: bool = False
    batch: int = 1

    def rounds(self, rng: np.random.Generator) -> Iterator[Round]:
        for start in range(0, self.horizon, _BLOCK):
            yield from map(Round, *self.draw(rng, np.arange(start, min(start + _BLOCK, self.horizon))))

    def facts(self) -> Facts:
        spread = np.linspace(0, self.horizon - 1, _FACT_SAMPLE).astype(np.intp)
        _, means, payoffs = self.draw(np.random.default_rng(0), spread)
        measured = Facts.measure(payoffs, means, self.problem.goal, self.horizon, self.moment_order)
        known: Mapping[str, Any] = self.known_facts
        return replace(measured, **known)


class Score:
    """Pseudo-regret of a run, beside that of uniform choice on the same rounds."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._means: list[Floats] = []
        self._chosen: list[int] = []
        self.payoffs: list[float] = []

    def add(self, played: Round, index: int) -> None:
        self._means.append(played.means)
        self._chosen.append(index)
        self.payoffs.append(float(played.payoffs[index]))

    def regrets(self) -> tuple[Floats, Floats]:
        """Cumulative regret after each round: the run's, and uniform choice's."""
        means = self._scenario.problem.sign * np.array(self._means)
        fixed = self._scenario.against_fixed_arm
        best = means[:, means.sum(axis=0).argmax()] if fixed else means.max(axis=1)
        chosen = means[np.arange(len(means)), self._chosen]
        return (best - chosen).cumsum(), (best - means.mean(axis=1)).cumsum()

    def percent_of_random(self) -> float:
        """0 is an oracle and 100 is uniform choice. Where all arms are equal there is no regret."""
        run, uniform = self.regrets()
        return float(100 * run[-1] / uniform[-1]) if uniform[-1] > 0 else 0.0


def noise_rng(seed: int) -> np.random.Generator:
    """The generator of a run's payoffs, so that every policy meets the same ones."""
    return np.random.default_rng([seed, 1])


def play(policy: Policy[Any], scenario: Scenario, seed: int, delay: int = 0) -> Score:
    """Run a policy to the horizon, with each payoff arriving at least `delay` decisions late."""
    rng = np.random.default_rng([seed, 2])
    score = Score(scenario)
    waiting: deque[Observation] = deque()
    for played in scenario.rounds(noise_rng(seed)):
        (choice,) = choose(policy, played.offer, 1, rng)
        score.add(played, played.offer.arms.index[choice.arm])
        waiting.append(Observation(played.offer, choice.arm, score.payoffs[-1], choice.probability))
        if len(score.payoffs) % scenario.batch == 0:
            while len(waiting) > delay:
                policy.update(waiting.popleft())
    return score
