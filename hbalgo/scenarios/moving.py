"""Worlds of five bare ids whose means move, together or apart. Payoffs arrive after every 20 decisions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hbalgo.offer import Floats
from hbalgo.scenarios.finite import bare_arms
from hbalgo.scenarios.noise import Noise, purchase_size, student
from hbalgo.scenarios.scenario import Scenario

_HORIZON = 10_000
_BATCH = 20
_MEANS = np.array([0, 0.1, 0.2, 0.3, 0.5])
_ROUNDS = np.arange(_HORIZON)[:, None]
_PURCHASE = 30


def _world(rng: np.random.Generator, means: Floats, noise: Noise = student) -> Scenario:
    """`means` broadcasts to (horizon, K). A longer run goes round again."""
    table = np.broadcast_to(means, (_HORIZON, len(_MEANS)))
    return replace(bare_arms(rng, lambda rounds: table[rounds % _HORIZON], noise, _HORIZON), batch=_BATCH)


def _still(rng: np.random.Generator) -> Scenario:
    return _world(rng, _MEANS)


def _market(rng: np.random.Generator) -> Scenario:
    return _world(rng, _MEANS + rng.normal(0, 0.1, (_HORIZON, 1)).cumsum(axis=0))


def _daily(rng: np.random.Generator) -> Scenario:
    return _world(rng, _MEANS + 3 * rng.standard_t(3, _HORIZON // _BATCH)[_ROUNDS // _BATCH])


def _sale(rng: np.random.Generator) -> Scenario:
    def noise(rng: np.random.Generator, means: Floats) -> Floats:
        return (
            (rng.random(means.shape) < means / _PURCHASE) * _PURCHASE * purchase_size(rng, means.shape, 0.8)
        )

    rates = np.array([0.05, 0.06, 0.07, 0.08, 0.11]) * np.where((_ROUNDS >= 500) & (_ROUNDS < 2000), 3, 1)
    return _world(rng, _PURCHASE * rates, noise)


def _novelty(rng: np.random.Generator) -> Scenario:
    rates = np.array([0.10, 0.11, 0.12, 0.13, 0.16]) * (0.3 + 2.7 * np.exp(-_ROUNDS / 1000))
    return _world(rng, rates, lambda rng, means: np.where(rng.random(means.shape) < means, 1.0, 0.0))


def _reversal(rng: np.random.Generator) -> Scenario:
    rising = np.arange(1.0, 6.0)
    return _world(rng, np.where(_ROUNDS < _HORIZON // 2, rising, rising[::-1]))


def _overtake(rng: np.random.Generator) -> Scenario:
    return _world(rng, _MEANS + (_ROUNDS >= _HORIZON // 3) * (_MEANS.min() == _MEANS))


def _wander(rng: np.random.Generator) -> Scenario:
    return _world(rng, rng.normal(0, 0.01, (_HORIZON, len(_MEANS))).cumsum(axis=0))


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "still": _still,
    "market": _market,
    "daily": _daily,
    "sale": _sale,
    "novelty": _novelty,
    "reversal": _reversal,
    "overtake": _overtake,
    "wander": _wander,
}
