"""Named features' effects from a format-1 snapshot. They stay fixed, and the rest learns on top."""

import numpy as np

from hbalgo.auto.arrays import Integers, find, totals
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import BARE_ID, Terms, joined, key_of, made, vector_terms
from hbalgo.offer import Floats


class Inherited(Saved):
    """That format took numbers unscaled, and the key of a cross was the XOR of its terms' keys.

    Attributes:
        keys, effects: sorted, with a last effect of 0 for unknown keys.
        origin_keys, origins: likewise. A number of the context with an origin was measured from it, and its
            presence was a term too.
    """

    stored = names(keys="keys", effects="effects", origin_keys="origin_keys", origins="origins")

    def __init__(self) -> None:
        self.keys, self.origin_keys = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.effects, self.origins = np.zeros(1), np.zeros(1)

    def __len__(self) -> int:
        return len(self.keys)

    def explain(self, ids: Integers, vectors: Floats | None, named: Terms, context: Terms) -> Floats:
        """(K,) of arms in one context. The terms are not standardised."""
        context = context.where(context.values != 0)
        origins = self.origins[find(self.origin_keys, context.keys)]
        present = context.keys[origins != 0] ^ key_of("present")
        others = np.concatenate([[0], context.keys, present])
        factors = np.concatenate([[1], context.values - origins, np.ones(len(present))])
        parts = [made(np.arange(len(ids)), ids, 0, BARE_ID), named]
        terms = joined(parts if vectors is None else [*parts, vector_terms(vectors)])
        keys, places = np.unique(terms.keys, return_inverse=True)
        effects = np.zeros(len(keys))
        for other, factor in zip(others.tolist(), factors.tolist(), strict=True):
            effects += factor * self.effects[find(self.keys, keys ^ other)]
        common = self.effects[find(self.keys, others)] @ factors
        explained: Floats = common + totals(terms.rows, effects[places] * terms.values, len(ids))
        return explained
