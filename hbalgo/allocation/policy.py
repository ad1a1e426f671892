"""`portfolio`: the weights with the best mean − γ/2 · variance, net of the cost of trading."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hbalgo.allocation.misreadings import Misreadings
from hbalgo.allocation.optimiser import Objective, best_weights
from hbalgo.allocation.period import Period, Weights, check_arm_count, checked_weights
from hbalgo.allocation.returns import MEAN_DECAY, ReturnsModel
from hbalgo.allocation.totals import TotalsModel
from hbalgo.errors import InvalidInput
from hbalgo.offer import Arm, ArmSet
from hbalgo.policy import BasePolicy, Description, Problem, Snapshot
from hbalgo.settings import Settings, setting

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class PortfolioSettings(Settings):
    max_weight: float = setting("The most weight that one arm may have.", default=1.0, gt=0, le=1)
    cost: float = setting(
        "Paid on each unit of weight bought or sold; 0.001 is ten basis points.", default=0.0, ge=0, le=1
    )
    risk_aversion: float = setting(
        "γ in mean − γ/2 · variance, with payoffs as fractions.", default=1.0, ge=0, le=1e6
    )


class Portfolio(BasePolicy[PortfolioSettings]):
    """Spreads a whole over the arms, and learns from each arm's return or from the total alone."""

    name = "portfolio"
    settings_type = PortfolioSettings

    def __init__(self, settings: PortfolioSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        if problem.arms is not None:
            self.check_allocation(problem.arms)
        self._returns, self._totals, self._misreadings = ReturnsModel(), TotalsModel(), Misreadings()
        self._periods = 0
        # How many returns each model has been told, with old ones discounted.
        self._from_returns = self._from_totals = 0.0

    def check_allocation(self, arms: ArmSet | Iterable[str | Arm], holdings: Weights | None = None) -> None:
        """Raise `InvalidInput` for what `allocate` cannot take. Ignores learned state."""
        count, cap = len(_arm_set(arms)), self.settings.max_weight
        check_arm_count(count)
        if count * cap < 1 - 1e-13:
            raise InvalidInput(
                f"max_weight: {count} arms at {cap} each add up to only {count * cap:.12g}, not 1; "
                "offer more arms or raise `max_weight`"
            )
        checked_weights(holdings or {}, "holdings")

    def allocate(
        self, arms: ArmSet | Iterable[str | Arm], holdings: Weights | None, rng: np.random.Generator
    ) -> dict[str, float]:
        """A weight for each arm, in the order given. Holdings in other arms are sold. Changes nothing."""
        arms, holdings = _arm_set(arms), holdings or {}
        self.check_allocation(arms, holdings)
        ids = sorted(arms.ids)
        objective, cost = self._objective_and_cost(ids, rng)
        held = np.array([holdings.get(arm, 0) for arm in ids], np.float64)
        best = best_weights(objective, held, cost, self.settings.max_weight)
        weights = dict(zip(ids, best.tolist(), strict=True))
        return {arm: weights[arm] for arm in arms.ids}

    def _objective_and_cost(self, arms: list[str], rng: np.random.Generator) -> tuple[Objective, float]:
        """The two models' objectives, each by its share of what was told, and a trade's cost per period."""
        cost, risk_aversion, share = self.settings.cost, self.settings.risk_aversion, self._share_of_totals()
        known, horizon = self._returns.objective(arms, risk_aversion), self._returns.horizon()
        if not share:
            return known, cost / horizon
        drawn = self._totals.objective(arms, risk_aversion, rng)
        objective = Objective(
            *(share * new + (1 - share) * old for new, old in zip(drawn, known, strict=True))
        )
        # Trading to a fresh draw in every period would cost more than exploring finds.
        lasts = self._totals.periods_per_draw(cost)
        if rng.random() < share * (1 - 1 / lasts):
            return objective, np.inf
        return objective, cost * (share / lasts + (1 - share) / horizon)

    def _share_of_totals(self) -> float:
        return self._from_totals / (self._from_totals + self._from_returns) if self._from_totals else 0.0

    def update(self, period: Period) -> None:
        """Learn. Deterministic, never raises and stays finite."""
        sign, payoffs = self.problem.sign, period.payoffs or {}
        self._periods += 1
        self._misreadings.update(period)
        self._from_returns *= MEAN_DECAY
        self._from_totals *= MEAN_DECAY
        if len(payoffs) > 1:
            self._returns.update({arm: sign * payoff for arm, payoff in payoffs.items()})
            self._from_returns += len(payoffs)
            return
        # A lone return cannot be told from the common move. It is the total of holding that arm alone.
        weights = dict.fromkeys(payoffs, 1.0) or period.weights
        self._totals.update(weights, sign * next(iter(payoffs.values()), period.total))
        self._from_totals += self._totals.ready

    def snapshot(self) -> Snapshot:
        own = {"periods": np.array(self._periods), "told": np.array([self._from_returns, self._from_totals])}
        parts = {**self._returns.arrays(), **self._totals.arrays(), **self._misreadings.arrays()}
        return Snapshot(_FORMAT, own | parts)

    def restore(self, snapshot: Snapshot) -> None:
        arrays = snapshot.arrays_in_format(_FORMAT)
        self._periods = int(arrays["periods"])
        self._from_returns, self._from_totals = arrays["told"].tolist()
        for part in (self._returns, self._totals, self._misreadings):
            part.restore(arrays)

    def describe(self) -> Description:
        sign = self.problem.sign
        state: dict[str, Any] = {
            "periods": self._periods,
            "share_of_totals": self._share_of_totals(),
            "from_returns": self._returns.describe(sign),
            "from_totals": self._totals.describe(sign),
        }
        return Description(state, self._misreadings.warnings())


def _arm_set(arms: ArmSet | Iterable[str | Arm]) -> ArmSet:
    return arms if isinstance(arms, ArmSet) else ArmSet(arms)
