"""Comparing observations with those decided at about the same time.

Time is cut into stretches, short for the latest observations and longer for old ones. Within a stretch the
baseline is one unknown constant, so only deviations from the stretch's mean count. Stretches are compared in
a binary tree of contrasts (Haar's), each weighted by how little the baseline seems to move over its span.
In a still world every weight is 1, and the sums are those of a plain regression with an intercept.
"""

from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, Mask, padded, run_starts, totals
from hbalgo.auto.rows import Times
from hbalgo.auto.state import Saved, names
from hbalgo.offer import Floats

# Variances of the baseline's step from one observation to the next, as shares of the noise's.
_RATES = np.array([0, *10.0 ** np.arange(-7, 1.1, 2 / 3)])
_LEAST_COUNT = 1e-9


class Pooled(NamedTuple):
    """Rows added to the stretches: whose each is, and the new (S,) counts, (S, W) means and scatter."""

    stretches: Integers
    counts: Floats
    means: Floats
    scatter: Floats


class Tails(NamedTuple):
    """Weighted tails of rows that were learned without them, with the rows' times and (n, D) values."""

    times: Times
    values: Floats
    amounts: Floats


class Contrasts:
    """The S - 1 differences between neighbouring runs of stretches, each scaled to the noise of one row."""

    def __init__(self, counts: Floats, means: Floats) -> None:
        self._middle = middle = np.arange(1, len(counts))
        half = middle & -middle
        self._first, self._last = first, last = middle - half, np.minimum(middle + half, len(counts))
        before = np.zeros(len(counts) + 1)
        counts.cumsum(out=before[1:])
        sums = np.zeros((len(counts) + 1, means.shape[1]))
        ((means - means[-1]) * counts[:, None]).cumsum(axis=0, out=sums[1:])
        self.count = float(before[-1])
        self.mean = means[-1] + sums[-1] / self.count
        self._left = left = np.maximum(before[middle] - before[first], _LEAST_COUNT)
        self._right = right = np.maximum(before[last] - before[middle], _LEAST_COUNT)
        self._scale = np.sqrt(left * right / (left + right))
        self.spans = left * right / 3
        self.values = (sums[last] - sums[1:-1]) * (self._scale / right)[:, None]
        self.values -= (sums[1:-1] - sums[first]) * (self._scale / left)[:, None]

    def levels(self, combination: Floats, shares: Floats) -> Floats:
        """(S,) the stretches' means of a (W,) combination of values, given a share of each contrast."""
        values = self.values @ combination * shares
        down, up, size = (
            values * self._scale / self._left,
            values * self._scale / self._right,
            len(values) + 2,
        )
        steps = (
            totals(self._middle, down + up, size)
            - totals(self._first, down, size)
            - totals(self._last, up, size)
        )
        levels: Floats = steps[:-1].cumsum() + self.mean @ combination
        return levels


