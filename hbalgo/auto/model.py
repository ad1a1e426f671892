"""What `auto` knows, and how observations enter it. Payoffs are signed so that more is better.

A payoff is a baseline, plus what the `shared` regression, the `contexts`' regressions and the `light` terms
each add, plus noise. At a refit each of the three learns what the other two leave unexplained.
"""

import sys
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto import features, light
from hbalgo.auto.arrays import Integers, padded, within
from hbalgo.auto.change import Change
from hbalgo.auto.contexts import Contexts
from hbalgo.auto.inherited import Inherited
from hbalgo.auto.light import Light, Pairs
from hbalgo.auto.numbers import Numbers
from hbalgo.auto.pending import Batch, Pending
from hbalgo.auto.shared import Residuals, Shared
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import BARE_ID, ArmTerms, id_key, joined, made, vector_terms
from hbalgo.offer import Floats, Observation


class _Design(NamedTuple):
    """n observations for each part: rows, contexts with the regression of each, and light terms."""

    rows: Floats
    contexts: Floats | None
    owners: Integers
    pairs: Pairs | None


class Model(Saved):
    """The parts, and when they learn.

    Attributes:
        observations: how many were learned.
        fitted: how many of those the last refit saw. Predictions change only with it.
        due: at how many the next refit comes.
        latest: the time of the latest decision.
    """

    stored = names(
        observations="observations",
        fitted="fitted",
        due="due",
        latest="latest",
        pending="pending",
        numbers="numbers",
        shared="shared",
        contexts="contexts",
        light="light",
        change="change",
        inherited="inherited",
    )

    def __init__(self, dimension: int, half_life: float | None) -> None:
        self.dimension, self._half_life = dimension, half_life
        self.observations = self.fitted = self.due = 0
        self.latest = -sys.float_info.max
        self.pending, self.numbers, self.change = Pending(dimension), Numbers(), Change()
        self.shared, self.contexts, self.light = Shared(dimension), Contexts(), Light()
        self.inherited = Inherited()

    def learn(self, observation: Observation, payoff: float) -> None:
        offer, index = observation.offer, observation.index
        arms, key = offer.arms.derived(ArmTerms), id_key(observation.arm)
        self.observations += 1
        time = self.latest if observation.decided_at is None else observation.decided_at
        self.latest = max(self.latest, time)
        vector, inherited = None if arms.vectors is None else arms.vectors[index], 0.0
        if offer.context or observation.slot or offer.arms.named is not None or len(self.inherited):
            terms = features.observed(observation, self.observations)
            self.pending.add_terms(terms)
            if len(self.inherited):
                vectors = None if vector is None else vector[None]
                (inherited,) = self.inherited.explain(np.array([key]), vectors, terms.arm, terms.context)
        if self.dimension and vector is None:
            vector = padded(self.shared.regression.centre[: self.dimension], self.dimension)
        self.pending.add((payoff, time, inherited), (key, arms.id_kind(index)), vector)
        if self.observations >= self.due or self.pending.terms > c.PENDING_TERMS:
            self._refit()

    def _refit(self) -> None:
        batch, shared = self.pending.take(), self.shared
        numbers = np.arange(self.fitted, self.observations) + 1
        weights, times = np.ones(len(numbers)), batch.times + 1j * numbers
        if self.change.alarmed:
            self.change.clear()
            self._fade(c.KEPT)
        if self._half_life:
            self._fade(0.5 ** min(len(numbers) / self._half_life, 60))
            weights = 0.5 ** np.minimum((self.observations - numbers) / self._half_life, 60)
        design = self._design(batch, numbers)
        common = own = lightly = np.zeros(len(numbers))
        if design.contexts is not None:
            common, own = self.contexts.explain(design.contexts, design.owners)
        if design.pairs is not None:
            lightly = self.light.explain(design.pairs, len(numbers))
        offsets = own + lightly + batch.inherited
        shared.add(
            design.rows,
            payoffs=batch.payoffs,
            # The parts learn from each other's predictions, so an error of one must not grow without bound.
            offsets=within(common + offsets, 2 * shared.noise.fence),
            weights=weights,
            times=times,
            arms=batch.id_keys,
        )
        predictions = (design.rows - design.rows[0]) @ shared.regression.coefficients[:, 0] + offsets
        variance = shared.variance

        residuals = shared.refit(len(numbers))
        if residuals is not None and shared.noise.confirmed:
            self._learn_rest(design, residuals, common + own, lightly, weights)
            if variance and self.fitted > c.LATEST:
                self.change.test(batch.id_keys, times, predictions, residuals, variance)
        self.fitted, self.due = self.observations, self.observations + self._refit_interval()

    def _design(self, batch: Batch, numbers: Integers) -> _Design:
        """Also gives columns, scales and regressions to what is new."""
        columns, contexts, size = self.shared.columns, self.contexts, len(numbers)
        self.numbers.observe(joined([batch.contexts, batch.samples, self.numbers.unknown(batch.arms)]))
        ids = made(np.arange(size), batch.id_keys, batch.id_kinds, batch.id_kinds)
        own = self.numbers.standardised(batch.arms)
        terms = joined([ids, own])
        columns.admit(terms)
        rows = columns.rows(terms, size)
        rows[:, : self.dimension] = batch.vectors
        places = columns.find(terms.keys)
        id_columns, parts = places[:size], [light.alone(terms.where(places < 0))] if places.min() < 0 else []
        if not (len(batch.contexts.rows) or contexts.seen):
            return _Design(rows, None, id_columns, light.in_rows(parts))

        context = self.numbers.standardised(batch.contexts)
        contexts.columns.admit(context)
        # An id that may never come again gets no regression of its own, and is not crossed.
        plays = padded(self.shared.regression.centre, len(columns))[id_columns] * self.shared.count
        contexts.admit(id_columns[(id_columns >= 0) & ((batch.id_kinds == BARE_ID) | (plays >= c.RECURRING))])
        known = ids.where((id_columns >= 0) | self.light.knows(batch.id_keys))
        owners, dense = contexts.owners(id_columns), contexts.columns.find(context.keys) >= 0
        own = joined([own, self.numbers.standardised(vector_terms(batch.vectors))])
        parts += features.crosses(known, own, context, dense, owners, numbers)
        return _Design(rows, contexts.columns.rows(context, size), owners, light.in_rows(parts))

    def _learn_rest(
        self, design: _Design, residuals: Residuals, by_context: Floats, lightly: Floats, weights: Floats
    ) -> None:
        """These parts have one regression for both body and tail, which enters as it proves lopsided."""
        shared, contexts, regression = self.shared, self.contexts, self.shared.regression
        lopsided = c.TAIL_TRUST * shared.count * shared.noise.lean[1] ** 2
        left = residuals.bodies + residuals.tails * lopsided / (lopsided + regression.variances[1])
        signal = regression.signal / shared.variance * (c.INHERITED_SHARE if len(self.inherited) else 1)
        if design.contexts is not None:
            # Each learns all of its arm's payoff above the first baseline, as the arm's average may change.
            averages = shared.first_level + np.append(0, regression.effects[contexts.arms])
            contexts.learn(
                design.contexts, design.owners, left + by_context + averages[design.owners], weights
            )
            contexts.renew(averages, shared.noise.clip)
            contexts.refit(averages, shared.variance, signal)
            left += by_context - sum(contexts.explain(design.contexts, design.owners))
        if design.pairs is not None:
            self.light.learn(
                design.pairs, left + lightly, weights, shared.expected_ratios(), signal, shared.variance
            )

    def _fade(self, factor: float) -> None:
        for part in (self.shared, self.contexts, self.light):
            part.fade(factor)

    def unrest(self) -> float:
        """From 0 to 1, how much it looks as if the best arm had changed.

        While the leader has nearly all the traffic, its own fall cannot be told from the baseline's.
        """
        return min((self.shared.fall / c.FALL) ** 2, 1)

    def _refit_interval(self) -> int:
        """A small share of the observations remembered, and more for a model that is slow to refit."""
        remembered, least = self.shared.count, 1 if self.observations < c.LATEST else c.STRETCH
        usual = min(remembered * c.REFIT_SHARE, c.REFIT_INTERVAL / (1 + 2 * self.unrest()))
        if self.change.alarmed:
            return least
        cost = (
            len(self.shared.columns) ** 2 + self.contexts.grams.size + len(self.light)
        ) / c.COST_PER_OBSERVATION
        return int(max(usual, min(cost, 2 * remembered * c.REFIT_SHARE, 2 * c.REFIT_INTERVAL), least))
