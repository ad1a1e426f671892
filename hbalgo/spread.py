"""How large the latest values are, whatever a few outliers among them do."""

import math

import numpy as np

from hbalgo.policy import Arrays

_ENTRIES = 500
# In upper quartiles. For normal values that is 4.6 standard deviations.
_CUT = 4.0
_LONGEST_WAIT = 16


class Spread:
    """The p-th root of the mean p-th power of the latest values, each cut at four times the upper quartile.

    Where most payoffs are 0, or any other constant, so is every quartile. A run of equal payoffs is
    therefore one entry, weighted by its length, and the quartile is that of the entries.
    """

    def __init__(self, order: float) -> None:
        self.value = 0.0
        self._order = order
        # A ring of each entry's sum of p-th powers, and its length.
        self._ring = np.zeros((2, _ENTRIES))
        self._entries = 0
        self._wait = 0
        self._last_payoff = 0.0

    def add(self, value: float, payoff: float) -> None:
        """Count a value that was derived from `payoff`."""
        if payoff != self._last_payoff or not self._entries:
            self._ring[:, self._entries % _ENTRIES] = 0
            self._entries += 1
        place = (self._entries - 1) % _ENTRIES
        self._ring[0, place] += abs(value) ** self._order
        self._ring[1, place] += 1
        self._last_payoff = payoff
        self._wait -= 1
        if self._wait < 0:
            self.value = self._measure()
            # The more entries there are, the less each one changes.
            self._wait = min(self._entries // _LONGEST_WAIT, _LONGEST_WAIT)

    def _measure(self) -> float:
        sums, lengths = self._ring[:, : self._entries]
        powers = sums / lengths
        rising = powers.argsort()
        counted = lengths[rising].cumsum()
        # One long run can be most of the values, and is then no outlier.
        typical = max(3 * (len(powers) - 1) // 4, counted.searchsorted(counted[-1] / 2))
        cut = _CUT**self._order * powers[rising[typical]]
        return math.pow(np.minimum(powers, cut) @ lengths / counted[-1], 1 / self._order)

    def arrays(self, name: str) -> Arrays:
        numbers = np.array([self.value, self._entries, self._wait, self._last_payoff])
        return {name: numbers, f"{name}_ring": self._ring.copy()}

    def restore(self, arrays: Arrays, name: str) -> None:
        self.value, entries, wait, self._last_payoff = arrays[name].tolist()
        self._entries, self._wait, self._ring = int(entries), int(wait), arrays[f"{name}_ring"].copy()
