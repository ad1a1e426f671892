"""Payoff distributions that several worlds share."""

from collections.abc import Callable

import numpy as np

from hbalgo.offer import Floats

# From (n, K) means to (n, K) payoffs.
Noise = Callable[[np.random.Generator, Floats], Floats]


def purchase_size(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Log-normal with σ = 1.2 and mean 1."""
    return rng.lognormal(-(1.2**2) / 2, 1.2, shape)
