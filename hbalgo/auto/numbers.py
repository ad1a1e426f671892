"""Numbers on a common scale, and the levels that let their effects bend."""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, find, totals, within
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import LEVEL, NUMBER, Terms, joined, made, mixed
from hbalgo.offer import Floats


class Numbers(Saved):
    """Each number's running mean and variance.

    Attributes:
        keys: (N,) sorted.
        table: (4, N) the count, the mean, the summed squared deviations and the largest deviation.
    """

    stored = names(keys="keys", table="table")

    def __init__(self) -> None:
        self.keys = np.zeros(0, np.int64)
        self.table = np.zeros((4, 0))
        self._derive()

    def unknown(self, terms: Terms) -> Terms:
        return terms.where(find(self.keys, terms.keys) < 0)

    def observe(self, terms: Terms) -> None:
        terms = terms.where(terms.kinds >= NUMBER)
        if not len(terms.rows):
            return
        places = find(self.keys, terms.keys)
        if places.min() < 0:
            self._admit(terms.where(places < 0))
            places = find(self.keys, terms.keys)
        places, values = places[places >= 0], terms.values[places >= 0]
        counts, means, squares, reaches = self.table
        # One absurd value must not flatten all the others for good.
        limits = np.where((reaches > 0) & (counts > 2), c.REACH * reaches, np.inf)
        deviations = within(values - means[places], limits[places])
        np.maximum.at(reaches, places, np.abs(deviations))
        counts += np.bincount(places, minlength=len(counts))
        steps = totals(places, deviations, len(counts)) / counts
        means += steps
        squares += np.maximum(totals(places, deviations**2, len(counts)) - counts * steps**2, 0)
        self._derive()

    def _admit(self, terms: Terms) -> None:
        """When the table is full, the numbers that came only rarely make way."""
        keys, firsts = np.unique(terms.keys, return_index=True)
        if len(self.keys) + len(keys) > c.NUMBERS:
            kept = self.table[0] > self.table[0].max(initial=0) / 100 + c.SAMPLED_ARMS
            self.keys, self.table = self.keys[kept], self.table[:, kept]
        room = c.NUMBERS - len(self.keys)
        fresh = np.zeros((4, len(keys)))
        fresh[1] = terms.values[firsts]
        places = self.keys.searchsorted(keys[:room])
        self.keys = np.insert(self.keys, places, keys[:room])
        self.table = np.insert(self.table, places, fresh[:, :room], axis=1)

    def _derive(self) -> None:
        counts, means, squares, _ = self.table
        spreads = np.sqrt(squares / counts)
        # An unknown number takes the last place, and scores 0.
        self._means = np.append(means, 0)
        self._scales = np.append((spreads > 1e-13 * np.abs(means) + 1e-30) / (spreads + 1e-30), 0)

    def scores(self, keys: Integers, values: Floats) -> Floats:
        """Of (..., N) values of these N numbers."""
        places = find(self.keys, keys)
        return within((values - self._means[places]) * self._scales[places], c.REACH)

    def standardised(self, terms: Terms, *, levels: bool = True) -> Terms:
        """Numbers as standard scores, followed by the bin of each named one and, if whole, its very value."""
        numeric = terms.kinds >= NUMBER
        if not numeric.any():
            return terms
        scores = self.scores(terms.keys, terms.values)
        scaled = Terms(terms.rows, terms.labels, np.where(numeric, scores, terms.values))
        if not levels:
            return scaled
        named = (terms.kinds == NUMBER).nonzero()[0]
        raw = terms.values[named]
        whole = raw == np.rint(raw)
        owners = np.concatenate([named, named[whole]])
        steps = np.concatenate([np.rint(scores[named] * c.BINS), raw[whole]]).astype(np.int64)
        fields = terms.keys[owners] + 1
        fields[len(named) :] += 1
        return joined([scaled, made(terms.rows[owners], mixed(fields, steps), fields, LEVEL)])
