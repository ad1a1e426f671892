"""Small array operations that numpy lacks, or does slowly on short arrays."""

from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats

Integers = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
TINY = 1e-200


def floats(*shape: int) -> Any:
    """A dataclass field that starts as zeros."""
    return field(default_factory=partial(np.zeros, shape))


def integers(*shape: int) -> Any:
    return field(default_factory=partial(np.zeros, shape, np.int64))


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
    """Each key's first place in the sorted `known`, or -1. Keys are hashes."""
    if not len(known):
        return np.full(keys.shape, -1)
    if keys.size < max(512, len(known) // 2):
        return _searched(known, keys)
    # For many keys a table by their last bits is several times as quick, and few need a second look.
    mask = (8 << len(known).bit_length()) - 1
    table = np.full(mask + 1, -1)
    table[known[::-1] & mask] = np.arange(len(known))[::-1]
    places: Integers = table[keys & mask]
    unsure = ((known[places] != keys) & (places >= 0)).nonzero()
    places[unsure] = _searched(known, keys[unsure])
    return places


def _searched(known: Integers, keys: Integers) -> Integers:
    places: Integers = known.searchsorted(keys)
    places[known.take(places, mode="clip") != keys] = -1
    return places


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


def neighbourhoods(count: int, size: int) -> Integers:
    """(count, size) for each place, the nearest ones."""
    size = min(size, count)
    firsts = np.minimum(np.maximum(np.arange(count) - size // 2, 0), count - size)
    return firsts[:, None] + np.arange(size)


def quantile(values: Floats, share: float) -> float:
    """The nearest value at or below, so that it is never a blend with an outlier."""
    place = int(share * (len(values) - 1))
    return float(np.partition(values, place)[place])


def sigmoid(logits: Floats | float) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-np.maximum(logits, -100)))
    return chances


def inverse_with_prior(data: Floats, prior: Floats) -> Floats:
    """(data + prior)⁻¹ of (..., D, D) `data` that is measured in the prior's units.

    A nearly constant or collinear column can be so large in those units that rounding would swallow the
    prior and leave the matrix singular, so the diagonal is raised by more than any rounding.
    """
    precision = data + prior
    np.einsum("...ii->...i", precision)[...] *= 1 + 1e-10
    inverse: Floats = np.linalg.inv(precision).astype(np.float64, copy=False)
    return inverse
