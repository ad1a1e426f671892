"""AdaTINF: Huang, Dai and Huang (ICML 2022). The doubling rule has not been checked against the paper."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hbalgo.assumptions import horizon_setting, horizon_warnings, scale_setting
from hbalgo.facts import Facts
from hbalgo.finite.opttinf import ScaledLossPolicy, ScaledLossSettings
from hbalgo.policy import Arrays, LearningWarning


@dataclass(frozen=True, kw_only=True)
class AdatinfSettings(ScaledLossSettings):
    horizon: int = horizon_setting()
    loss_scale: float = scale_setting("Losses are divided by it; 1 is the paper.", default=1.0)


class Adatinf(ScaledLossPolicy[AdatinfSettings]):
    """Heavy-tailed adversarial losses of unknown scale and moments, over a known horizon."""

    name = "adatinf"
    settings_type = AdatinfSettings
    # J, and the cost C gathered since it last rose.
    _doublings = 0
    _cost = 0.0

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {"horizon": facts.horizon, **super().suggest(facts)}

    def _inverse_rate(self) -> float:
        return math.ldexp(super()._inverse_rate(), self._doublings)

    def _weigh(self, loss: float, probability: float, offered: int) -> bool:
        learned = super()._weigh(loss, probability, offered)
        cost = 2 * loss**2 / (self._inverse_rate() * math.sqrt(probability)) if learned else loss
        budget = math.sqrt(offered * (self.settings.horizon + 1))
        self._cost += cost
        if self._cost > math.ldexp(budget, self._doublings):
            # A smaller offer has a smaller budget, which even a round that cost nothing can exceed.
            enough = math.ceil(math.log2(cost / budget)) + 1 if cost > budget else 0
            self._doublings = max(self._doublings + 1, enough)
            self._cost = cost
        return learned

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "doublings": np.array(self._doublings), "cost": np.array(self._cost)}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._doublings, self._cost = int(arrays["doublings"]), float(arrays["cost"])

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "doublings": self._doublings, "cost": self._cost}

    def _warnings(self) -> list[LearningWarning]:
        return super()._warnings() + horizon_warnings(self._tally.rounds, self.settings.horizon)
