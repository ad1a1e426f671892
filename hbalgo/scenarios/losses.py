"""Worlds of heavy-tailed losses to minimise, from stochastic to adversarial.

A loss is its mean times a Lomax draw of shape 2: never negative, with mean 1 and an infinite variance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hbalgo.offer import Floats
from hbalgo.scenarios.finite import bare_arms
from hbalgo.scenarios.scenario import Scenario

# E L^1.5 of that draw. The largest mean is 1 in each world.
_MOMENT = 3 * math.pi / 4


def _world(rng: np.random.Generator, means_at: Sequence[float] | Callable[[Any], Floats]) -> Scenario:
    scenario = bare_arms(
        rng, means_at, lambda rng, means: means * rng.pareto(2, means.shape), 20_000, "minimize"
    )
    return replace(scenario, moment_order=1.5, known_facts={"raw_moment": _MOMENT, "loss_moment": _MOMENT})


def _alternating(even: list[float], odd: list[float], growth: float) -> Callable[[Any], Floats]:
    """Means that alternate in phases which end at rounds 100, 100 × growth, 100 × growth², ..."""
    ends = 100 * growth ** np.arange(60)
    means = np.array([even, odd])
    return lambda rounds: means[ends.searchsorted(rounds, side="right") % 2]


def _stochastic(rng: np.random.Generator) -> Scenario:
    return _world(rng, [0.2, 0.5, 0.6, 0.8, 1.0])


def _phases(rng: np.random.Generator) -> Scenario:
    return _world(rng, _alternating([0.1, 0.5, 0.5, 0.5, 0.5], [0.6, 1.0, 1.0, 1.0, 1.0], growth=1.6))


def _switching(rng: np.random.Generator) -> Scenario:
    means_at = _alternating([0.2, 1.0, 0.8, 0.8, 0.8], [1.0, 0.2, 0.8, 0.8, 0.8], growth=3.0)
    return replace(_world(rng, means_at), against_fixed_arm=True)


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "losses": _stochastic,
    "phases": _phases,
    "switching": _switching,
}
