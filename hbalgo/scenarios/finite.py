"""Worlds of bare ids, shuffled for each instance so that no id is always best."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hbalgo.facts import Goal
from hbalgo.offer import Floats, Offer
from hbalgo.policy import Problem
from hbalgo.scenarios.noise import Noise, purchase_size
from hbalgo.scenarios.scenario import Block, Scenario


def bare_arms(
    rng: np.random.Generator,
    means_at: Sequence[float] | Callable[[Any], Floats],
    noise: Noise,
    horizon: int,
    goal: Goal = "maximize",
) -> Scenario:
    """A world from K fixed means, or from a function of n round numbers to (n, K) means."""

    def means_of(rounds: Any) -> Floats:
        return (
            means_at(rounds) if callable(means_at) else np.tile(np.array(means_at, float), (len(rounds), 1))
        )

    shuffle = rng.permutation(means_of(np.arange(1)).shape[1])
    offer = Offer([f"arm-{index}" for index in range(len(shuffle))])

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        means = means_of(rounds)
        return Block([offer] * len(rounds), means[:, shuffle], noise(rng, means)[:, shuffle])

    return Scenario(problem=Problem(goal, arms=offer.arms), horizon=horizon, draw=draw)


def _revenue(rng: np.random.Generator) -> Scenario:
    rates = np.array([0.12, 0.10, 0.08, 0.06, 0.05])

    def noise(rng: np.random.Generator, means: Floats) -> Floats:
        return np.where(rng.random(means.shape) < rates, means / rates * purchase_size(rng, means.shape), 0.0)

    return bare_arms(rng, [2, 2.4, 2.8, 3, 4.2], noise, 20_000)


def _refund(rng: np.random.Generator) -> Scenario:
    def noise(rng: np.random.Generator, means: Floats) -> Floats:
        payoffs = rng.normal([1, 0.5, 0.3], 0.3, means.shape)
        payoffs[:, 0] -= 500 * (rng.random(len(means)) < 1 / 200)
        return payoffs

    return bare_arms(rng, [1 - 500 / 200, 0.5, 0.3], noise, 10_000)


def _lottery(rng: np.random.Generator) -> Scenario:
    def noise(rng: np.random.Generator, means: Floats) -> Floats:
        payoffs = rng.normal(means, 0.3)
        payoffs[:, -1] = 100 * (rng.random(len(means)) < 1 / 50)
        return payoffs

    return bare_arms(rng, [1, 0.9, 0.8, 0.7, 100 / 50], noise, 10_000)


def _drift(rng: np.random.Generator) -> Scenario:
    rising = np.arange(1.0, 6.0)
    return bare_arms(
        rng,
        lambda rounds: np.where(rounds[:, None] < 10_000, rising, rising[::-1]),
        lambda rng, means: means + rng.standard_t(2.5, means.shape),
        20_000,
    )


def _segments(rng: np.random.Generator) -> Scenario:
    own_arm = rng.permutation(4)
    arms = Offer([f"arm-{index}" for index in range(4)]).arms

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        segments = rng.integers(4, size=len(rounds))
        browsers, hours = rng.integers(5, size=len(rounds)), rng.uniform(0, 24, len(rounds))
        offers = [
            Offer(arms, {"segment": f"segment-{segment}", "browser": f"browser-{browser}", "hour": hour})
            for segment, browser, hour in zip(segments, browsers, hours.tolist(), strict=True)
        ]
        means = 2 + np.eye(4)[own_arm[segments]]
        return Block(offers, means, means + rng.standard_t(2.5, means.shape))

    return Scenario(problem=Problem(arms=arms), horizon=20_000, draw=draw)


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "revenue": _revenue,
    "refund": _refund,
    "lottery": _lottery,
    "drift": _drift,
    "segments": _segments,
}
