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
            f"group than in the control's, by about {_rounded(found.difference)} and at least "
            f"{_rounded(least)}. The tolerance is {self.tolerance:,.12g}.",
        )


def _rounded(gap: float) -> str:
    """Its size to three digits, written out: an owner reads 1,250 more easily than 1.25e+03."""
    return format(float(f"{abs(gap):.3g}"), ",.12g")
