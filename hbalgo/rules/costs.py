"""Learns what a choice will cost, as `auto` learns what it will pay."""

from collections.abc import Collection, Mapping
from typing import Any

from hbalgo.auto.policy import Auto, AutoSettings
from hbalgo.auto.scorer import Scorer
from hbalgo.offer import Observation, Offer
from hbalgo.policy import Problem

# The means follow about so many of the newest choices.
_MEMORY = 20_000


class Costs:
    """A model for each metric. A choice that reports none costs 0.

    Attributes:
        learned: how many choices it has been taught.
    """

    def __init__(self, metrics: Collection[str], dimension: int | None) -> None:
        problem = Problem("minimize", dimension)
        self._models = {metric: Auto(AutoSettings(), problem) for metric in metrics}
        self._sizes = dict.fromkeys([*metrics, "payoff"], 0.0)
        self.learned = 0

    def learn(self, offer: Offer, arm: str, payoff: float, metrics: Mapping[str, Any]) -> None:
        self.learned += 1
        step, amounts = 1 / min(self.learned, _MEMORY), {**metrics, "payoff": payoff}
        for name, size in self._sizes.items():
            self._sizes[name] += step * (abs(amounts.get(name, 0.0)) - size)
        shown = Offer(offer.arms, offer.context) if offer.scores else offer
        for metric, model in self._models.items():
            model.update(Observation(shown, arm, amounts.get(metric, 0.0)))

    def scorers(self) -> dict[str, Scorer]:
        """Of the metrics that have been seen to be other than 0."""
        return {metric: model.scorer for metric, model in self._models.items() if self._sizes[metric]}

    def worth(self, metric: str) -> float:
        return (self._sizes["payoff"] or 1.0) / (self._sizes[metric] or 1.0)
