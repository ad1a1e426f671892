"""HTINF: Huang, Dai and Huang, Adaptive Best-of-Both-Worlds Algorithm for Heavy-Tailed MAB (ICML 2022)."""

import math
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from hbalgo.assumptions import ObservedMoment, moment_bound_setting, moment_order_setting
from hbalgo.facts import Facts
from hbalgo.finite.tsallis import LossSettings, TsallisPolicy
from hbalgo.policy import Arrays, LearningWarning, Problem


@dataclass(frozen=True, kw_only=True)
class HtinfSettings(LossSettings):
    moment_order: float = moment_order_setting()
    moment_bound: float = moment_bound_setting("A bound σ^α on the raw moment E|loss|^α of each arm.")


class Htinf(TsallisPolicy[HtinfSettings]):
    """Heavy-tailed losses with a known moment bound, whether they are stochastic or adversarial."""

    name = "htinf"
    settings_type = HtinfSettings
    _remedy = "start again with a larger `moment_bound` or with none, or use `auto`"

    def __init__(self, settings: HtinfSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._order = settings.moment_order
        self._moment = ObservedMoment()

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        moments = {"moment_order": facts.moment_order, "moment_bound": facts.loss_moment}
        return {**moments, **super().suggest(facts)}

    def _inverse_rate(self) -> float:
        return math.pow(self.settings.moment_bound * (self._tally.rounds + 1), 1 / self._order)

    def _weigh(self, loss: float, probability: float, offered: int) -> bool:
        self._moment.add(abs(loss) ** self._order)
        return super()._weigh(loss, probability, offered)

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "moment": np.array(astuple(self._moment))}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._moment = ObservedMoment(*arrays["moment"].tolist())

    def _warnings(self) -> list[LearningWarning]:
        return super()._warnings() + self._moment.warnings("moment_bound", self.settings.moment_bound)
