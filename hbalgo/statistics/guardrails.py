"""Limits on how much worse than the control the policy's group may be."""

from dataclasses import dataclass

from hbalgo.facts import Goal
from hbalgo.statistics.control import VersusControl


@dataclass(frozen=True)
class Breach:
    metric: str
    message: str


@dataclass(frozen=True)
class Guardrail:
    """`metric` is "payoff" or a metric's name. No `goal` is the experiment's, or maximize for a metric."""

    metric: str
    tolerance: float = 0.0
    goal: Goal | None = None

    def breach(self, found: VersusControl | None) -> Breach | None:
        if found is None or found.interval is None or found.verdict != "worse":
            return None
        if (least := min(map(abs, found.interval))) <= self.tolerance:
            return None
        name = "The payoff" if self.metric == "payoff" else f"The metric {self.metric!r}"
        return Breach(
            self.metric,
            f"{name} per {found.per} is {'lower' if found.difference < 0 else 'higher'} in the policy's "
            f"group than in the control's, by about {abs(found.difference):.3g} and at least {least:.3g}. "
            f"The tolerance is {self.tolerance:g}.",
        )
