"""Worlds in which the payoff is how well an item suits a user, each described by an embedding or by tags."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hbalgo.offer import Arm, Floats, Offer
from hbalgo.policy import Problem
from hbalgo.scenarios.noise import student
from hbalgo.scenarios.scenario import Block, Scenario

_HORIZON = 5000
_OFFERED = 20
_ITEMS = 2000
_LENGTH = 32
_TAGS = 40


def _embedded(rng: np.random.Generator, matrix: Floats) -> Scenario:
    """The mean is itemᵀ `matrix` user, scaled to a variance of 1."""
    matrix = matrix / np.linalg.norm(matrix)
    items = rng.normal(size=(_ITEMS, _LENGTH))
    arms = [Arm(f"item-{index}", {"embedding": item}) for index, item in enumerate(items.tolist())]

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        users = rng.normal(size=(len(rounds), _LENGTH))
        offered = np.array([rng.choice(_ITEMS, _OFFERED, replace=False) for _ in rounds])
        means = np.einsum("nki,ni->nk", items[offered], users @ matrix.T)
        offers = [
            Offer([arms[index] for index in indices], {"taste": user})
            for indices, user in zip(offered, users, strict=True)
        ]
        return Block(offers, means, student(rng, means))

    return Scenario(problem=Problem(), horizon=_HORIZON, draw=draw)


def _towers(rng: np.random.Generator) -> Scenario:
    return _embedded(rng, np.eye(_LENGTH))


def _rotated(rng: np.random.Generator) -> Scenario:
    return _embedded(rng, rng.normal(size=(_LENGTH, 3)) @ rng.normal(size=(3, _LENGTH)))


def _tags(rng: np.random.Generator) -> Scenario:
    names = np.array([f"tag-{index}" for index in rng.permutation(_TAGS)])

    def draw(rng: np.random.Generator, rounds: Any) -> Block:
        shuffled = rng.random((len(rounds), 1 + _OFFERED, _TAGS)).argsort()
        liked, tagged = shuffled[:, 0, :5], shuffled[:, 1:, :3]
        means = (tagged[..., None] == liked[:, None, None]).sum(axis=(2, 3)).astype(np.float64)
        offers = [
            Offer(
                [Arm(f"item-{number}-{index}", {"tags": tags}) for index, tags in enumerate(items)],
                {"likes": likes},
            )
            for number, items, likes in zip(
                rounds, names[tagged].tolist(), names[liked].tolist(), strict=True
            )
        ]
        return Block(offers, means, student(rng, means))

    return Scenario(problem=Problem(), horizon=_HORIZON, draw=draw)


SCENARIOS: dict[str, Callable[[np.random.Generator], Scenario]] = {
    "towers": _towers,
    "rotated": _rotated,
    "tags": _tags,
}
