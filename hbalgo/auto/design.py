"""From a batch of observations to the rows that the regressions learn from."""

from dataclasses import dataclass, field

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto import sparse
from hbalgo.auto.arrays import Integers, Mask, find, integers
from hbalgo.auto.encoder import CONTEXT, FEATURES, IDS, MATCHES, OFFERS, SLOTS, Columns, Numbers
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.pending import Pending
from hbalgo.auto.sparse import Pairs
from hbalgo.auto.terms import (
    BARE_ID,
    DOT,
    LEVEL,
    LOGARITHM,
    OFFERED,
    OVERLAP,
    PRODUCT,
    RANK,
    SLOT,
    Terms,
    joined,
    made,
)
from hbalgo.auto.window import Window
from hbalgo.offer import Floats


@dataclass
class Design:
    """Gives scales, columns and regressions of their own to what is new.

    Attributes:
        owned: the columns of the ids that have a regression of their own on the context.
        contexts: how many observations have come since the first context.
        few: whether so few arms are in play that every id counts as bare.
    """

    numbers: Numbers = field(default_factory=Numbers)
    columns: Columns = field(default_factory=Columns)
    kernel: Kernel = field(default_factory=Kernel)
    owned: Integers = integers(0)
    contexts: int = 0
    few: bool = False

    def owners(self) -> Integers:
        """(D + 1,) the own regression of each column, or -1."""
        owners = np.full(len(self.columns) + 1, -1)
        owners[self.owned] = np.arange(len(self.owned))
        return owners

    def proportional(self) -> Floats:
        """(d,) the slopes of the logarithm of a size that is proportional to the vector.

        They vanish if its coordinates are centred on 0, or lie far from it.
        """
        means, scales = self.numbers.scaling(self.columns.vector_keys)
        ratios = means * scales
        slopes: Floats = ratios / (ratios @ ratios + len(ratios))
        return slopes

    def rows(self, pending: Pending, numbers: Integers, earlier: Integers) -> tuple[Window, Pairs | None]:
        """`earlier` are the keys of the arms that were played lately."""
        size, (keys, kinds), (own, context, sample) = len(numbers), pending.arms.T, pending.terms()
        unknown = own.where(find(self.numbers.keys, own.keys) < 0)
        self.numbers = self.numbers.observed(joined([context, sample, unknown]))
        own, context = self.numbers.standardised(own), self.numbers.standardised(context)
        played = np.sort(np.append(earlier, keys))
        self.few = len(np.union1d(played, self.columns.first_offer)) <= c.FEW_ARMS
        kinds = np.where(self.few, BARE_ID, kinds)
        ids = made(np.arange(size), keys, kinds, kinds)
        plays = played.searchsorted(keys, "right") - played.searchsorted(keys)
        # An id that may never come again gets no column, and is not crossed.
        self._admit(ids, (kinds == BARE_ID) | (plays >= c.RECURRING), own, context)
        terms = joined([ids, own, context])
        x, places = self.columns.rows(terms, size), self.columns.find(terms.keys)
        columns, dense = places[:size], places[len(places) - len(context.rows) :] >= 0
        if self.contexts or len(context.rows):
            self.contexts += size
            self._own(columns[(columns >= 0) & (plays > 1)], played)
        owners, (payoffs, times, _, inherited) = self.owners()[columns], pending.numbers.T
        phi = self.kernel.features(x[:, self.columns.of_context]) if self.contexts else np.zeros((size, 0))
        rows = Window(
            x,
            phi,
            keys,
            columns,
            owners,
            payoffs,
            times,
            numbers,
            np.ones(size),
            inherited,
            *np.zeros((4, size)),
        )

        beyond = places < 0
        beyond[len(places) - len(context.rows) :] = False
        parts = [sparse.alone(terms.where(beyond & (terms.kinds != OFFERED)))] if beyond.any() else []
        if len(context.rows):
            # A match is a cross already.
            features = own.where(~np.isin(own.kinds, [DOT, OVERLAP, PRODUCT, SLOT, OFFERED, LOGARITHM]))
            others = ids.where((owners < 0) & ((columns >= 0) | (plays > 1)))
            if len((crossing := joined([features, others])).rows):
                parts.append(sparse.crossed(crossing, context, numbers))
            if not dense.all():
                rest = context.where(~dense)
                parts += [
                    sparse.alone(rest, of_context=True),
                    sparse.crossed(ids.where(owners >= 0), rest, numbers),
                ]
        return rows, sparse.in_rows(parts) if parts else None

    def _own(self, columns: Integers, played: Integers) -> None:
        """Only among few arms: the items of a catalogue are played too rarely, and are crossed instead."""
        arms = np.unique(played) if len(played) >= c.WINDOW else np.union1d(played, self.columns.first_offer)
        if len(arms) <= c.CONTEXT_ARMS:
            owned = dict.fromkeys([*self.owned.tolist(), *columns.tolist()])
            self.owned = np.array(list(owned)[: c.CONTEXT_ARMS], np.int64)

    def _admit(self, ids: Terms, recurring: Mask, own: Terms, context: Terms) -> None:
        columns = self.columns.admitting(ids, recurring, IDS, c.ID_COLUMNS)
        if len(own.rows) and (columns.find(own.keys) < 0).any():
            minor = {
                MATCHES: np.isin(own.kinds, [DOT, OVERLAP, RANK]),
                SLOTS: own.kinds == SLOT,
                OFFERS: own.kinds == OFFERED,
            }
            for group, wanted in minor.items():
                columns = columns.admitting(own, wanted, group, c.MINOR_COLUMNS)
            wanted = ~np.any([*minor.values(), own.kinds == LEVEL, own.kinds == PRODUCT], axis=0)
            columns = columns.admitting(own, wanted, FEATURES, c.FEATURE_COLUMNS)
        self.columns = columns.admitting(context, context.kinds != LEVEL, CONTEXT, c.FEATURE_COLUMNS)
