"""Signs in a timeline's table that means or probabilities are not what they seem."""

import math
from typing import NamedTuple

import numpy as np

from hbalgo.offer import Floats
from hbalgo.statistics.infer.gaps import ratio
from hbalgo.statistics.infer.log import Log

# In standard errors. Each check is made at every look, so it takes more than a single test would.
_CLEAR = 4.5
_FEWEST_RECENT = 400


class Surplus(NamedTuple):
    """An arm with so many times the observations that its probabilities imply."""

    arm: str
    factor: float


def baseline_moved(log: Log) -> bool:
    """A policy that learns which context or slot suits an arm moves its plain payoffs, but not its value."""
    table = log.pairs.table
    return len(table) > 1 and _moved(table, 0) and (not log.weighted or _moved(table, 1))


def _moved(table: Floats, power: int) -> bool:
    """Whether the arms' payoffs, each about its own mean, rose and fell together: in a step, or in jolts."""
    counts, means, _ = table[:, :, power].transpose(2, 0, 1)
    spreads, centres, squares = table[:, :, 2 * power].transpose(2, 0, 1)
    residuals = means - ratio((counts * means).sum(axis=0), counts.sum(axis=0))
    # Rounding alone moves the means of equal payoffs.
    residuals[np.abs(residuals) < 1e-12 * np.abs(means)] = 0
    sums, own = (counts * residuals).sum(axis=1), squares + spreads * (residuals + (centres - means)) ** 2
    terms = np.array([own.sum(axis=1), spreads @ ratio(own.sum(axis=0), spreads.sum(axis=0))])
    jolts = ratio(sums**2, terms.max(axis=0)).sum()
    if jolts > len(sums) + _CLEAR * math.sqrt(2 * len(sums)) + _CLEAR**2:
        return True
    sizes = counts.sum(axis=1)
    share = ratio(sizes.cumsum(), sizes.sum())[:-1]
    earlier, later = terms.cumsum(axis=1)[:, :-1], terms[:, ::-1].cumsum(axis=1)[:, -2::-1]
    variances = ((1 - share) ** 2 * earlier + share**2 * later).max(axis=0)
    return bool((sums.cumsum()[:-1] ** 2 > _CLEAR**2 * variances).any())


def surplus(log: Log) -> Surplus | None:
    """The weights of an arm's choices should add up to its offers: in the whole log, or at least lately.

    Only too much is telling, since an arm that is seldom chosen usually falls short.
    """
    digest, table = log.digest, log.pairs.table
    if not len(table):
        return None
    known = [log.offered[arm].weighted if arm in log.offered else np.inf for arm in digest.arms]
    offers = np.minimum(np.array(known) + log.tally.unknown_offers, digest.size)
    sizes = table[::-1, :, 0, 0].sum(axis=1).cumsum()
    newest = min(int(sizes.searchsorted(max(sizes[-1] / 4, _FEWEST_RECENT))) + 1, len(sizes))
    recent = table[-newest:, 1:, :, 0].sum(axis=0)

    def errors(totals: Floats, expected: Floats) -> Floats:
        return ratio(totals[:, 1] - expected, np.sqrt((totals[:, 2] - totals[:, 1]).clip(0) + 1))

    whole = digest.moments[1:, :, 0]
    found = errors(whole, offers) * (errors(recent, offers * sizes[newest - 1] / digest.size) > _CLEAR / 2)
    group = int(found.argmax())
    return Surplus(digest.arms[group], whole[group, 1] / offers[group]) if found[group] > _CLEAR else None
