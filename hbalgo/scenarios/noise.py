"""Payoff distributions that several worlds share."""

from collections.abc import Callable

import numpy as np

from hbalgo.offer import Floats

# From (n, K) means to (n, K) payoffs.
Noise = Callable[[np.random.Generator, Floats], Floats]


def purchase_size(rng: np.random.Generator, shape: tuple[int, ...], sigma: float = 1.2) -> Floats:
    """Log-normal with mean 1."""
    return rng.lognormal(-(sigma**2) / 2, sigma, shape)


def student(rng: np.random.Generator, means: Floats) -> Floats:
    """Student's t with 3 degrees of freedom."""
    return means + rng.standard_t(3, means.shape)
