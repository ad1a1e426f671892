"""Worlds whose mean is ⟨x, θ*⟩, with every coordinate of x and θ* uniform on [0, 1]."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hbalgo.offer import Floats, Offer
from hbalgo.policy import Problem
from hbalgo.scenarios.noise import Noise, purchase_size, student
from hbalgo.scenarios.scenario import Block, Scenario


def _fixed_arms(rng: np.random.Generator, shape: tuple[int, int], horizon: int, noise: Noise) -> Scenario:
    vectors, theta = rng.random(shape), rng.random(shape[1])
    offer = Offer(vectors)

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        means = np.broadcast_to(vectors @ theta, (len(rounds), len(vectors)))
        return Block([offer] * len(rounds), means, noise(rng, means))

    known = {
        "theta_bound": float(np.linalg.norm(theta)),
        "arm_bound": float(np.linalg.norm(vectors, axis=1).max()),
    }
    return Scenario(problem=Problem(arms=offer.arms), horizon=horizon, draw=draw, known_facts=known)


def _fresh_arms(rng: np.random.Generator, noise: Noise, moment_order: float = 2.0) -> Scenario:
    arms, dimension = 20, 10
    theta = rng.random(dimension)

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        vectors = rng.random((len(rounds), arms, dimension))
        means = vectors @ theta
        return Block([Offer(each) for each in vectors], means, noise(rng, means))

    return Scenario(
        problem=Problem(dimension=dimension),
        horizon=10_000,
        draw=draw,
        moment_order=moment_order,
        known_facts={"theta_bound": float(np.linalg.norm(theta)), "arm_bound": dimension**0.5},
    )


def _student(rng: np.random.Generator, shape: tuple[int, int]) -> Scenario:
    scenario = _fixed_arms(rng, shape, 20_000, student)
    best = _best_mean(scenario)
    exact = {"central_moment": 3.0, "raw_moment": best**2 + 3, "noise_scale": 3**0.5}
    return replace(scenario, known_facts={**scenario.known_facts, **exact})


def _pareto(rng: np.random.Generator, shape: tuple[int, int]) -> Scenario:
    scenario = _fixed_arms(
        rng, shape, 10_000, lambda rng, means: means / 2 * (1 + rng.pareto(2, means.shape))
    )
    exact = {"raw_moment": 4 * (_best_mean(scenario) / 2) ** 1.5}
    return replace(scenario, moment_order=1.5, known_facts={**scenario.known_facts, **exact})


def _best_mean(scenario: Scenario) -> float:
    return float(scenario.draw(np.random.default_rng(0), np.arange(1)).means.max())


def _glitches(rng: np.random.Generator, means: Floats) -> Floats:
    glitch = rng.choice([0.0, -10_000.0, 10_000.0], means.shape, p=[0.999, 0.0005, 0.0005])
    payoffs: Floats = rng.normal(means) + glitch
    return payoffs


def _purchases(rng: np.random.Generator, means: Floats) -> Floats:
    return np.where(rng.random(means.shape) < 0.1, 10 * means * purchase_size(rng, means.shape), 0.0)


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "S1": partial(_student, shape=(20, 10)),
    "S2": partial(_student, shape=(100, 20)),
    "S3": partial(_pareto, shape=(20, 10)),
    "S4": partial(_pareto, shape=(100, 20)),
    "gauss": partial(_fixed_arms, shape=(20, 10), horizon=10_000, noise=lambda rng, means: rng.normal(means)),
    "wild": partial(
        _fresh_arms, noise=lambda rng, means: means + rng.standard_t(1.5, means.shape), moment_order=1.4
    ),
    "glitch": partial(_fresh_arms, noise=_glitches),
    "catalogue": partial(_fresh_arms, noise=_purchases),
}
