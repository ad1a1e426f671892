"""What the model believes of an offer's arms, at a cost linear in their terms."""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, padded
from hbalgo.auto.exploration import Beliefs
from hbalgo.auto.matches import has_lists, matches
from hbalgo.auto.model import Model
from hbalgo.auto.terms import (
    BARE_ID,
    NO_TERMS,
    SLOT,
    ArmTerms,
    Terms,
    joined,
    made,
    named_terms,
    vector_terms,
)
from hbalgo.offer import ArmSet, Floats, NamedFeatures, Offer, Remainder


class _Answer(NamedTuple):
    arms: "weakref.ref[ArmSet]"
    context: NamedFeatures
    beliefs: Beliefs
    shares: Floats


class Predictor:
    """A model that is ready, as of one refit. It remembers the last offer, which each later slot asks about.

    An arm is measured from the centre of what was observed, so that a large offset in a feature cancels. In
    the arrays by column, the last place is for an id that has none.
    """

    def __init__(self, model: Model, rule: Callable[[Beliefs], Floats]) -> None:
        self._model, self._rule, self.fitted, self.unrest = model, rule, model.fitted, model.unrest()
        self._last: _Answer | None = None
        self._lookup = model.light.lookup(model.shared.variance) if len(model.light) else None
        shared, kinds = model.shared, model.shared.columns.kinds
        size, are_ids = len(kinds) + 1, shared.columns.are_ids
        covariance, centre = (
            padded(shared.covariance, size, size),
            padded(shared.regression.centre * are_ids, size),
        )
        pulls = covariance @ centre
        self._id_effects = padded(shared.regression.effects, size)
        self._id_variances = (
            covariance.diagonal() - 2 * pulls + centre @ pulls + shared.doubt / max(shared.count, 1)
        )
        self._used = used = (~are_ids & (kinds != SLOT)).nonzero()[0]
        self._centre, self._effects = shared.regression.centre[used], self._id_effects[used]
        self._with_ids = 2 * (covariance[:, used] - pulls[used])
        self._covariance = covariance[used][:, used]
        self._has_named = len(used) > model.dimension
        self._id_priors = model.light.id_ratios(shared.expected_ratios()) * shared.doubt
        self._owners = model.contexts.owners(np.arange(size))

    def shares(self, offer: Offer) -> Floats:
        """(K,) before the floor. Do not change them."""
        arms, last = offer.arms, self._last
        whole = arms.whole if isinstance(arms, Remainder) else arms
        if last is None or last.arms() is not whole or not _same(last.context, offer.context):
            beliefs = self._believe(whole, offer.context)
            last = self._last = _Answer(weakref.ref(whole), offer.context, beliefs, self._rule(beliefs))
        if isinstance(arms, Remainder):
            return self._rule(Beliefs(*(each[arms.places] for each in last.beliefs)))
        return last.shares

    def _believe(self, offered: ArmSet, features: NamedFeatures) -> Beliefs:
        model, arms, lookup = self._model, offered.derived(ArmTerms), self._lookup
        ids, noise = model.shared.columns.find(arms.id_keys), model.shared.noise
        means, variances = self._id_effects[ids], self._id_variances[ids]
        raw = context = NO_TERMS
        levels = lookup is not None and lookup.has_levels
        if features:
            raw = named_terms("context", [features])
            context = model.numbers.standardised(raw, levels=levels)
        if lookup is not None:
            lookup = lookup.in_context(context) if len(lookup.keys) else None
        certainties = np.zeros(len(ids))
        if offered.named is not None or lookup is not None or self._has_named or len(model.inherited):
            for span, own in arms.slices():
                vectors = None if arms.vectors is None else arms.vectors[span]
                if len(model.inherited):
                    means[span] += model.inherited.explain(arms.id_keys[span], vectors, own, raw)
                if features and (len(own.rows) or has_lists(features)):
                    own = joined([own, matches(own, arms.id_keys[span], raw)])
                terms = model.numbers.standardised(own, levels=levels)
                self._add_columns(Beliefs(means[span], variances[span]), ids[span], vectors, terms)
                if lookup is not None and len(lookup.keys):
                    size = span.stop - span.start
                    parts = [made(np.arange(size), arms.id_keys[span], 0, BARE_ID), terms]
                    if features and vectors is not None:
                        parts.append(model.numbers.standardised(vector_terms(vectors), levels=False))
                    effects, certainties[span] = lookup.of_arms(joined(parts), size)
                    means[span] += effects
        elif arms.vectors is not None:
            self._add_columns(Beliefs(means, variances), ids, arms.vectors, None)
        if lookup is not None or ids.min() < 0:
            # An unknown light term has its whole prior, so doubt is measured from the surest arm.
            unknown = (ids < 0) * self._id_priors[arms.id_kinds - BARE_ID]
            doubts = unknown - certainties * model.shared.doubt
            variances += doubts - min(doubts.min(), 0)
        if len(model.contexts.spreads):
            effects, doubts = model.contexts.predict(model.contexts.columns.rows(context, 1))
            owners = self._owners[ids]
            means += effects[owners]
            variances += doubts[owners] * (model.shared.doubt * c.CONTEXT_DOUBT)
        for arm, effect in zip(noise.incident_arms.tolist(), noise.incident_effects.tolist(), strict=True):
            means[arms.id_keys == arm] += effect
        return Beliefs(means, np.maximum(variances, 0))

    def _add_columns(
        self, beliefs: Beliefs, ids: Integers, vectors: Floats | None, terms: Terms | None
    ) -> None:
        """Add what the vectors and the named features with columns say."""
        dimension, (means, variances) = self._model.dimension, beliefs
        if terms is not None and self._has_named:
            values = self._model.shared.columns.rows(terms, len(ids))[:, self._used] - self._centre
            values[:, :dimension] = 0 if vectors is None else vectors - self._centre[:dimension]
        elif vectors is not None:
            values = vectors - self._centre
        else:
            return
        means += np.vecdot(values, self._effects)
        variances += np.vecdot(values, values @ self._covariance + self._with_ids[ids])


def _same(first: NamedFeatures, second: NamedFeatures) -> bool:
    """True equals 1, but is a category."""
    return first == second and list(map(type, first.values())) == list(map(type, second.values()))
