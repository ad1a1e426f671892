"""Who chooses a backtest's weights: a policy in this process, or an experiment on a service.

Both choose the same weights.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from hbalgo import InvalidInput, decision_rng
from hbalgo.allocation import Backtest, Costs, Period, Portfolio, backtest
from hbandit import Client, InvalidRequest
from hbandit.files.series import Series
from hbandit.simulator.report import progress

_SEED = 0


class Allocator(Protocol):
    def allocate(self, row: int, arms: list[str], holdings: dict[str, float]) -> dict[str, float]: ...

    def report(self, row: int, period: Period) -> None: ...

    def warnings(self) -> dict[str, str]:
        """Messages by their code."""


class InProcess:
    def __init__(self, policy: Portfolio) -> None:
        self._policy = policy

    def allocate(self, row: int, arms: list[str], holdings: dict[str, float]) -> dict[str, float]:
        return self._policy.allocate(arms, holdings, decision_rng(_SEED, str(row)))

    def report(self, row: int, period: Period) -> None:
        self._policy.update(period)

    def warnings(self) -> dict[str, str]:
        return {each.code: each.message for each in self._policy.describe().warnings}


class OverHttp:
    """Creates the experiment `name`, and leaves it on the service to be looked at."""

    def __init__(self, client: Client, name: str, parameters: Mapping[str, Any]) -> None:
        self._client = client
        self._name = name
        client.create_experiment(name, policy={"name": "portfolio", **parameters}, seed=_SEED)

    def allocate(self, row: int, arms: list[str], holdings: dict[str, float]) -> dict[str, float]:
        return self._client.allocate(self._name, arms, holdings, decision_id=row)["weights"]

    def report(self, row: int, period: Period) -> None:
        self._client.feedback(self._name, row, payoffs=period.payoffs)

    def warnings(self) -> dict[str, str]:
        found = {each["code"]: each["message"] for each in self._client.results(self._name)["warnings"]}
        # A file's returns cannot depend on the weights.
        found.pop("returns_fall_with_weight", None)
        return found


def play(allocator: Allocator, returns: Series, costs: Costs, periods_per_year: float) -> Backtest:
    """An arm is on offer where its return is known. A refusal names the file's row."""

    def allocate(row: int, arms: list[str], holdings: dict[str, float]) -> dict[str, float]:
        advance(1)
        try:
            return allocator.allocate(row, arms, holdings)
        except (InvalidInput, InvalidRequest) as error:
            raise InvalidRequest(f"row {returns.rows[row]}, {error}") from None

    with progress(len(returns.rows)) as advance:
        return backtest(
            returns.names,
            returns.values,
            allocate,
            allocator.report,
            cost=costs.usual,
            costs=costs.by_arm,
            periods_per_year=periods_per_year,
            hold_through_gaps=False,
        )
