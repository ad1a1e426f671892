"""What one regression believes, as a select needs it. Variances are in units of the noise's.

Shapes are those of one offer. For B offers, K becomes (B, K) and a situation's arrays gain a first axis.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, floats, totals
from hbalgo.auto.sparse import SparseEffects
from hbalgo.auto.terms import NUMBER, Terms
from hbalgo.offer import Floats


class Situation(NamedTuple):
    """What the arms of an offer have in common: standardised terms, (D,) their columns, and φ if needed."""

    terms: Terms
    x: Floats
    phi: Floats | None


class ArmRows(NamedTuple):
    """K arms of an offer, encoded.

    Attributes:
        keys, described, ids, owners: (K,) with each one's column and own regression, or -1.
        x: (K, P) the other columns in which arms differ.
        terms: those that may have a sparse effect, other than the ids and the vector; standardised.
        inherited: what the effects that were inherited from a snapshot add.
    """

    keys: Integers
    described: Mask
    ids: Integers
    owners: Integers
    x: Floats
    terms: Terms
    inherited: Floats | None


@dataclass(frozen=True)
class Posterior:
    """With D columns, of which arms differ in P besides their ids, and A regressions on F features.

    Attributes:
        varies: if not, η is `level` for every arm.
        effects: (D + 1,) θ, with a last 0 for an id that has no column.
        id_variances, with_ids: (D + 1,) and (D + 1, P) the variance of an id, and twice its covariances.
        centre, covariance: (P,) and (P, P).
        own_effects, own_covariances: (A, F) and (A, F, F).
    """

    varies: bool = False
    level: float = 0.0
    noise: float = 0.0
    inheritance: float = 0.0
    effects: Floats = floats(0)
    id_variances: Floats = floats(0)
    with_ids: Floats = floats(0, 0)
    centre: Floats = floats(0)
    covariance: Floats = floats(0, 0)
    own_effects: Floats = floats(0, 0)
    own_covariances: NDArray[np.float32] = floats(0, 0, 0)
    sparse: SparseEffects = field(default_factory=SparseEffects)

    def predict(
        self, situation: Situation, arms: ArmRows, used: Integers, vector: Integers, optimism: float | None
    ) -> Floats:
        """(2, K) the mean and the variance of η. `used` are the P columns, and `vector` has keys.

        To choose, the own regressions' variance raises the mean by `optimism`. If that is 0, half of it
        counts, since other contexts teach too. To estimate, `optimism` is None.
        """
        predicted = np.zeros((2, *arms.ids.shape))
        means, variances = predicted
        if not self.varies:
            means += self.level
            return predicted
        means += self.effects[arms.ids] + (self.level + np.vecdot(situation.x, self.effects[:-1]))[..., None]
        variances += self.id_variances[arms.ids]
        if len(used):
            x = arms.x - self.centre
            means += np.vecdot(arms.x, self.effects[used])
            variances += np.vecdot(x, x @ self.covariance + self.with_ids[arms.ids])
        if situation.phi is not None and len(self.own_effects):
            count, size = self.own_effects.shape
            phi, offers = situation.phi[..., :size], arms.ids.shape[:-1]
            single, own = phi.astype(np.float32), np.zeros((2, *offers, c.CONTEXT_ARMS + 1))
            own[0, ..., :count] = np.matvec(self.own_effects, phi)
            # In single precision, BLAS sometimes flags an invalid value although none is in the result.
            with np.errstate(invalid="ignore"):
                halves = np.matvec(self.own_covariances.reshape(-1, size), single)
                own[1, ..., :count] = np.matvec(halves.reshape(*offers, count, size), single)
            if optimism:
                own[0] += optimism * np.sqrt(np.abs(own[1]))
            own[1] *= 1 if optimism is None else 0 if optimism else 0.5
            predicted += own[:, np.arange(len(phi))[:, None], arms.owners] if offers else own[:, arms.owners]
        if arms.inherited is not None:
            means += self.inheritance * arms.inherited
        if len(self.sparse.keys) or arms.ids.min() < 0:
            self._add_sparse(situation.terms, arms, vector, means, variances)
        np.maximum(variances, 0, out=variances)
        variances *= self.noise
        return predicted

    def _add_sparse(
        self, context: Terms, arms: ArmRows, vector: Integers, means: Floats, variances: Floats
    ) -> None:
        sparse, terms, shape = self.sparse, arms.terms, arms.ids.shape
        priors = (arms.ids < 0) * sparse.id_priors.take(arms.described.view(np.int8))
        variances += priors
        if not len(sparse.keys):
            return
        table, starts = sparse.in_contexts(context, shape[:-1])
        effects, known = table.take(sparse.places(arms.keys) + starts, axis=1)
        means += effects
        if sparse.arm_keys[0] == 0:
            means += table[0, starts + 1]
        if len(vector):
            means += np.vecdot(
                arms.x[..., : len(vector)], table[0, (starts + sparse.places(vector))[..., None, :]]
            )
        if len(terms.rows):
            places = sparse.places(terms.keys) + starts.take(terms.rows // shape[-1], mode="clip")
            effects, certainties = table.take(places, axis=1)
            means += totals(terms.rows, effects * terms.values, means.size).reshape(shape)
            # More of a number is not more certain, as having a well-known category is.
            known += totals(terms.rows, certainties * (terms.kinds < NUMBER), means.size).reshape(shape)
        # A sparse term that was never seen has its whole prior, so variances count from the surest arm.
        variances += (known - priors).max(axis=-1, keepdims=True, initial=0) - known
