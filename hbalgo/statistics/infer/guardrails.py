"""Limits on how much worse than the control the policy's group may be.

A test begins with each stretch of the log, so that a long good run cannot hide later harm. The tests' shares
of the error rate add up to 1, which bounds the chance of any false stop however long the experiment runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hbalgo.facts import Goal
from hbalgo.statistics.accumulate.groups import PAYOFF, SEEN, UNITS, GroupTotals
from hbalgo.statistics.accumulate.summary import Summary
from hbalgo.statistics.infer.contrast import Differences
from hbalgo.statistics.intervals import LEVEL, TIGHTEST_AT


@dataclass(frozen=True)
class Breach:
    metric: str
    message: str


@dataclass(frozen=True)
class Guardrail:
    """`metric` is "payoff" or a metric's name."""

    metric: str
    tolerance: float = 0.0
    goal: Goal = "maximize"


def breached(summary: Summary, guardrails: Sequence[Guardrail], armed_at: float = 0.0) -> Breach | None:
    """The first that is shown to be breached since `armed_at`. All looks at all share one error rate."""
    if not guardrails or armed_at > summary.groups.armed_at:
        return None
    for guardrail in guardrails:
        column = PAYOFF if guardrail.metric == "payoff" else summary.metrics.columns.get(guardrail.metric)
        if column and (found := breach(summary.groups, column, guardrail, (1 - LEVEL) / len(guardrails))):
            return found
    return None


def breach(groups: GroupTotals, column: int, guardrail: Guardrail, risk: float = 1 - LEVEL) -> Breach | None:
    values, units, seen = map(groups.since_each_start, (column, UNITS, SEEN))
    worse = -1 if guardrail.goal == "maximize" else 1
    found = Differences(values, units, seen, worse * guardrail.tolerance)
    harms = worse * found.values
    for window in np.flatnonzero(found.known & (harms - guardrail.tolerance > 2 * found.errors)).tolist():
        # Only one side of the interval can stop the policy, so it may have twice the risk.
        share = 2 * _share_of_risk(groups.starts[window + 1] - groups.starts[1])
        # A later test is for harm that shows soon. The first will find what is slow.
        margins = found.margin(window, share * risk, TIGHTEST_AT / 3 if window else TIGHTEST_AT)
        if margins is None or (least := harms[window] - margins[0]) <= guardrail.tolerance:
            continue
        name = "The payoff" if guardrail.metric == "payoff" else f"The metric {guardrail.metric!r}"
        per, verb = "unit" if groups.has_units else "decision", "has lately been" if window else "is"
        return Breach(
            guardrail.metric,
            f"{name} per {per} {verb} {'lower' if guardrail.goal == 'maximize' else 'higher'} in the "
            f"policy's group than in the control's, by about {_rounded(harms[window])} and at least "
            f"{_rounded(least)}. The tolerance is {guardrail.tolerance:,.12g}.",
        )
    return None


def _share_of_risk(stretch: int) -> float:
    """Half for the test that begins when the guardrail is armed. The others' add up to the other half."""
    return float((8 / (7 + stretch)) ** 0.5 - (8 / (8 + stretch)) ** 0.5) / 2 if stretch else 0.5


def _rounded(gap: float) -> str:
    """To three digits, written out: an owner reads 1,250 more easily than 1.25e+03."""
    return format(float(f"{gap:.3g}"), ",.12g")
