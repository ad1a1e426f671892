"""Worlds of three bare ids in which a greedy policy stays wrong. Payoffs arrive after every 20 decisions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hbalgo.offer import Floats
from hbalgo.scenarios.finite import bare_arms
from hbalgo.scenarios.noise import TIMEOUT, latency, purchase_size, student
from hbalgo.scenarios.scenario import Scenario

_BATCH = 20


def _jackpot(rng: np.random.Generator) -> Scenario:
    rates, sizes = np.array([0.6, 0.1, 0.3]), np.array([1, 20, 2])

    def noise(rng: np.random.Generator, means: Floats) -> Floats:
        return np.where(rng.random(means.shape) < rates, sizes * purchase_size(rng, means.shape, 0.5), 0.0)

    return replace(bare_arms(rng, (rates * sizes).tolist(), noise, 10_000), batch=_BATCH)


def _comeback(rng: np.random.Generator) -> Scenario:
    def means(rounds: Any) -> Floats:
        return np.where(rounds[:, None] < 5000, [2.0, 1, 0], [2.0, 1, 4])

    return replace(bare_arms(rng, means, student, 20_000), batch=_BATCH)


def _outage(rng: np.random.Generator) -> Scenario:
    def means(rounds: Any) -> Floats:
        return np.where(rounds[:, None] // 6000 == 1, [TIMEOUT, 150, 200], [100.0, 150, 200])

    return replace(bare_arms(rng, means, latency, 30_000, "minimize"), batch=_BATCH)


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "jackpot": _jackpot,
    "comeback": _comeback,
    "outage": _outage,
}