class Baseline(Saved):
    """The sums of squares and products of rows of W values, with the baseline taken out.

    Attributes:
        starts, counts, means: of each of the S stretches.
        touched: (S,) the number of the last observation that fell in each.
        scatter: (W, W) within the stretches.
        rate: the likeliest of `_RATES`, with a margin.
        jump: the squared score beyond which a contrast is taken for a jump of the baseline.
    """

    stored = names(
        starts="starts",
        counts="counts",
        means="means",
        touched="touched",
        scatter="scatter",
        rate="rate",
        jump="jump",
    )

    def __init__(self) -> None:
        self.starts: Times = np.zeros(0, np.complex128)
        self.counts, self.touched = np.zeros(0), np.zeros(0)
        self.means, self.scatter = np.zeros((0, 0)), np.zeros((0, 0))
        self.rate, self.jump, self._least_rate = 0.0, 1.0, 0.0

    def note(self, times: Times, width: int) -> None:
        """Open stretches for new observations."""
        self._least_rate = c.UNORDERED_RATE if len(self.starts) and times.min() < self.starts[-1] else 0
        opened = times[self._opens(times)] if len(self.starts) else times
        size = len(self.starts) + len(opened)
        starts = np.concatenate([self.starts, opened])
        order = starts.argsort()
        self.starts, self.means = starts[order], padded(self.means, size, width)[order]
        self.counts, self.touched = padded(self.counts, size)[order], padded(self.touched, size)[order]
        self.scatter = padded(self.scatter, width, width)
        self.touched[self.stretches(times)] = times.imag

    def _opens(self, times: Times) -> Mask:
        """Every few observations, one opens a stretch at its own time if that is beyond the others.

        Sums cannot be split, so a stretch that is cut in two blurs. That is done only to one that has grown
        far too large, or while there are no sums yet, so that a shuffled log starts with fine stretches.
        """
        inside = (times >= self.starts[0]) & (times < self.starts[-1])
        crowded = self.counts[self.stretches(times)] > c.CROWDED * self.counts.mean()
        opens: Mask = (times.imag % c.STRETCH == 1) & (crowded | ~inside) | inside & (times.imag <= c.LATEST)
        return opens

    def stretches(self, times: Times) -> Integers:
        return np.maximum(self.starts.searchsorted(times, side="right") - 1, 0)

    def pooled(self, times: Times, weights: Floats, rows: Floats, tails: Tails) -> Pooled:
        """The sums as they would be with these rows, which are in order of time, and these tails."""
        stretches = self.stretches(times)
        firsts = run_starts(stretches)
        hit = stretches[firsts]
        earlier, earlier_means = self.counts[hit], self.means[hit]
        counts, means = self.counts.copy(), self.means.copy()
        counts[hit] = total = earlier + np.add.reduceat(weights, firsts)
        sums = earlier_means * earlier[:, None] + np.add.reduceat(rows * weights[:, None], firsts)
        means[hit] = sums / total[:, None]
        deviations = np.concatenate([rows - means[stretches], earlier_means - means[hit]])
        deviations *= np.sqrt(np.concatenate([weights, earlier]))[:, None]
        scatter = self.scatter + deviations.T @ deviations
        owners = self.stretches(tails.times)
        scatter[2:, 1] += tails.amounts @ (tails.values - means[owners, 2:])
        means[:, 1] += totals(owners, tails.amounts, len(counts)) / (counts + _LEAST_COUNT)
        return Pooled(stretches, counts, means, scatter)

    def weigh(self, squares: Floats, spans: Floats, jump: float) -> Floats:
        """Revise `rate`, and give the weights of contrasts whose residuals have these squared scores."""
        variances = 1 + _RATES[:, None] * spans
        # Student's t with 4 degrees of freedom, so that one jump does not pass for a steady walk.
        losses = (np.log(variances) + 5 * np.log1p(squares / (4 * variances))).sum(axis=1) / 2
        losses[0] -= c.STILL_ODDS
        self.rate, self.jump = max(c.RATE_MARGIN * float(_RATES[losses.argmin()]), self._least_rate), jump
        return self._weights(squares, spans)

    def _weights(self, squares: Floats, spans: Floats) -> Floats:
        return 1 / np.maximum(1 + self.rate * spans, (squares / self.jump) ** 2)

    def surely_moved(self, weights: Floats, spans: Floats) -> Floats:
        """The share of each contrast that is the baseline's, leaving out jumps that chance could fake."""
        return 1 - np.where(weights < c.SURE_JUMP, weights, 1 / (1 + self.rate * spans))

    def fold(self, times: Times, weights: Floats, rows: Floats, tails: Tails, residual: Floats) -> None:
        """Learn rows for good. A row times the (W,) `residual` is its residual in standard deviations."""
        _, self.counts, self.means, self.scatter = self.pooled(times, weights, rows, tails)
        while len(self.starts) > c.STRETCHES + c.LATEST // c.STRETCH:
            self._merge(residual)

    def _merge(self, residual: Floats) -> None:
        """Join the neighbours that are smallest for how long they have been left alone."""
        idle = self.touched.max() - np.maximum(self.touched[1:], self.touched[:-1])
        costs = (self.counts[1:] + self.counts[:-1] + c.STRETCH) / (np.maximum(idle - c.LATEST, 0) + 1)
        taken: set[int] = set()
        for pair in costs.argsort(kind="stable")[: c.STRETCHES // 2].tolist():
            if pair - 1 not in taken and pair + 1 not in taken:
                taken.add(pair)
        left = np.array(sorted(taken))
        first, second = self.counts[left], self.counts[left + 1]
        share, steps = second / (first + second + TINY), self.means[left + 1] - self.means[left]
        contrasts = steps * np.sqrt(first * share)[:, None]
        contrasts *= np.sqrt(self._weights((contrasts @ residual) ** 2, first * second / 3))[:, None]
        self.scatter += contrasts.T @ contrasts
        self.means[left] += steps * share[:, None]
        self.counts[left] += second
        self.touched[left] = np.maximum(self.touched[left], self.touched[left + 1])
        kept = np.delete(np.arange(len(self.starts)), left + 1)
        self.starts, self.counts = self.starts[kept], self.counts[kept]
        self.means, self.touched = self.means[kept], self.touched[kept]

    def fade(self, factor: float) -> None:
        self.counts *= factor
        self.scatter *= factor
