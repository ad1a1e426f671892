"""What the model believes of an offer's arms, at a cost linear in their terms."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, padded, totals
from hbalgo.auto.exploration import Beliefs, earning, proving
from hbalgo.auto.matches import has_lists, with_matches
from hbalgo.auto.model import Model
from hbalgo.auto.terms import (
    BARE_ID,
    MATCH,
    NO_TERMS,
    SLOT,
    ArmTerms,
    Terms,
    named_terms,
    vector_keys,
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

    def __init__(self, model: Model, prove: bool) -> None:
        self._model, self.fitted, self.unrest = model, model.fitted, model.unrest()
        noise = model.shared.variance if model.contexts.seen and len(model.contexts.arms) else 0
        self._rule: Callable[[Beliefs], Floats] = (
            proving if prove else partial(earning, noise=noise, count=max(model.shared.count, 1))
        )
        self._last: _Answer | None = None
        self._lookup = model.light.lookup(model.shared.variance) if len(model.light) else None
        self._levels = bool(self._lookup and self._lookup.has_levels)
        if self._lookup:
            self._vector_places = self._lookup.places(vector_keys(model.dimension))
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
        self._id_priors = model.light.id_ratios(shared.expected_ratios())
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
        means, variances, owners = self._id_effects[ids], self._id_variances[ids], self._owners[ids]
        raw = context = named_terms("context", [features]) if features else NO_TERMS
        have_own = bool(model.contexts.seen and owners.any())
        if have_own or (lookup and lookup.has_crosses):
            context = model.numbers.standardised(raw, levels=self._levels)
        if have_own:
            effects, spreads = model.contexts.predict(model.contexts.columns.rows(context, 1))
            means += effects[owners]
            variances += spreads[owners] * (model.shared.doubt * c.CONTEXT_DOUBT)

        # Light terms add effects, and leave doubts in units of the noise.
        light, doubts = None, np.zeros(len(ids))
        if lightly := lookup is not None or ids.min() < 0:
            doubts += (ids < 0) * self._id_priors[arms.id_kinds - BARE_ID]
        if lookup:
            light, places = lookup.in_context(context), lookup.places(arms.id_keys)
            means += light.effects[places]
            doubts -= light.certainties[places]
            if features and arms.vectors is not None and lookup.has_crosses:
                scores = model.numbers.scores(vector_keys(model.dimension), arms.vectors)
                means += scores @ light.effects[self._vector_places]
        if offered.named is not None or len(model.inherited) or (self._has_named and has_lists(features)):
            for span, own in arms.slices():
                vectors, size = None if arms.vectors is None else arms.vectors[span], span.stop - span.start
                if len(model.inherited):
                    means[span] += model.inherited.explain(arms.id_keys[span], vectors, own, raw)
                terms = model.numbers.standardised(
                    with_matches(own, arms.id_keys[span], raw), levels=self._levels
                )
                self._add_columns(Beliefs(means[span], variances[span]), ids[span], vectors, terms)
                if lookup and light:
                    places = lookup.places(terms.keys)
                    means[span] += totals(terms.rows, light.effects[places] * terms.values, size)
                    # More of a number is not more certain, as having a well-known category is.
                    doubts[span] -= totals(
                        terms.rows, light.certainties[places] * (terms.kinds < MATCH), size
                    )
        elif arms.vectors is not None:
            self._add_columns(Beliefs(means, variances), ids, arms.vectors, NO_TERMS)
        if lightly:
            # A light term that was never seen has its whole prior, so doubt is measured from the surest arm.
            variances += (doubts - min(doubts.min(), 0)) * model.shared.doubt
        for arm, effect in zip(noise.incident_arms.tolist(), noise.incident_effects.tolist(), strict=True):
            means[arms.id_keys == arm] += effect
        return Beliefs(means, np.maximum(variances, 0))

    def _add_columns(self, beliefs: Beliefs, ids: Integers, vectors: Floats | None, terms: Terms) -> None:
        """Add what the vectors and the named features with columns say."""
        dimension, (means, variances) = self._model.dimension, beliefs
        if self._has_named:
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
