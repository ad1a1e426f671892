"""Arms that move as one, such as two deposits or two funds on one index.

Each one's gap from the other arms may be as uncertain as the market, while their difference is known well.
"""

from typing import NamedTuple

import numpy as np

from hbalgo.allocation.arm_table import Places
from hbalgo.allocation.track import FEWEST_PERIODS
from hbalgo.offer import Floats

_RECENT_PERIODS = 120
# Twins' difference has at most this share of the deviation that each has from the average arm.
_CLOSENESS = 0.25


class Family(NamedTuple):
    """Some twins, the periods that they share, and in those each one's gap from their mean and its error."""

    places: Places
    periods: int
    gaps: Floats
    errors: Floats


def without_extremes(returns: Floats) -> Floats:
    """Each arm's largest return is made unknown, so that one bad print parts no twins."""
    trimmed = returns.copy()
    trimmed[np.nan_to_num(np.abs(returns)).argmax(axis=0), np.arange(returns.shape[1])] = np.nan
    return trimmed


def families(returns: Floats, deviations: Floats) -> list[Family]:
    """`returns` has a row for each period, with NaN for what is unknown."""
    recent = returns[-_RECENT_PERIODS:]
    known, values = 1.0 - np.isnan(recent), np.nan_to_num(recent)
    shared, sums, squares = known.T @ known, values.T @ known, (values**2).T @ known
    counts = np.maximum(shared, 1)
    variances = (squares + squares.T - 2 * values.T @ values) / counts - ((sums - sums.T) / counts) ** 2
    close = variances < (_CLOSENESS * np.minimum.outer(deviations, deviations)) ** 2
    close &= shared >= FEWEST_PERIODS
    found, free = [], close.sum(axis=1) > 1
    for place in np.flatnonzero(free):
        if free[place] and len(places := np.flatnonzero(close[place] & free)) > 1:
            together = returns[:, places][~np.isnan(returns[:, places]).any(axis=1)]
            if (periods := len(together)) >= FEWEST_PERIODS:
                free[places] = False
                gaps = together - together.mean(axis=1, keepdims=True)
                found.append(Family(places, periods, gaps.mean(axis=0), gaps.std(axis=0) / np.sqrt(periods)))
    return found
