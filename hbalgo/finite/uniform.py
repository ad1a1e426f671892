"""Uniform choice: a plain A/B test."""

import numpy as np

from hbalgo.offer import Floats, Observation, Offer
from hbalgo.policy import Description, Policy, Snapshot
from hbalgo.settings import Settings


class Uniform(Policy[Settings]):
    """Every offered arm is equally likely, whatever was observed."""

    name = "uniform"
    settings_type = Settings

    def probabilities(self, offer: Offer, rng: np.random.Generator) -> Floats:
        return np.full(len(offer.arms), 1 / len(offer.arms))

    def update(self, observation: Observation) -> None:
        pass

    def snapshot(self) -> Snapshot:
        return Snapshot(1, {})

    def restore(self, snapshot: Snapshot) -> None:
        snapshot.arrays_in_format(1)

    def describe(self) -> Description:
        return Description({})
