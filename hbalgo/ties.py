"""Choosing the best index, for the policies that play one."""

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats

# Sums that are equal on paper differ in their last digits.
_ROUNDING = 1e-12


def best_indices(estimates: Floats, radii: Floats) -> NDArray[np.bool_]:
    """Which arms have the largest estimate + radius. All are finite."""
    indices = estimates + radii
    best = indices.argmax()
    tied: NDArray[np.bool_] = indices >= indices[best] - _ROUNDING * (abs(estimates[best]) + radii[best])
    return tied


def shared_equally(tied: NDArray[np.bool_]) -> Floats:
    return tied / float(np.count_nonzero(tied))
