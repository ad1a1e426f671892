"""From terms to rows of numbers: the scale of each number, and which terms have a column."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, find, floats, integers, totals, within
from hbalgo.auto.terms import (
    CATEGORY,
    COORDINATE,
    LABELS,
    LEVEL,
    NUMBER,
    OFFERED,
    TAG,
    Terms,
    joined,
    made,
    mixed,
)
from hbalgo.offer import Floats

# What a column describes. The vector's columns come first, and those of IDS to MATCHES differ between arms.
IDS, VECTORS, FEATURES, MATCHES, CONTEXT, SLOTS, OFFERS = range(7)


@dataclass(frozen=True)
class Numbers:
    """Each number's running mean and variance.

    Attributes:
        keys: (N,) sorted.
        table: (4, N) the count, the mean, the summed squared deviations and the largest deviation.
    """

    keys: Integers = integers(0)
    table: Floats = floats(4, 0)

    def observed(self, terms: Terms) -> Self:
        terms = terms.where(terms.kinds >= NUMBER)
        if not len(terms.rows):
            return self
        keys, table = self.keys, self.table.copy()
        if (places := find(keys, terms.keys)).min() < 0:
            keys, table = self._admitting(terms.where(places < 0))
            places = find(keys, terms.keys)
        places, values = places[places >= 0], terms.values[places >= 0]
        counts, means, squares, reaches = table
        # One absurd value must not flatten all the others for good.
        limits = np.where((reaches > 0) & (counts > 2), c.REACH * reaches, np.inf)
        deviations = within(values - means[places], limits[places])
        np.maximum.at(reaches, places, np.abs(deviations))
        counts += np.bincount(places, minlength=len(counts))
        steps = totals(places, deviations, len(counts)) / counts
        means += steps
        squares += np.maximum(totals(places, deviations**2, len(counts)) - counts * steps**2, 0)
        return replace(self, keys=keys, table=table)

    def _admitting(self, terms: Terms) -> tuple[Integers, Floats]:
        """When the table is full, the numbers that came only rarely make way."""
        (new, firsts), keys, table = np.unique(terms.keys, return_index=True), self.keys, self.table
        if len(keys) + len(new) > c.NUMBERS:
            kept = table[0] > table[0].max(initial=0) / 100 + c.RECURRING
            keys, table = keys[kept], table[:, kept]
        new = new[: c.NUMBERS - len(keys)]
        fresh = np.zeros((4, len(new)))
        fresh[1] = terms.values[firsts[: len(new)]]
        places = keys.searchsorted(new)
        return np.insert(keys, places, new), np.insert(table, places, fresh, axis=1)

    @cached_property
    def _scaling(self) -> Floats:
        counts, means, squares, _ = self.table
        spreads = np.sqrt(squares / counts)
        scales = (spreads > 1e-13 * np.abs(means) + 1e-30) / (spreads + 1e-30)
        # An unknown number takes the last place, and scores 0.
        return np.append([means, scales], [[0], [0]], axis=1)

    def scaling(self, keys: Integers) -> Floats:
        """(2, N) the means of these numbers, and what their deviations are multiplied by."""
        return self._scaling.take(find(self.keys, keys), axis=1)

    def standardised(self, terms: Terms, scaling: Floats | None = None, *, levels: bool = True) -> Terms:
        """Numbers as standard scores, followed by the bin of each named one and, if whole, its very value."""
        numeric = terms.kinds >= NUMBER
        if not np.count_nonzero(numeric):
            return terms
        means, scales = self.scaling(terms.keys) if scaling is None else scaling
        scores = within((terms.values - means) * scales, c.REACH)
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
        bins = made(terms.rows[owners], mixed(fields, steps), fields, LEVEL, sources=terms.sources[owners])
        return joined([scaled, bins])


@dataclass(frozen=True)
class Columns:
    """Columns go to the first terms observed. The other terms are sparse.

    Attributes:
        labels, groups: (D, 5) and (D,) each column's term, and what it describes.
        first_offer: the keys of the arms in the first observation's offer.
    """

    labels: Integers = integers(0, LABELS)
    groups: Integers = integers(0)
    first_offer: Integers = integers(0)

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def _lookup(self) -> tuple[Integers, Integers]:
        order = self.labels[:, 0].argsort()
        return self.labels[order, 0], np.append(order, -1)

    @cached_property
    def fields(self) -> Integers:
        """(D,) numbered from 0."""
        return np.unique(self.labels[:, 1], return_inverse=True)[1]

    @cached_property
    def of_arms(self) -> Integers:
        """The columns in which the arms of one offer differ, other than ids."""
        return np.flatnonzero((self.groups > IDS) & (self.groups <= MATCHES))

    @cached_property
    def of_context(self) -> Integers:
        return np.flatnonzero(self.groups == CONTEXT)

    @cached_property
    def vector_keys(self) -> Integers:
        keys: Integers = self.labels[self.groups == VECTORS, 0]
        return keys

    @cached_property
    def has_offers(self) -> bool:
        return OFFERS in self.groups

    @cached_property
    def _id_sets(self) -> tuple[frozenset[int], frozenset[int]]:
        ids = frozenset(self.labels[self.groups == IDS, 0].tolist())
        return ids, ids.intersection(self.first_offer.tolist())

    def find(self, keys: Integers) -> Integers:
        """Each key's column, or -1."""
        known, places = self._lookup
        return places[find(known, keys)]

    def rows(self, terms: Terms, count: int) -> Floats:
        """(count, D) the values of the terms that have columns."""
        rows = np.zeros((count, len(self) + 1))
        rows[terms.rows, self.find(terms.keys)] = terms.values
        return rows[:, :-1]

    def offered(self, keys: frozenset[int]) -> Terms | None:
        """A term for each id with a column that is in this offer or in the first one, but not in both."""
        ids, first = self._id_sets
        if not (differing := (ids & keys) ^ first):
            return None
        own = mixed(np.array(sorted(differing)), OFFERED)
        return made(np.zeros(len(own), np.int64), own, OFFERED, OFFERED)

    def admitting(self, terms: Terms, wanted: Mask, group: int, capacity: int) -> Self:
        """Neither a field of many values, such as a user's id, nor a long embedding crowds out the others."""
        if not len(terms.rows) or (room := capacity - np.count_nonzero(self.groups == group)) <= 0:
            return self
        waiting = terms.labels[wanted & (self.find(terms.keys) < 0)]
        if not len(waiting):
            return self
        waiting = waiting[np.sort(np.unique(waiting[:, 0], return_index=True)[1])]
        taken, asking = Counter(self.labels[:, 1].tolist()), Counter(waiting[:, 1].tolist())
        admitted = []
        for each in waiting[np.argsort(waiting[:, 2] == COORDINATE, kind="stable")].tolist():
            _, field, kind, *_ = each
            crowds = kind in (CATEGORY, TAG) and taken[field] >= c.FIELD_COLUMNS
            if not crowds and not (kind == COORDINATE and asking[field] > c.LONGEST_DENSE_EMBEDDING):
                taken[field] += 1
                admitted.append(each)
        return self.extended(np.array(admitted[:room]), group) if admitted else self

    def extended(self, labels: Integers, group: int | Integers) -> Self:
        groups = np.append(self.groups, np.broadcast_to(group, len(labels)))
        return replace(self, labels=np.concatenate([self.labels, labels]), groups=groups)
