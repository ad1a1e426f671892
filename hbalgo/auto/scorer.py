"""All that choosing needs. A scorer never changes, so any thread or process may use it without a lock."""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, Mask, find, sigmoid, within
from hbalgo.auto.encoder import Columns, Numbers
from hbalgo.auto.explore import Beliefs, Exploration
from hbalgo.auto.inherited import Inherited
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.offers import (
    EncodedArms,
    alike,
    context_terms,
    encoded_together,
    matches,
    rank_terms,
    score_ranks,
)
from hbalgo.auto.posterior import ArmRows, Posterior, Situation
from hbalgo.auto.stored import from_arrays, to_arrays
from hbalgo.auto.terms import LEVEL, PRODUCT, Terms, joined
from hbalgo.offer import ArmSet, Floats, Offer
from hbalgo.policy import Snapshot

_FORMAT = 1


class Prediction(NamedTuple):
    """Of K arms: (2, K) the mean and variance of η for chance and size, the tail's τ, and as in `ArmRows`."""

    chance: Floats
    size: Floats
    tails: Floats
    ids: Integers
    described: Mask


class Scored(NamedTuple):
    """An offer's first slot. With a `row`, the beliefs are those of several offers."""

    first: Floats
    beliefs: Beliefs
    row: int | None = None

    @property
    def own_beliefs(self) -> Beliefs:
        return self.beliefs if self.row is None else self.beliefs.of_offer(self.row)


