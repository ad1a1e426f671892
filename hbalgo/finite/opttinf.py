"""OptTINF: HTINF with α = 2 and σ = 1, whatever the truth (Huang, Dai and Huang, ICML 2022)."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

from hbalgo.assumptions import scale_setting
from hbalgo.facts import Facts
from hbalgo.finite.tsallis import LossSettings, TsallisPolicy


@dataclass(frozen=True, kw_only=True)
class ScaledLossSettings(LossSettings):
    loss_scale: float = scale_setting("A typical large loss. Losses are divided by it; 1 is the paper.")


S = TypeVar("S", bound=ScaledLossSettings)


class ScaledLossPolicy(TsallisPolicy[S]):
    """The learning rate 1/√t, on losses in units of `loss_scale`."""

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {"loss_scale": facts.loss_scale, **super().suggest(facts)}

    def _loss(self, payoff: float) -> float:
        return super()._loss(payoff) / self.settings.loss_scale

    def _inverse_rate(self) -> float:
        return math.sqrt(self._tally.rounds + 1)


class Opttinf(ScaledLossPolicy[ScaledLossSettings]):
    """Heavy-tailed losses of a known scale but unknown moments, stochastic or adversarial."""

    name = "opttinf"
    settings_type = ScaledLossSettings
