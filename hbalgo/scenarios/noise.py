"""Payoff distributions that several worlds share."""

from collections.abc import Callable

import numpy as np

from hbalgo.offer import Floats

# From (n, K) means to (n, K) payoffs.
Noise = Callable[[np.random.Generator, Floats], Floats]
TIMEOUT = 2000.0


def purchase_size(rng: np.random.Generator, shape: tuple[int, ...], sigma: float = 1.2) -> Floats:
    """Log-normal with mean 1."""
    return rng.lognormal(-(sigma**2) / 2, sigma, shape)


def student(rng: np.random.Generator, means: Floats) -> Floats:
    """Student's t with 3 degrees of freedom."""
    return means + rng.standard_t(3, means.shape)


def latency(rng: np.random.Generator, means: Floats) -> Floats:
    """A Pareto(2.5) tail, up to the timeout. A backend whose mean is the timeout never answers."""
    drawn = means * (0.84 + 0.24 * rng.pareto(2.5, means.shape))
    return np.where(means < TIMEOUT, np.minimum(drawn, TIMEOUT), TIMEOUT)
