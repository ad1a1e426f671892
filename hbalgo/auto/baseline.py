"""The baseline b(t): observations are compared with those decided at about the same time.

Time is cut into stretches, short for the latest observations and longer for old ones. Within a stretch the
baseline is one unknown constant. Stretches are compared in a binary tree of contrasts (Haar's), and the
baseline takes the share of each contrast that its pace explains. In a still world it takes none, and the sums
are those of a plain regression with an intercept.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, floats, integers, padded, run_starts, totals
from hbalgo.auto.window import Window
from hbalgo.offer import Floats

# Variances of the baseline's step from one observation to the next, as shares of the noise's.
_RATES = np.array([0, *10.0 ** np.arange(-7, 1.1, 2 / 3)])
# The log odds in favour of a baseline that stands still.
_STILL_ODDS = 2.0
# Too slow a pace would blame arms for their times, so allow for this many times the likeliest.
_RATE_MARGIN = 4.0
# Out of order, a move comes to light slowly and may pass for the arms' doing, so the pace is at least this.
_UNORDERED_RATE = 5e-4
_LEAST_WEIGHT = 1e-9
# Of observations with one time, only the first so many count in the order of their arrival.
_SIMULTANEOUS = 16


class Contrasts:
    """The S - 1 differences between neighbouring runs of stretches, each scaled to the noise of one row."""

    def __init__(self, weights: Floats, sums: Floats) -> None:
        """Take each stretch's weight, and its (S, W) weighted sums."""
        self._middle = middle = np.arange(1, len(weights))
        half = middle & -middle
        self._first, self._last = first, last = middle - half, np.minimum(middle + half, len(weights))
        before, running = np.zeros(len(weights) + 1), np.zeros((len(weights) + 1, sums.shape[1]))
        weights.cumsum(out=before[1:])
        self.weight = float(before[-1]) + _LEAST_WEIGHT
        self.mean = sums.sum(axis=0) / self.weight
        (sums - weights[:, None] * self.mean).cumsum(axis=0, out=running[1:])
        left = np.maximum(before[middle] - before[first], _LEAST_WEIGHT)
        right = np.maximum(before[last] - before[middle], _LEAST_WEIGHT)
        scale = np.sqrt(left * right / (left + right))
        self._down, self._up, self.spans = scale / left, scale / right, left * right / 3
        self.values = (running[last] - running[1:-1]) * self._up[:, None]
        self.values -= (running[1:-1] - running[first]) * self._down[:, None]

    def levels(self, combination: Floats, shares: Floats) -> Floats:
        """(S,) the stretches' means of a (W,) combination of values, given a share of each contrast."""
        values, size = self.values @ combination * shares, len(shares) + 2
        down, up = values * self._down, values * self._up
        steps = totals(self._middle, down + up, size) - totals(self._first, down, size)
        levels: Floats = (steps - totals(self._last, up, size))[:-1].cumsum() + self.mean @ combination
        return levels


