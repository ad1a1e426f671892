"""Which terms have a column in a regression. The others are light."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, find
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import BARE_ID, CATEGORY, COORDINATE, DESCRIBED_ID, KINDS, TAG, Terms
from hbalgo.offer import Floats


class Columns(Saved):
    """Columns go to the first terms observed.

    Attributes:
        labels: (D, 3) each column's key, field and kind.
        fields: (D,) the columns' fields, numbered from 0.
    """

    stored = names(labels="labels")

    def __init__(self, capacities: Mapping[tuple[int, ...], int]) -> None:
        """`capacities` says how many columns each group of kinds shares."""
        self._capacities = capacities
        self.labels = np.zeros((0, 3), np.int64)
        self._derive()

    def _derive(self) -> None:
        order = self.labels[:, 0].argsort()
        self._keys, self._places = self.labels[order, 0], np.append(order, -1)
        self.fields = np.unique(self.labels[:, 1], return_inverse=True)[1]
        self.are_ids = (self.kinds == BARE_ID) | (self.kinds == DESCRIBED_ID)
        counts = np.bincount(self.kinds, minlength=KINDS)
        self._room = np.zeros(KINDS, np.int64)
        for kinds, capacity in self._capacities.items():
            self._room[list(kinds)] = capacity - counts[list(kinds)].sum()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def kinds(self) -> Integers:
        return self.labels[:, 2]

    def find(self, keys: Integers) -> Integers:
        """Each key's column, or -1."""
        return self._places[find(self._keys, keys)]

    def rows(self, terms: Terms, count: int) -> Floats:
        """(count, D) the values of the terms that have columns."""
        rows = np.zeros((count, len(self) + 1))
        rows[terms.rows, self.find(terms.keys)] = terms.values
        return rows[:, :-1]

    def append(self, labels: Integers) -> None:
        self.labels = np.concatenate([self.labels, labels])
        self._derive()

    def admit(self, terms: Terms) -> None:
        """Neither a field of many values, such as a user's id, nor a long embedding crowds out the others."""
        unknown = terms.labels[(self.find(terms.keys) < 0) & (self._room[terms.kinds] > 0), :3]
        for kinds in self._capacities if len(unknown) else ():
            waiting = unknown[(unknown[:, 2, None] == kinds).any(axis=1)]
            if not len(waiting):
                continue
            waiting = waiting[np.sort(np.unique(waiting[:, 0], return_index=True)[1])]
            taken, wanted = Counter(self.labels[:, 1].tolist()), Counter(waiting[:, 1].tolist())
            admitted = []
            for key, field, kind in waiting[np.argsort(waiting[:, 2] == COORDINATE, kind="stable")].tolist():
                crowds = kind in (CATEGORY, TAG) and taken[field] >= c.FIELD_COLUMNS
                if not crowds and not (kind == COORDINATE and wanted[field] > c.LONGEST_DENSE_EMBEDDING):
                    taken[field] += 1
                    admitted.append((key, field, kind))
            if admitted:
                self.append(np.array(admitted[: self._room[kinds[0]]]))
