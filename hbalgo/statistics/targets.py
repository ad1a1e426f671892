"""What an evaluation can value: a fixed arm, the caller's own ranking, or a policy that learns the log."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from hbalgo.offer import Arm, ArmSet, Floats, NamedFeatures, Observation, Offer
from hbalgo.policy import Policy


class Ranking:
    """Fills the slots in the order of the offer's scores. Ties are broken evenly."""

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        lowest = min(offer.scores.values(), default=0.0)
        scores = np.array([offer.scores.get(arm, lowest) for arm in offer.arms.ids])
        best = scores == scores.max()
        return np.where(best, 1 / np.count_nonzero(best), 0.0)


Target = str | Ranking | Policy[Any]


def slot_by_slot(
    probabilities: Callable[[Offer, np.random.Generator], Floats], offer: Offer, rng: np.random.Generator
) -> Iterator[Floats]:
    """For each slot, (K,) probabilities given the target's own draws for the slots before it.

    On average over those draws, each is the target's chance of putting the arm in that slot.
    """
    count, left = len(offer.arms), np.arange(len(offer.arms))
    while True:
        own, whole = probabilities(offer, rng), np.zeros(count)
        whole[left] = own
        yield whole
        cumulative = own.cumsum()
        drawn = int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
        offer, left = offer.without(drawn), np.delete(left, drawn)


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
