"""Which terms the model knows, and the capacity rule.

The first terms to be observed get a column of the joint regression. Later ones are *light*: each is learned
apart from the others, in a few numbers. When the table is full, the less observed half is forgotten.
"""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto.state import Arrays, Saved, padded
from hbalgo.auto.terms import Kind, Term, key_of
from hbalgo.offer import Floats

MAX_TERMS = 32_768
MAX_FIELDS = 1024
MAX_ORIGINS = 1024
# Kinds that share a number of columns.
COLUMNS = {(Kind.BARE_ID, Kind.DESCRIBED_ID): 128, (Kind.ARM_FEATURE, Kind.CONTEXT): 64, (Kind.CROSS,): 128}
# So that one field of many values, such as a user id, leaves columns for the others.
FIELD_COLUMNS = {Kind.ARM_FEATURE: 24, Kind.CONTEXT: 16, Kind.CROSS: 48}

Slots = NDArray[np.intp]
_BY_SLOT = ("keys", "columns", "fields", "counts", "sizes", "weights", "sums")


class Vocabulary(Saved):
    """Terms by slot. Slot 0 stands for every unknown term, and column 0 for every term that has none.

    Attributes:
        counts: how often each was observed.
        sizes, weights, sums: of a light term, its largest value, and (2,) evidence for body and tail.
        column_fields: the field of each column. Columns 1 to d are the vector's.
        field_kinds: the kind of each field. The first ones stand for whole kinds, in their order.
    """

    saved = (*_BY_SLOT, "used", "column_fields", "field_keys", "field_kinds", "origin_keys", "origins")

    def __init__(self, dimension: int) -> None:
        self.used = 1
        self.keys = np.zeros(1, np.int64)
        self.columns = np.zeros(1, np.intp)
        self.fields = np.zeros(1, np.intp)
        self.counts = np.zeros(1)
        self.sizes = np.zeros(1)
        self.weights = np.zeros((1, 2))
        self.sums = np.zeros((1, 2))
        self.column_fields = np.full(1 + dimension, Kind.VECTOR, np.intp)
        self.field_keys = np.arange(len(Kind), dtype=np.int64)
        self.field_kinds = np.arange(len(Kind), dtype=np.intp)
        self.origin_keys = np.zeros(0, np.int64)
        self.origins = np.zeros(0)
        self._index()

    def load(self, arrays: Arrays, prefix: str = "") -> None:
        super().load(arrays, prefix)
        self._index()

    def _index(self) -> None:
        self.slots = {key: slot for slot, key in enumerate(self.keys[1 : self.used].tolist(), 1)}
        self._fields = {key: field for field, key in enumerate(self.field_keys.tolist())}
        self._origins = dict(zip(self.origin_keys.tolist(), self.origins.tolist(), strict=True))
        self._count_columns()

    def _count_columns(self) -> None:
        by_kind = np.bincount(self.field_kinds[self.column_fields], minlength=len(Kind))
        self._has_room = {
            kind: by_kind[list(kinds)].sum() < limit for kinds, limit in COLUMNS.items() for kind in kinds
        }
        self._field_columns = dict(enumerate(np.bincount(self.column_fields).tolist()))

    @property
    def light_terms(self) -> int:
        return int(np.count_nonzero(self.columns[1 : self.used] == 0))

    def find(self, keys: Iterable[int]) -> Slots:
        return np.fromiter(map(self.slots.get, keys, repeat(0)), np.intp)

    def admit(self, key: int, field_key: int, kind: Kind) -> int:
        """The slot of a new term. `make_room` comes first."""
        slot = self.slots[key] = self.used
        self.used += 1
        if slot == len(self.keys):
            self._resize(min(2 * slot, MAX_TERMS + 1))
        self.keys[slot] = key
        self.fields[slot] = field = self._field(field_key, kind)
        if self._has_room[kind] and self._field_columns.get(field, 0) < FIELD_COLUMNS.get(kind, MAX_TERMS):
            self.columns[slot] = len(self.column_fields)
            self.column_fields = np.append(self.column_fields, field)
            self._count_columns()
        return slot

    def _field(self, key: int, kind: Kind) -> int:
        if key not in self._fields and len(self._fields) < MAX_FIELDS:
            self._fields[key] = len(self._fields)
            self.field_keys = np.append(self.field_keys, key)
            self.field_kinds = np.append(self.field_kinds, kind)
        return self._fields.get(key, kind)

    def _resize(self, length: int, kept: Slots | slice = slice(None)) -> None:
        for name in _BY_SLOT:
            array = getattr(self, name)[kept]
            setattr(self, name, padded(array, length, *array.shape[1:]))

    def make_room(self, terms: int) -> None:
        """Ensure that so many terms can be admitted. Slots may change."""
        if self.used + terms <= MAX_TERMS + 1:
            return
        worth = np.where(self.columns > 0, np.inf, self.counts)[: self.used]
        worth[0] = np.inf
        # The sort is stable, so among equals the newer terms stay.
        kept = np.sort(np.argsort(worth, kind="stable")[-MAX_TERMS // 2 :])
        self._resize(len(self.keys), kept)
        self.used = len(kept)
        self._index()

    def note_origins(self, context: list[Term]) -> None:
        """Measure a number that is far from 0, such as a year, from the first value it takes."""
        for key, _, value in context:
            if abs(value) > 2 and key not in self._origins and len(self._origins) < MAX_ORIGINS:
                self._origins[key] = origin = 0.0 if key in self.slots else value
                self.origin_keys = np.append(self.origin_keys, key)
                self.origins = np.append(self.origins, origin)

    def from_origins(self, context: list[Term]) -> list[Term]:
        """A number with an origin becomes two terms: that it is present, and its distance from the origin."""
        terms = []
        for key, field, value in context:
            origin = self._origins.get(key, 0.0)
            terms.append(Term(key, field, value - origin))
            if origin:
                terms.append(Term(key ^ _PRESENT, field ^ _PRESENT, 1.0))
        return terms

    def light_posterior(self, slots: Slots, ratios: Floats) -> tuple[Floats, Floats]:
        """(..., 2) means, and variances in units of the noise's, given each field's prior `ratios`.

        Both are 0 for a term that is unknown or has a column.
        """
        fields = np.minimum(self.fields[slots], len(ratios) - 1)
        sizes = self.sizes[slots][..., None]
        prior = np.divide(ratios[fields], sizes**2, out=np.zeros((*slots.shape, 2)), where=sizes > 0)
        variances = prior / (1 + prior * self.weights[slots])
        return variances * self.sums[slots], variances

    def decay(self, factor: float) -> None:
        self.counts *= factor
        self.weights *= factor
        self.sums *= factor


_PRESENT = key_of("present")
