"""What `auto` knows, and how one observation enters it."""

import numpy as np

from hbalgo.auto.fit import Fit
from hbalgo.auto.history import History
from hbalgo.auto.state import Saved
from hbalgo.auto.terms import ArmTerms, Kind, Term, coordinate_keys, named_terms
from hbalgo.auto.vocabulary import Slots, Vocabulary
from hbalgo.offer import Floats, NamedFeatures, Offer

# Of one observation. They bound the time of an update, however many features it has.
MAX_CROSSED_CONTEXT = 64
MAX_OBSERVED_TERMS = 2048


class Model(Saved):
    """Payoffs are signed so that more is better.

    Attributes:
        observations: how many were learned.
        fitted: how many of those the last refit saw.
        changes: rises whenever a prediction may have changed.
    """

    saved = ("observations", "fitted", "changes", "vocabulary", "history", "fit")

    def __init__(self, dimension: int, half_life: float | None) -> None:
        self.dimension = dimension
        self.half_life = half_life
        self.observations = self.fitted = self.changes = 0
        self.vocabulary = Vocabulary(dimension)
        self.history = History(1 + dimension)
        self.fit = Fit()

    def context_terms(self, context: NamedFeatures) -> list[Term]:
        return self.vocabulary.from_origins(named_terms("context", context))

    def learn(self, offer: Offer, index: int, payoff: float, place: int = 0) -> None:
        """`place` is the choice's slot in its decision."""
        arms, vocabulary = offer.arms.derived(ArmTerms), self.vocabulary
        self.observations += 1
        slot = vocabulary.slots.get(arms.id_keys[index], 0)
        if vocabulary.columns[slot] and not (offer.context or place) and offer.arms.named is None:
            vocabulary.counts[slot] += 1
            self._append(arms, index, payoff)[vocabulary.columns[slot]] = 1
        else:
            slots, values = self._admit(arms, index, offer.context, place)
            vocabulary.counts[slots] += 1
            row, columns = self._append(arms, index, payoff), vocabulary.columns[slots]
            row[columns] = values
            row[0] = 1
            light = (columns == 0) & (np.abs(values) > 1e-30)
            if light.any():
                self._learn_light(slots[light], values[light], row, payoff)
        if self.observations - self.fitted >= self.refit_interval():
            self.refit()

    def _append(self, arms: ArmTerms, index: int, payoff: float) -> Floats:
        columns = len(self.vocabulary.column_fields)
        row = self.history.append(self.observations, arms.id_keys[index], payoff, columns)
        if arms.vectors is not None:
            row[1 : 1 + self.dimension] = arms.vectors[index]
        elif self.dimension and len(self.history.anchor):
            row[1 : 1 + self.dimension] = self.history.anchor[1 : 1 + self.dimension]
        return row

    def _admit(self, arms: ArmTerms, index: int, features: NamedFeatures, place: int) -> tuple[Slots, Floats]:
        """The slots and values of an observation's terms."""
        vocabulary, id_kind = self.vocabulary, arms.id_kind(index)
        context = named_terms("context", features)
        vocabulary.note_origins(context)
        context = vocabulary.from_origins(context)
        own = [Term(arms.id_keys[index], id_kind, 1.0), *arms.named_of(index)]
        terms = [(*own[0], id_kind), *((*term, Kind.ARM_FEATURE) for term in own[1:])]
        # What a later place costs or adds is not the arm's doing. Arms are compared as if shown first.
        position = named_terms("choice", {"slot": str(place)}) if place else []
        terms += [(*term, Kind.CONTEXT) for term in position + context]
        if context and arms.vectors is not None:
            coordinates = zip(coordinate_keys(self.dimension), arms.vectors[index].tolist(), strict=True)
            own += [Term(key, Kind.VECTOR, value) for key, value in coordinates]
        context = context[:MAX_CROSSED_CONTEXT]
        terms += [
            (key ^ other_key, field ^ (other_field >> 1), value * other_value, Kind.CROSS)
            for key, field, value in own[: MAX_OBSERVED_TERMS // max(len(context), 1)]
            for other_key, other_field, other_value in context
        ]
        del terms[MAX_OBSERVED_TERMS:]
        vocabulary.make_room(len(terms))
        known = vocabulary.slots
        slots = [known.get(key) or vocabulary.admit(key, field, kind) for key, field, _, kind in terms]
        return np.array(slots), np.array([term[2] for term in terms])

    def _learn_light(self, slots: Slots, values: Floats, row: Floats, payoff: float) -> None:
        """Share the residual among light terms, each of which takes the others' uncertainty for noise."""
        vocabulary, fit = self.vocabulary, self.fit
        self.changes += 1
        vocabulary.sizes[slots] = np.maximum(vocabulary.sizes[slots], np.abs(values))
        if not fit.ready:
            vocabulary.weights[slots] += values[:, None] ** 2 / len(slots)
            return
        means, variances = vocabulary.light_posterior(slots, fit.ratios)
        values = values[:, None]
        means, variances = means * values, variances * values**2
        offsets = self.history.offsets[self.history.length - 1] = means.sum(axis=0)
        columns = len(fit.coefficients)
        body, tail = ((row[:columns] - self.history.anchor) @ fit.coefficients + offsets).tolist()
        fenced = min(max(payoff, fit.usual - fit.fence), fit.usual + fit.fence)
        residual = min(max(fenced - fit.origin - body, -2 * fit.fence), 2 * fit.fence)
        doubt = 1 + variances.sum(axis=0)
        clip = fit.clip * doubt[0] ** 0.5
        clipped = min(max(residual, -clip), clip)
        gains = values / np.maximum(doubt - variances, 1)
        vocabulary.weights[slots] += gains * values
        vocabulary.sums[slots] += gains * (means + np.array([clipped, residual - clipped - tail]))

    def refit_interval(self) -> int:
        """Observations between refits: a small share of those known, and more for a model slow to refit."""
        known = min(self.observations, 2 * self.half_life) if self.half_life else self.observations
        cost = len(self.vocabulary.column_fields) ** 2 / 1000 + self.vocabulary.used / 200
        return int(max(min(known / 32, 64), min(cost, self.observations / 8, 256), 1))

    def refit(self) -> None:
        history = self.history
        weights = np.ones(history.length)
        if self.half_life:
            factor = 0.5 ** min((self.observations - self.fitted) / self.half_life, 60)
            history.decay(factor)
            self.vocabulary.decay(factor)
            ages = self.observations - history.numbers[: history.length]
            weights = 0.5 ** np.minimum(ages / self.half_life, 60)
        self.fit.refit(history, self.vocabulary, weights, self.dimension)
        self.fitted = self.observations
        self.changes += 1
