"""HTINF and OptTINF with σ taken from the latest losses."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

from hbalgo.assumptions import SMALLEST_SCALE, estimable
from hbalgo.estimating import USUAL_ORDER, Estimating
from hbalgo.finite.htinf import Htinf, HtinfSettings
from hbalgo.finite.opttinf import Opttinf, ScaledLossSettings
from hbalgo.finite.tsallis import LossSettings, TsallisPolicy
from hbalgo.policy import Arrays, Problem
from hbalgo.spread import Spread

# σ in spreads. A smaller one skips the losses of the worse arms, and a larger one learns more slowly.
_MARGIN = 3.5

S = TypeVar("S", bound=LossSettings)


class EstimatedLossPolicy(Estimating[S], TsallisPolicy[S]):
    """1/η = σ t^(1/α). Cumulative losses stay in the payoff's unit, since σ moves."""

    _remedy = "use `auto`"

    def __init__(self, settings: S, problem: Problem, order: float = USUAL_ORDER) -> None:
        super().__init__(settings, problem)
        self._order = order
        self._spread = Spread(order)

    def _scale(self) -> float:
        return max(_MARGIN * self._spread.value, SMALLEST_SCALE)

    def _inverse_rate(self) -> float:
        return self._scale() * math.pow(self._tally.rounds + 1, 1 / self._order)

    def _weigh(self, loss: float, probability: float, offered: int) -> bool:
        learned = super()._weigh(loss, probability, offered)
        self._spread.add(loss, loss)
        return learned

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), **self._spread.arrays("spread")}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._spread.restore(arrays, "spread")

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "estimated": self._estimated()}


@dataclass(frozen=True, kw_only=True)
class OptionalMoments(LossSettings):
    moment_order: float | None = estimable(HtinfSettings, "moment_order")
    moment_bound: float | None = estimable(HtinfSettings, "moment_bound")


class EstimatedHtinf(EstimatedLossPolicy[OptionalMoments]):
    """Heavy-tailed losses, whether stochastic or adversarial. A bound that is left out is estimated."""

    name = "htinf"
    settings_type = OptionalMoments
    with_bounds = Htinf

    def __init__(self, settings: OptionalMoments, problem: Problem) -> None:
        super().__init__(settings, problem, settings.moment_order or USUAL_ORDER)

    def _scale(self) -> float:
        bound = self.settings.moment_bound
        return super()._scale() if bound is None else math.pow(bound, 1 / self._order)

    def _constants(self) -> dict[str, float]:
        return {"moment_order": self._order, "moment_bound": self._scale() ** self._order}


@dataclass(frozen=True, kw_only=True)
class OptionalScale(LossSettings):
    loss_scale: float | None = estimable(ScaledLossSettings, "loss_scale")


class EstimatedOpttinf(EstimatedLossPolicy[OptionalScale]):
    """Heavy-tailed losses of unknown moments, stochastic or adversarial. A scale left out is estimated."""

    name = "opttinf"
    settings_type = OptionalScale
    with_bounds = Opttinf

    def _constants(self) -> dict[str, float]:
        return {"loss_scale": self._scale()}