@dataclass
class Baseline:
    """Sums of the rows that have left the window. A row is its target and then its D columns.

    Attributes:
        times, numbers: (S,) of the observation that opens each stretch, sorted.
        touched: (S,) the number of the last observation that fell in each.
        weights, sums: (S,) and (S, 1 + D) by stretch.
        gram: (1 + D, 1 + D) products, less what the baseline took of stretches that have merged.
        rate: the likeliest of `_RATES`, with a margin.
    """

    times: Floats = floats(0)
    numbers: Integers = integers(0)
    touched: Integers = integers(0)
    weights: Floats = floats(0)
    sums: Floats = floats(0, 1)
    gram: Floats = floats(1, 1)
    rate: float = 0.0
    least_rate: float = 0.0

    @property
    def settled_until(self) -> float:
        """When the latest stretch that has sums was opened."""
        return float(self.times[self.weights > 0].max(initial=-np.inf))

    def open(self, new: Window, before: int, length: int) -> None:
        """Of every `length` observations, one opens a stretch at its own time if that is beyond the others.

        Sums cannot be split, so a stretch that is cut in two blurs. That is done only to one that has grown
        far too large, or while there are no sums yet, so that a shuffled log starts with fine stretches.
        """
        opens, width = np.arange(before, before + len(new)) % length == 0, 1 + new.x.shape[1]
        if len(self.times):
            late = new.times < self.times[-1]
            self.least_rate = _UNORDERED_RATE if late.any() else 0.0
            inside = self.weights[self.times.searchsorted(new.times, "right") - 1]
            opens &= ~late | (new.times < self.times[0]) | (inside >= 8 * self.weights.mean())
        else:
            opens[0] = True
        # Payoffs of one moment arrive purchases first, and finer stretches would take that for time passing.
        opened = Counter(self.times.tolist())
        for place, time in zip(opens.nonzero()[0], new.times[opens].tolist(), strict=True):
            opened[time] += 1
            opens[place] = opened[time] * length <= _SIMULTANEOUS
        times = np.concatenate([self.times, new.times[opens]])
        order, size = times.argsort(kind="stable"), len(times)
        self.times, self.numbers = times[order], np.concatenate([self.numbers, new.numbers[opens]])[order]
        self.touched, self.weights = padded(self.touched, size)[order], padded(self.weights, size)[order]
        self.sums, self.gram = padded(self.sums, size, width)[order], padded(self.gram, width, width)
        self.touched[self._stretches(new)[0]] = new.numbers[-1]

    def _stretches(self, window: Window) -> tuple[Integers, Integers]:
        """Each row's stretch, and the rows in the order of their decisions."""
        size = len(self.times)
        order = np.lexsort([np.append(self.numbers, window.numbers), np.append(self.times, window.times)])
        are_rows = order >= size
        rows, stretches = order[are_rows] - size, np.zeros(len(window), np.int64)
        stretches[rows] = np.maximum((~are_rows).cumsum()[are_rows] - 1, 0)
        return stretches, rows

    def pooled(self, window: Window) -> tuple[Integers, Floats, Floats, Floats]:
        """The rows' stretches; and `weights`, `sums` and `gram` as they would be with these rows."""
        (stretches, order), roots = self._stretches(window), np.sqrt(window.weights)[:, None]
        rows = np.column_stack([window.targets - window.offsets - window.own, window.x])
        rows *= roots
        gram, sums = self.gram + rows.T @ rows, self.sums.copy()
        firsts = run_starts(stretches[order])
        rows *= roots
        sums[stretches[order[firsts]]] += np.add.reduceat(rows[order], firsts)
        return stretches, self.weights + totals(stretches, window.weights, len(sums)), sums, gram

    def shares(self, squares: Floats, spans: Floats) -> Floats:
        """Revise `rate`, and give the baseline's share of contrasts whose residuals have these z²."""
        variances = 1 + _RATES[:, None] * spans
        # Student's t with 4 degrees of freedom, so that one jump does not pass for a steady walk.
        losses = (np.log(variances) + 5 * np.log1p(squares / (4 * variances))).sum(axis=1) / 2
        losses[0] -= _STILL_ODDS
        self.rate = max(_RATE_MARGIN * float(_RATES[losses.argmin()]), self.least_rate)
        return self._shares(squares, spans)

    def _shares(self, squares: Floats, spans: Floats) -> Floats:
        """Beyond three standard deviations, a contrast is ever more surely a jump."""
        shares: Floats = 1 - 1 / np.maximum(1 + self.rate * spans, np.minimum(squares / 9, 1e9) ** 2)
        return shares

    def fold(self, leaving: Window, residual: Floats) -> None:
        """Learn rows for good. A row times the (1 + D,) `residual` is its residual in standard deviations."""
        _, self.weights, self.sums, self.gram = self.pooled(leaving)
        idle = leaving.numbers[-1] - np.maximum(self.touched[1:], self.touched[:-1])
        if np.count_nonzero(idle >= 0) < c.STRETCHES:
            return
        # Join the neighbours that are lightest for how long they have been left alone.
        costs = np.where(idle >= 0, (self.weights[1:] + self.weights[:-1]) / (np.abs(idle) + 1), np.inf)
        taken: set[int] = set()
        for pair in costs.argsort(kind="stable")[: np.count_nonzero(idle >= 0) - c.STRETCHES // 2].tolist():
            if pair - 1 not in taken and pair + 1 not in taken:
                taken.add(pair)
        self._merge(np.array(sorted(taken)), residual)

    def _merge(self, left: Integers, residual: Floats) -> None:
        first, second = (self.weights[each] + _LEAST_WEIGHT for each in (left, left + 1))
        steps = self.sums[left + 1] / second[:, None] - self.sums[left] / first[:, None]
        steps *= np.sqrt(first * second / (first + second))[:, None]
        steps *= np.sqrt(self._shares((steps @ residual) ** 2, first * second / 3))[:, None]
        self.gram -= steps.T @ steps
        self.sums[left] += self.sums[left + 1]
        self.weights[left] += self.weights[left + 1]
        self.touched[left] = np.maximum(self.touched[left], self.touched[left + 1])
        kept = np.delete(np.arange(len(self.times)), left + 1)
        self.times, self.numbers, self.touched = self.times[kept], self.numbers[kept], self.touched[kept]
        self.weights, self.sums = self.weights[kept], self.sums[kept]

    def settle(self, column: int, effect: float) -> None:
        """Take a column's effect as known for all that is summed, which then says no more of it."""
        for sums in (self.sums.T, self.gram, self.gram.T):
            sums[0] -= effect * sums[1 + column]
            sums[1 + column] = 0

    def fade(self, factor: float) -> None:
        for sums in (self.weights, self.sums, self.gram):
            sums *= factor
