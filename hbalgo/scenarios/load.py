"""Backends that slow down with their own share of the traffic. A policy's choices change this world."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hbalgo.offer import Observation, Offer
from hbalgo.policy import Policy, choose
from hbalgo.scenarios.noise import TIMEOUT, latency

# The share of all traffic at which each backend is full.
CAPACITIES = {"queue": (0.6, 0.6, 0.6), "roomy": (1.5, 1.5, 1.5)}
_IDLE = np.array([40.0, 50, 60])
_BATCH = 20


def mean_latency(policy: Policy[Any], capacities: Sequence[float], seed: int, horizon: int = 10_000) -> float:
    """Each backend is an M/M/1 queue, whose load is its share of about the last 100 decisions."""
    rng = np.random.default_rng([seed, 2])
    offer = Offer([f"arm-{index}" for index in rng.permutation(len(_IDLE))])
    loads, waited = np.full(len(_IDLE), 1 / len(_IDLE)), []
    for _ in range(horizon // _BATCH):
        choices = [choose(policy, offer, 1, rng)[0] for _ in range(_BATCH)]
        arms = [offer.arms.index[choice.arm] for choice in choices]
        loads = 0.8 * loads + 0.2 * np.bincount(arms, minlength=len(_IDLE)) / _BATCH
        means = np.minimum(_IDLE / np.maximum(1 - loads / capacities, 0.03), TIMEOUT)[arms]
        waited.append(means.mean())
        for choice, payoff in zip(choices, latency(rng, means).tolist(), strict=True):
            policy.update(Observation(offer, choice.arm, payoff, choice.probability))
    return float(np.mean(waited))
