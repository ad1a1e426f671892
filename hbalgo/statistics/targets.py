"""What an evaluation can value: a fixed arm, the caller's own ranking, or a policy that learns the log."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from hbalgo.offer import Arm, ArmSet, Floats, NamedFeatures, Observation, Offer
from hbalgo.policy import Policy
from hbalgo.rules import Book, Rule, Steward
from hbalgo.rules.drawing import Drawing
from hbalgo.rules.prices import Estimates

# How often a replay does its accounts, and the largest importance weight that it believes of a cost.
_DECISIONS_APART, _SECONDS_APART, _HEAVIEST = 25, 300, 20


class Ranking:
    """Fills the slots in the order of the offer's scores. Ties are broken evenly."""

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        lowest = min(offer.scores.values(), default=0.0)
        scores = np.array([offer.scores.get(arm, lowest) for arm in offer.arms.ids])
        best = scores == scores.max()
        return np.where(best, 1 / np.count_nonzero(best), 0.0)


Target = str | Ranking | Policy[Any]


class Replay:
    """A target's decisions on a log's offers, under the rules as its own decisions would have moved them."""

    def __init__(self, rules: Sequence[Rule], dimension: int | None) -> None:
        self._rng = np.random.default_rng(0)
        self._steward, self._book = Steward(rules, dimension), Book(math.nan)
        self._priced = {index: rule for index, rule in enumerate(rules) if rule.metric is not None}
        self._costs: Mapping[int, Estimates] = {}
        self._decisions, self._now, self._guided_at = 0, 0.0, 0.0

    def slots(
        self, target: Ranking | Policy[Any], seen: Observation, shown: Offer, count: int
    ) -> list[Floats]:
        """For each slot, (K,) probabilities given the target's own draws for the slots before it.

        On average over those draws, each is the target's chance of putting the arm in that slot.
        """
        if self._priced:
            self._keep_book(max(self._now, seen.decided_at or 0))
        drawing = Drawing(target, seen.offer, count, self._rng, self._steward.governor, shown)
        chances = list(drawing.slots())
        drawing.finish()
        self._costs = drawing.costs
        return chances

    def _keep_book(self, now: float) -> None:
        if not self._decisions:
            self._book.opened = self._now = self._guided_at = now
        if self._decisions % _DECISIONS_APART == 0 or now > self._guided_at + _SECONDS_APART:
            self._steward.record(self._book, self._steward.governor.hand_over(), self._guided_at, self._now)
            self._steward.taught(now)
            self._steward.guide(self._book, now, math.inf)
            self._guided_at = now
        self._decisions, self._now = self._decisions + 1, now

    def charge(self, seen: Observation, metrics: Mapping[str, float], chances: Floats, weight: float) -> None:
        """What the target's choice would have cost, doubly robust. Then the logged choice is learned."""
        for index, rule in self._priced.items():
            means = self._costs[index].means if index in self._costs else 0 * chances
            surprise = metrics.get(rule.metric or "", 0.0) - means[seen.index]
            self._book.charge(rule, float(chances @ means + min(weight, _HEAVIEST) * surprise), self._now, 0)
        if self._priced:
            self._steward.costs.learn(seen.offer, seen.arm, seen.payoff, metrics)


class Blindfold:
    """Hides features by name, in arms and contexts alike. `scores` and `vector` also name those.

    Attributes:
        unseen: the names that no offer has had so far.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names = frozenset(names)
        self.unseen = set(names)
        self._arms = lru_cache(4)(self._hidden_arms)

    def __call__(self, observation: Observation) -> Observation:
        if not self._names:
            return observation
        offer = observation.offer
        scores = None if offer.scores and self._hides("scores") else offer.scores
        return replace(observation, offer=Offer(self._arms(offer.arms), self._rest(offer.context), scores))

    def _hides(self, name: str) -> bool:
        self.unseen.discard(name)
        return name in self._names

    def _rest(self, features: NamedFeatures) -> NamedFeatures:
        return {name: value for name, value in features.items() if not self._hides(name)}

    def _hidden_arms(self, arms: ArmSet) -> ArmSet:
        def hidden(arm: Arm) -> Arm:
            if isinstance(arm.features, dict):
                return Arm(arm.id, self._rest(arm.features))
            return Arm(arm.id) if arm.features is not None and self._hides("vector") else arm

        return ArmSet(map(hidden, arms))