class _Vocabulary(NamedTuple):
    """What a select asks of an arm's term, by one search. The last place is for a term that is not in `keys`.

    Attributes:
        places: among the columns in which arms differ, or else one beyond those.
    """

    keys: Integers
    scaling: Floats
    places: Integers
    are_sparse: Mask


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
        few: as in `Design`.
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
    few: bool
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

    def probabilities(self, offer: Offer, left: Mask | None = None, scored: Scored | None = None) -> Floats:
        """(K,) for the first slot, or for a later one with these arms left. One scoring serves every slot."""
        scored = scored or self.scored(offer)
        if left is None:
            return scored.first.copy()
        probabilities, places = np.zeros(len(left)), left.nonzero()[0]
        probabilities[places] = self.exploration.probabilities(scored.own_beliefs.of(places))
        return probabilities

    def scored(self, offer: Offer) -> Scored:
        context, scores = offer.context or None, offer.scores or None
        last = self._last.get(offer.arms)
        if last is None or last[0] is not context or last[1] is not scores:
            beliefs = self.beliefs(offer)
            scored = Scored(self.exploration.probabilities(beliefs), beliefs)
            last = self._last[offer.arms] = context, scores, scored
        return last[2]

    @cached_property
    def _last(self) -> MutableMapping[ArmSet, tuple[object, object, Scored]]:
        """The last context and scores of each set of arms, while the caller keeps that."""
        return WeakKeyDictionary()

    def together(self, offers: Iterable[Offer]) -> dict[Offer, Scored]:
        """Score in one pass those offers that are alike. Each gets the very numbers that it would alone."""
        scored: dict[Offer, Scored] = {}
        wanted = (each for each in offers if each.context or each.scores or each.arms not in self._last)
        for group in () if len(self.inherited) else alike(wanted):
            if len({each if each.context or each.scores else each.arms for each in group}) > 1:
                beliefs = self.beliefs(*group)
                firsts = self.exploration.probabilities(beliefs)
                scored |= {offer: Scored(firsts[row], beliefs, row) for row, offer in enumerate(group)}
        return scored

    def beliefs(self, offer: Offer, *more: Offer) -> Beliefs:
        """`more` offers must be of the first one's `likeness`."""
        offers, ranks = (offer, *more), None
        if offer.scores:
            each_ranks = [each.derived(score_ranks) for each in offers]
            ranks = np.array(each_ranks) if more else each_ranks[0]
        predicted = self._predict(offers, ranks, choosing=True)
        (means, variances), trust = self.moments(predicted), self.trust
        bare: Any = ~predicted.described.all(-1, keepdims=bool(more))
        if ranks is not None:
            bare &= self._are_few(offer) and trust < 0.5
        slopes: Floats | float
        if self.multiplies and ranks is not None:
            sizes = np.abs(means) + 1e-100
            utilities, variances = (
                self.sign * np.sign(means) * np.log(sizes / sizes.max(-1, keepdims=True)),
                variances / sizes**2,
            )
            slopes = 1 / sizes
        else:
            if self.link == self.sign and self.size.varies:
                # A product's error grows with it, so a bare id's is taken half way up to the leader's mean.
                rises = (self.sign * means).max(-1, keepdims=True) / (np.abs(means) + 1e-100)
                variances = variances * np.maximum(rises * bare, 1)
            unit = self.size.noise or self.size.level**2 or 1
            utilities, variances = means * (self.sign / unit**0.5), variances / unit
            slopes = unit**-0.5
        if ranks is not None:
            utilities, variances = (
                (1 - trust) * utilities + trust * ranks / 2,
                (1 - trust) ** 2 * variances,
            )
            slopes = (1 - trust) * slopes
        return Beliefs(utilities, variances, predicted.ids, bare, slopes)

    def _are_few(self, offer: Offer) -> bool:
        return self.few and len(offer.arms) <= c.FEW_ARMS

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
        p_errors = sigmoid(logits + reach) - p
        return p * sizes, p**2 * variances + (p_errors * sizes) ** 2

    def predict(self, offer: Offer, ranks: Floats | None) -> Prediction:
        return self._predict([offer], ranks, choosing=False)

    def estimates(self, offers: Iterable[Offer]) -> Iterator[tuple[Offer, Floats, Floats]]:
        """Each offer with its `moments`, which ignore its scores. Those that are alike share one pass."""
        for group in ([each] for each in offers) if len(self.inherited) else alike(offers):
            moments = self.moments(self._predict(group, None, choosing=False))
            yield from zip(group, *(each.reshape(len(group), -1) for each in moments), strict=True)

    def _predict(self, offers: Sequence[Offer], ranks: Floats | None, *, choosing: bool) -> Prediction:
        used, parts = self.columns.of_arms, []
        for situation, arms in self._encode(offers, ranks):
            chance = self.chance.predict(
                situation, arms, used, self.columns.vector_keys, self.optimism if choosing else None
            )
            size = self.size.predict(situation, arms, used, self.columns.vector_keys, 0 if choosing else None)
            parts.append(Prediction(chance, size, self._tails(arms), arms.ids, arms.described))
        if len(parts) == 1:
            return parts[0]
        return Prediction(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def _tails(self, arms: ArmRows) -> Floats:
        """An arm's id and its features may tell of the same events, so only the strongest counts."""
        tails = self.tails[arms.ids]
        if len(telling := self._telling_tails):
            others = (arms.x[..., telling] > 0) * self.tails[self.columns.of_arms[telling]]
            each = np.concatenate([tails[..., None], others], axis=-1)
            tails = np.take_along_axis(each, np.abs(each).argmax(-1, keepdims=True), -1)[..., 0]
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
    def _vocabulary(self) -> _Vocabulary:
        columns, used = self.columns, self.columns.of_arms
        keys = np.union1d(self.numbers.keys, columns.labels[used, 0])
        places = np.full(len(columns) + 1, len(used))
        places[used] = np.arange(len(used))
        are_sparse = self.chance.sparse.places(keys) + self.size.sparse.places(keys) > 0
        return _Vocabulary(
            keys,
            np.append(self.numbers.scaling(keys), [[0], [0]], axis=1),
            np.append(places[columns.find(keys)], len(used)),
            np.append(are_sparse, True),
        )

    def _encode(self, offers: Sequence[Offer], ranks: Floats | None) -> Iterator[tuple[Situation, ArmRows]]:
        """Runs of arms, at a cost linear in their terms. Several offers make one run."""
        (offer, *more), columns = offers, self.columns
        raw, encoded = (
            encoded_together(*offers) if more else (context_terms(offer), offer.arms.derived(EncodedArms))
        )
        situation, dimension = self._situation(raw, offers), len(columns.vector_keys)
        for span, named in encoded.slices():
            keys, terms = encoded.keys[span], [named]
            described = encoded.described[span] & (not self._are_few(offer))
            if len(raw.rows) and (len(named.rows) or tuple in map(type, offer.context.values())):
                stride = len(offer.arms) if more else 0
                terms += matches(named, keys, raw, stride, products=self._needed[PRODUCT])
            if ranks is not None:
                terms.append(rank_terms(ranks.ravel()[span]))
            x: Floats = np.zeros((len(keys), len(columns.of_arms) + 1))
            sparse = self._place(joined(terms), x)
            vectors = None if encoded.vectors is None or not dimension else encoded.vectors[span]
            if vectors is not None:
                means, scales = self._vector_scaling
                x[:, :dimension] = (
                    within((vectors - means) * scales, c.REACH) * encoded.has_vector[span, None]
                )
            inherited = self.inherited.predict(keys, vectors, named, raw) if len(self.inherited) else None
            if more:
                keys, described = keys.reshape(len(offers), -1), described.reshape(len(offers), -1)
                x = x.reshape(*keys.shape, -1)
            ids = columns.find(keys)
            yield situation, ArmRows(keys, described, ids, self.owners[ids], x[..., :-1], sparse, inherited)

    def _place(self, terms: Terms, x: Floats) -> Terms:
        """Write arms' terms into their columns. Returns those that may have a sparse effect."""
        if not len(terms.rows):
            return terms
        known, count = self._vocabulary, len(terms.rows)
        found = find(known.keys, terms.keys)
        terms = self.numbers.standardised(
            terms, known.scaling.take(found, axis=1), levels=self._needed[LEVEL]
        )
        x.ravel()[terms.rows[:count] * x.shape[1] + known.places.take(found)] = terms.values[:count]
        are_sparse = np.ones(len(terms.rows), np.bool_)
        are_sparse[:count] = known.are_sparse.take(found)
        return terms.where(are_sparse)

    def _situation(self, contexts: Terms, offers: Sequence[Offer]) -> Situation:
        x, phi = np.zeros((len(offers), len(self.columns) + 1)), None
        if len(contexts.rows):
            contexts = self.numbers.standardised(contexts, levels=self._needed[LEVEL])
            x[contexts.rows, self.columns.find(contexts.keys)] = contexts.values
        if len(self.chance.own_effects) or len(self.size.own_effects):
            # A matrix of one row for each, since rounding in a larger one would depend on the others.
            phi = self.kernel.features(x.take(self.columns.of_context, axis=1)[:, None])[:, 0]
        for row, offer in enumerate(offers if self.columns.has_offers else ()):
            if offered := self.columns.offered(offer.arms.derived(EncodedArms).key_set):
                x[row, self.columns.find(offered.keys)] = 1
        rows = slice(None) if len(offers) > 1 else 0
        return Situation(contexts, x[rows, :-1], None if phi is None else phi[rows])
