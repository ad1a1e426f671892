"""Named features' effects from a format-1 snapshot. They stay fixed, and the rest learns on top."""

from dataclasses import dataclass

import numpy as np

from hbalgo.auto.arrays import Integers, find, floats, integers, totals
from hbalgo.auto.offers import context_terms
from hbalgo.auto.terms import BARE_ID, Terms, id_key, joined, key_of, made, pack, unpacked, vector_labels
from hbalgo.offer import Floats, Observation


@dataclass(frozen=True)
class Inherited:
    """That format took numbers unscaled, and the key of a cross was the XOR of its terms' keys.

    Attributes:
        keys, effects: sorted, with a last effect of 0 for unknown keys.
        origin_keys, origins: likewise. A number of the context with an origin was measured from it, and its
            presence was a term too.
    """

    keys: Integers = integers(0)
    effects: Floats = floats(1)
    origin_keys: Integers = integers(0)
    origins: Floats = floats(1)

    def __len__(self) -> int:
        return len(self.keys)

    def predict(self, ids: Integers, vectors: Floats | None, named: Terms, context: Terms) -> Floats:
        """(K,) of arms in one context. The terms are not standardised."""
        context = context.where(context.values != 0)
        origins = self.origins[find(self.origin_keys, context.keys)]
        present = context.keys[origins != 0] ^ key_of("present")
        others = np.concatenate([[0], context.keys, present])
        factors = np.concatenate([[1], context.values - origins, np.ones(len(present))])
        parts = [made(np.arange(len(ids)), ids, 0, BARE_ID), named]
        if vectors is not None:
            labels = np.tile(vector_labels(vectors.shape[1]), (len(ids), 1))
            parts.append(Terms(np.arange(len(ids)).repeat(vectors.shape[1]), labels, vectors.ravel()))
        terms = joined(parts)
        keys, places = np.unique(terms.keys, return_inverse=True)
        effects = np.zeros(len(keys))
        for other, factor in zip(others.tolist(), factors.tolist(), strict=True):
            effects += factor * self.effects[find(self.keys, keys ^ other)]
        common = self.effects[find(self.keys, others)] @ factors
        explained: Floats = common + totals(terms.rows, effects[places] * terms.values, len(ids))
        return explained

    def of(self, observation: Observation) -> float:
        arms, index = observation.offer.arms, observation.index
        vectors = arms.vectors[index, None] if arms.vectors is not None else None
        named = unpacked([pack("arm", arms.named[index] if arms.named else {})])
        return float(
            self.predict(
                np.array([id_key(observation.arm)]), vectors, named, context_terms(observation.offer)
            )[0]
        )
