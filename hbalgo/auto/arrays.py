"""Small array operations that numpy lacks, or does slowly on short arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats

Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
TINY = 1e-200


def between(values: Floats, low: float | Floats, high: float | Floats) -> Floats:
    return np.minimum(np.maximum(values, low), high)


def within(values: Floats, level: float | Floats) -> Floats:
    return between(values, -level, level)


def padded(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    """`array` in the corner of zeros of a shape that is no smaller."""
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def find(known: Integers, keys: Integers) -> Integers:
    """Each key's place in the sorted `known`, or -1."""
    if not len(known):
        return np.full(len(keys), -1)
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1)


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The whole numbers from each start, so many of each, joined."""
    ends = lengths.cumsum()
    numbers: Integers = (starts - ends + lengths).repeat(lengths) + np.arange(ends[-1] if len(ends) else 0)
    return numbers


def run_starts(values: Integers) -> Integers:
    """The places at which a value differs from the one before."""
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs.nonzero()[0]


def totals(places: Integers, values: Floats, length: int) -> Floats:
    """The sum of the values at each place."""
    return np.bincount(places, values, length).astype(np.float64, copy=False)


def by_field(fields: Integers, values: Floats) -> Floats:
    """For each of the rows of (D, M) values, the sum of the rows of its field."""
    sums: Floats = ((fields == np.arange(fields.max() + 1)[:, None]) @ values)[fields]
    return sums


def neighbourhoods(count: int, size: int) -> Integers:
    """(count, size) for each place, the nearest ones."""
    size = min(size, count)
    firsts = np.minimum(np.maximum(np.arange(count) - size // 2, 0), count - size)
    return firsts[:, None] + np.arange(size)


def inverse_with_prior(data: Floats, prior: Floats) -> Floats:
    """(data + prior)⁻¹ of (..., D, D) `data` that is measured in the prior's units.

    A nearly constant or collinear column can be so large in those units that rounding would swallow the
    prior and leave the matrix singular, so the diagonal is raised by more than any rounding.
    """
    precision = data + prior
    np.einsum("...ii->...i", precision)[...] *= 1 + 1e-10
    inverse: Floats = np.linalg.inv(precision).astype(np.float64, copy=False)
    return inverse
