"""Means and variances of many groups at once, plain and weighted, that merge without losing precision."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.offer import Floats

Groups = NDArray[np.intp]

# Keeps a squared weight times a squared payoff finite.
SMALLEST_PROBABILITY = 1e-30


class Estimate(NamedTuple):
    """A mean, its standard error, and how many equally weighted values it is worth."""

    mean: float
    error: float
    size: float


def moments_of(values: Floats, weights: Floats) -> Floats:
    """(n, 3, 3): for the weights to the power 0, 1 and 2, their total, the mean and the squares about it."""
    moments = np.zeros((len(values), 3, 3))
    moments[:, :, 0] = weights[:, None] ** np.arange(3)
    moments[:, :, 1] = values[:, None]
    return moments


def merge_moments(moments: Floats, groups: Groups, count: int) -> Floats:
    """(count, powers, 3), from (n, powers, 3) moments and the group of each."""
    powers = moments.shape[1]
    cells = (powers * groups[:, None] + np.arange(powers)).ravel()
    weights, means, squares = moments.reshape(-1, 3).T
    totals = np.bincount(cells, weights, powers * count)
    merged = np.bincount(cells, weights * means, powers * count) / np.where(totals > 0, totals, 1)
    about = np.bincount(cells, squares + weights * (means - merged[cells]) ** 2, powers * count)
    return np.stack([totals, merged, about], axis=1).reshape(count, powers, 3)


def with_values(moments: Floats, values: Floats, weights: Floats) -> Floats:
    """One group's (3, 3) moments with more values."""
    rows = np.concatenate([moments[None], moments_of(values, weights)])
    merged: Floats = merge_moments(rows, np.zeros(len(rows), np.intp), 1)[0]
    return merged


def plain_mean(moments: Floats) -> Estimate | None:
    count, mean, squares = moments[0].tolist()
    return Estimate(mean, squares**0.5 / count, count) if count else None


def weighted_mean(moments: Floats) -> Estimate | None:
    """Self-normalised: Σ w y / Σ w, with the error √(Σ w² (y − mean)²) / Σ w and Kish's size."""
    (total, mean, _), (squared_total, other_mean, squares) = moments[1:].tolist()
    if not squared_total:
        return None
    error = (squares + squared_total * (other_mean - mean) ** 2) ** 0.5 / total
    return Estimate(mean, error, total / squared_total * total)
