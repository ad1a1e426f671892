"""`portfolio`: the weights with the best mean − γ/2 · risk, net of the cost of trading, within a mandate."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from hbalgo.allocation.mandate import Limits, PortfolioSettings, limits_of
from hbalgo.allocation.misreadings import Misreadings
from hbalgo.allocation.objective import objective_of
from hbalgo.allocation.optimiser import Objective, attainable, best_weights
from hbalgo.allocation.period import Period, Weights, check_arm_count, checked_holdings
from hbalgo.allocation.returns import MEAN_DECAY, ReturnsModel
from hbalgo.allocation.totals import TotalsModel
from hbalgo.errors import InvalidInput
from hbalgo.offer import Arm, ArmSet, Floats
from hbalgo.policy import BasePolicy, Description, LearningWarning, Problem, Snapshot

# Snapshots of revision 1 lack the recent returns, and are otherwise the same.
_FORMAT = 1

Arms = ArmSet | Iterable[str | Arm]


class Portfolio(BasePolicy[PortfolioSettings]):
    """Spreads a whole over the arms, and learns from each arm's return or from the total alone."""

    name = "portfolio"
    settings_type = PortfolioSettings
    revision = 2

    def __init__(self, settings: PortfolioSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        if problem.arms is not None:
            self._limits(problem.arms, None, ())
        self._returns, self._totals, self._misreadings = ReturnsModel(), TotalsModel(), Misreadings()
        self._periods = 0
        # How many returns each model has been told, with old ones discounted.
        self._from_returns = self._from_totals = 0.0

    def check_allocation(
        self, arms: Arms, holdings: Weights | None = None, frozen: Collection[str] = ()
    ) -> None:
        """Raise `InvalidInput` for what `allocate` cannot take. Ignores learned state."""
        attainable(self._limits(arms, holdings, frozen)[1])

    def allocate(
        self, arms: Arms, holdings: Weights | None, rng: np.random.Generator, frozen: Collection[str] = ()
    ) -> dict[str, float]:
        """A weight for each arm, in the order given. Changes nothing.

        A `frozen` arm keeps its holding, whether it is offered or not. Holdings in other arms are sold.
        """
        ids, limits = self._limits(arms, holdings, frozen)
        return _by_arm(ids, best_weights(*self._objective_and_costs(sorted(ids), rng), limits))

    def evenest(self, arms: Arms, holdings: Weights | None, frozen: Collection[str] = ()) -> dict[str, float]:
        """The allocation nearest to equal weights that the mandate allows. Ignores learned state."""
        ids, limits = self._limits(arms, holdings, frozen)
        zeros = np.zeros(len(ids))
        return _by_arm(ids, best_weights(Objective(zeros, np.eye(len(ids))), zeros, limits))

    def _limits(
        self, arms: Arms, holdings: Weights | None, frozen: Collection[str]
    ) -> tuple[list[str], Limits]:
        """The arms that get a weight, and their limits in sorted order, so that no order matters."""
        if isinstance(frozen, str):
            raise InvalidInput(f"frozen: must be a list of arm ids, as in [{frozen!r}]")
        held, frozen = checked_holdings(holdings or {}), set(frozen)
        offered = (arms if isinstance(arms, ArmSet) else ArmSet(arms)).ids
        stuck = sorted(frozen.difference(offered))
        if unknown := [arm for arm in stuck if arm not in held]:
            raise InvalidInput(f"frozen: {unknown[0]!r} is neither offered nor among the holdings")
        check_arm_count(len(ids := [*offered, *stuck]))
        return ids, limits_of(self.settings, sorted(ids), held, frozen)

    def _objective_and_costs(self, arms: list[str], rng: np.random.Generator) -> tuple[Objective, Floats]:
        """The two models' objectives, each by its share of what was told, and a trade's cost per period."""
        settings, share = self.settings, self._share_of_totals()
        costs = np.array([(settings.costs or {}).get(arm, settings.cost) for arm in arms], np.float64)
        known, horizon = objective_of(self._returns, arms, settings), self._returns.horizon()
        if not share:
            return known, costs / horizon
        drawn = self._totals.objective(arms, settings.risk_aversion, rng)
        objective = Objective(
            share * drawn.gains + (1 - share) * known.gains,
            share * drawn.curvature + (1 - share) * known.curvature,
            None if known.losses is None else np.sqrt(1 - share) * known.losses,
        )
        # Trading to a fresh draw in every period would cost more than exploring finds.
        lasts = self._totals.periods_per_draw(float(costs.mean()))
        if rng.random() < share * (1 - 1 / lasts):
            return objective, np.full(len(arms), np.inf)
        return objective, costs * (share / lasts + (1 - share) / horizon)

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
        return Description(state, [*self._misreadings.warnings(), *self._mandate_warnings()])

    def _mandate_warnings(self) -> list[LearningWarning]:
        """A misspelt arm would leave the real one without its limit."""
        seen = {*self._returns.table.places, *self._totals.table.places}
        offered = self.problem.arms.ids if self.problem.arms else ()
        unknown = sorted(self.settings.named_arms().difference(seen, offered))
        if not unknown or not (seen or offered):
            return []
        others = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        message = f"The mandate names {unknown[0]!r}{others}, of which nothing is known. Check the spelling."
        return [LearningWarning("mandate_names_unknown_arm", message)]


def _by_arm(ids: list[str], in_sorted_order: Floats) -> dict[str, float]:
    weights = dict(zip(sorted(ids), in_sorted_order.tolist(), strict=True))
    return {arm: weights[arm] for arm in ids}
