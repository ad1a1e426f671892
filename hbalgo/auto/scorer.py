"""All that choosing needs. A scorer never changes, so any thread or process may use it without a lock."""

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, sigmoid, within
from hbalgo.auto.encoder import Columns, Numbers
from hbalgo.auto.explore import Beliefs, Exploration
from hbalgo.auto.inherited import Inherited
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.offers import EncodedArms, context_terms, matches, rank_terms, score_ranks
from hbalgo.auto.posterior import ArmRows, Posterior, Situation
from hbalgo.auto.stored import from_arrays, to_arrays
from hbalgo.auto.terms import LEVEL, PRODUCT, Terms, joined
from hbalgo.offer import ArmSet, Floats, Offer
from hbalgo.policy import Snapshot

_FORMAT = 1


class Prediction(NamedTuple):
    """Of K arms: (2, K) the mean and variance of η for chance and size, the tail's τ, and their columns."""

    chance: Floats
    size: Floats
    tails: Floats
    ids: Integers


class _Scored(NamedTuple):
    context: object
    scores: object
    beliefs: Beliefs
    first: Floats


@dataclass(frozen=True)
class Scorer:
    """The model as of one refit.

    Attributes:
        owners: (D + 1,) the own regression of each id's column, or -1.
        sign: multiplies a payoff so that more is better.
        link: as in `Size`.
        tail, tails: τ for every arm, and (D + 1,) what a column that is above 0 adds to it.
        optimism: κ, by how many standard deviations an arm's own regression of the chance is raised.
        trust: the weight of the caller's scores.
    """

    numbers: Numbers
    columns: Columns
    kernel: Kernel
    inherited: Inherited
    owners: Integers
    chance: Posterior
    size: Posterior
    sign: float
    link: int
    tail: float
    tails: Floats
    optimism: float
    trust: float
    exploration: Exploration

    def snapshot(self) -> Snapshot:
        return Snapshot(_FORMAT, to_arrays(self))

    @classmethod
    def restore(cls, snapshot: Snapshot) -> Self:
        return from_arrays(cls, snapshot.arrays_in_format(_FORMAT))

    @property
    def multiplies(self) -> bool:
        """Whether payoffs are often 0 and otherwise of one sign, so that effects multiply."""
        return self.chance.varies and bool(self.link or not self.size.varies)

    def probabilities(self, offer: Offer, left: Mask | None = None) -> Floats:
        """(K,) for the first slot, or for a later one with these arms left. One scoring serves every slot."""
        context, scores = offer.context or None, offer.scores or None
        known = self._scored.get(offer.arms)
        if known is None or known.context is not context or known.scores is not scores:
            beliefs = self.beliefs(offer)
            first = self.exploration.probabilities(beliefs)
            known = self._scored[offer.arms] = _Scored(context, scores, beliefs, first)
        if left is None:
            return known.first.copy()
        probabilities, places = np.zeros(len(left)), left.nonzero()[0]
        probabilities[places] = self.exploration.probabilities(known.beliefs.of(places))
        return probabilities

    @cached_property
    def _scored(self) -> MutableMapping[ArmSet, _Scored]:
        """The last offer of each set of arms, while the caller keeps that."""
        return WeakKeyDictionary()

    def beliefs(self, offer: Offer) -> Beliefs:
        ranks = score_ranks(offer) if offer.scores else None
        predicted = self.predict(offer, ranks, choosing=True)
        (means, variances), trust = self.moments(predicted), self.trust
        slopes: Floats | float
        if self.multiplies and ranks is not None:
            sizes = np.abs(means) + 1e-100
            utilities, variances = (
                self.sign * np.sign(means) * np.log(sizes / sizes.max()),
                variances / sizes**2,
            )
            slopes = 1 / sizes
        else:
            unit = self.size.noise or self.size.level**2 or 1
            utilities, variances = means * (self.sign / unit**0.5), variances / unit
            slopes = unit**-0.5
        if ranks is not None:
            utilities, variances = (
                (1 - trust) * utilities + trust * ranks / 2,
                (1 - trust) ** 2 * variances,
            )
            slopes = (1 - trust) * slopes
        bare = ranks is None and not offer.arms.derived(EncodedArms).all_described
        return Beliefs(utilities, variances, predicted.ids, bare, slopes)

    def moments(self, predicted: Prediction) -> tuple[Floats, Floats]:
        """(K,) chance times size in the payoff's unit, and the variance of that estimate."""
        (logits, chance_variances), (sizes, variances) = predicted.chance, predicted.size
        if self.link:
            sizes = self.link * np.exp(within(sizes, 100)) * (1 + predicted.tails)
            variances = sizes**2 * variances
        else:
            sizes = sizes + predicted.tails
        if not self.chance.varies:
            return sizes, variances
        p, reach = sigmoid(logits), np.sqrt(chance_variances)
        doubts = sigmoid(logits + reach) - p
        return p * sizes, p**2 * variances + (doubts * sizes) ** 2

    def predict(self, offer: Offer, ranks: Floats | None, *, choosing: bool = False) -> Prediction:
        used, parts = self.columns.of_arms, []
        for situation, arms in self.encode(offer, ranks):
            chance = self.chance.predict(
                situation, arms, used, self.columns.vector_keys, self.optimism if choosing else None
            )
            size = self.size.predict(situation, arms, used, self.columns.vector_keys, 0 if choosing else None)
            parts.append(Prediction(chance, size, self._tails(arms), arms.ids))
        if len(parts) == 1:
            return parts[0]
        return Prediction(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def _tails(self, arms: ArmRows) -> Floats:
        """An arm's id and its features may tell of the same events, so only the strongest counts."""
        tails = self.tails[arms.ids]
        if len(telling := self._telling_tails):
            each = np.column_stack(
                [tails, (arms.x[:, telling] > 0) * self.tails[self.columns.of_arms[telling]]]
            )
            tails = each[np.arange(len(each)), np.abs(each).argmax(axis=1)]
        return tails + self.tail

    @cached_property
    def _telling_tails(self) -> Integers:
        return np.flatnonzero(self.tails[self.columns.of_arms])

    @cached_property
    def _vector_scaling(self) -> Floats:
        return self.numbers.scaling(self.columns.vector_keys)

    @cached_property
    def _needed(self) -> list[bool]:
        """By kind, whether a select must make such sparse terms."""
        needed: list[bool] = (self.chance.sparse.kinds + self.size.sparse.kinds > 0).tolist()
        return needed

    @cached_property
    def _places(self) -> Integers:
        """Each column's place among those in which arms differ; for the others, one beyond those."""
        places = np.full(len(self.columns) + 1, len(self.columns.of_arms))
        places[self.columns.of_arms] = np.arange(len(self.columns.of_arms))
        return places

    def encode(self, offer: Offer, ranks: Floats | None) -> Iterator[tuple[Situation, ArmRows]]:
        """Runs of arms, at a cost linear in their terms."""
        encoded, columns, raw = offer.arms.derived(EncodedArms), self.columns, context_terms(offer)
        situation, dimension = self._situation(raw, encoded), len(self.columns.vector_keys)
        for span, named in encoded.slices():
            keys, terms = encoded.keys[span], [named]
            if offer.context and (len(named.rows) or tuple in map(type, offer.context.values())):
                terms += matches(named, keys, raw, products=self._needed[PRODUCT])
            if ranks is not None:
                terms.append(rank_terms(ranks[span]))
            x, own = np.zeros((len(keys), len(columns.of_arms) + 1)), joined(terms)
            if len(own.rows):
                own = self.numbers.standardised(own, levels=self._needed[LEVEL])
                x[own.rows, self._places[columns.find(own.keys)]] = own.values
            vectors = None if encoded.vectors is None or not dimension else encoded.vectors[span]
            if vectors is not None:
                means, scales = self._vector_scaling
                x[:, :dimension] = (
                    within((vectors - means) * scales, c.REACH) * encoded.has_vector[span, None]
                )
            inherited = self.inherited.predict(keys, vectors, named, raw) if len(self.inherited) else None
            ids = columns.find(keys)
            yield (
                situation,
                ArmRows(keys, encoded.described[span], ids, self.owners[ids], x[:, :-1], own, inherited),
            )

    def _situation(self, context: Terms, arms: EncodedArms) -> Situation:
        x, phi = np.zeros(len(self.columns) + 1), None
        if len(context.rows):
            context = self.numbers.standardised(context, levels=self._needed[LEVEL])
            x[self.columns.find(context.keys)] = context.values
        if len(self.chance.own_effects) or len(self.size.own_effects):
            phi = self.kernel.features(x[None, self.columns.of_context])[0]
        if self.columns.has_offers and (offered := self.columns.offered(arms.key_set)):
            x[self.columns.find(offered.keys)] = 1
        return Situation(context, x[:-1], phi)
