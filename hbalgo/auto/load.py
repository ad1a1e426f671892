"""Arms that get worse with their own share of the traffic, such as backends under load.

Sending everything to the best of them makes it the worst. So once several arms show this, the traffic is
split, and moved a little at a time towards the arms that pay more, until all pay alike.
"""

from dataclasses import dataclass

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, floats, padded, quantile, totals, within
from hbalgo.auto.window import Window
from hbalgo.offer import Floats

# An arm's load is its share of so many observations, and so many are taken to have one baseline.
_RECENT, _MOMENT = 48, 4


@dataclass
class Load:
    """`shares` are (D,) by the ids' columns, and empty while load does not seem to matter."""

    shares: Floats = floats(0)

    def revise(self, window: Window, new: int, sign: float) -> None:
        arms, places = np.unique(window.ids, return_inverse=True)
        if (
            not 1 < len(arms) <= c.CONTEXT_ARMS
            or (arms[0] < 0 and len(arms) == 2)
            or len(window) < 2 * _RECENT
        ):
            self.shares = np.zeros(0)
        elif len(self.shares):
            self._move(window.ids[-_RECENT:], sign * window.payoffs[-_RECENT:], new, window.x.shape[1])
        else:
            order = window.times.argsort(kind="stable")
            if _is_crowded(places[order], sign * window.payoffs[order]):
                self.shares = np.zeros(window.x.shape[1])
                self.shares[arms[arms >= 0]] = 1 / np.count_nonzero(arms >= 0)

    def _move(self, ids: Integers, payoffs: Floats, new: int, width: int) -> None:
        deviations = payoffs - quantile(payoffs, 0.5)
        scale = quantile(np.abs(deviations), 0.6) or float(np.abs(deviations).mean())
        scores = within(deviations / (scale + TINY), 5)
        counts = np.bincount(ids + 1, minlength=1 + width)[1:]
        leads = totals(ids + 1, scores - scores.mean(), 1 + width)[1:] / np.maximum(counts, 1)
        shares = np.maximum(padded(self.shares, width), c.LEAST_EVEN_SHARE * (counts > 0))
        shares *= np.exp(c.LOAD_STEP * min(new / _RECENT, 1) * leads)
        # If one arm can carry nearly everything, load no longer hurts.
        self.shares = shares / shares.sum() if shares.max() < 0.95 * shares.sum() else np.zeros(0)


def _is_crowded(arms: Integers, payoffs: Floats) -> bool:
    """Whether payoffs fall with the arm's own load: for two arms, and beside the others at the same time."""
    rows, played = np.arange(len(arms)), np.zeros((len(arms) + 1, arms.max() + 1))
    played[rows + 1, arms] = 1
    played = played.cumsum(axis=0)
    starts = np.maximum(rows - _RECENT, 0)
    loads = (played[rows, arms] - played[starts, arms] + 1) / (rows - starts + played.shape[1])
    ordered = np.sort(payoffs)
    ranks = (ordered.searchsorted(payoffs) + ordered.searchsorted(payoffs, "right")).astype(np.float64)
    loads, ranks = _centred(loads, arms), _centred(ranks, arms)
    covariances, first, second = (np.bincount(arms, each) for each in (loads * ranks, loads**2, ranks**2))
    scores = np.sort(covariances * np.sqrt(played[-1] / (first * second + 1e-9)))
    if scores[max(1, len(scores) // 3)] > -c.CROWDED or scores[-1] > c.CROWDED / 2:
        return False
    # A baseline that moves can fake all that, but it moves the arms of one moment alike. So take out
    # both the moments' means and the arms', and ask for more, since a false alarm is slow to end.
    for groups in (rows // _MOMENT, arms) * 4:
        loads, ranks = _centred(loads, groups), _centred(ranks, groups)
    products = loads * ranks
    return bool(products.sum() < -(c.CROWDED + 1) * np.sqrt(products @ products))


def _centred(values: Floats, groups: Integers) -> Floats:
    centred: Floats = values - (np.bincount(groups, values) / np.bincount(groups))[groups]
    return centred
