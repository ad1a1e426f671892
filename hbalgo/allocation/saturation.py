"""Notices an arm whose return falls as its own weight rises, as an advertising channel's does.

Such an arm's return says what it made at the weight that it had, and not what equal weights would have made.
"""

import numpy as np

from hbalgo.allocation.arm_table import ArmTable, Arrays
from hbalgo.allocation.period import Period
from hbalgo.allocation.track import FEWEST_PERIODS

# In standard deviations of the arm's return, so that one crash proves nothing.
_CLIP, _UNCLIPPED_PERIODS = 3.0, 5
# Weights follow past returns. Even where they change nothing, that gives the slope's t statistic the law of
# Dickey and Fuller's, which is about normal with this mean and a deviation below 1.
_CHANCE_T = -1.5
# How far below that is proof, for all arms together or for one, which needs more among many.
_EVIDENCE, _FOR_MANY = 3.0, 0.25
# The law is not exact, so more arms than this add nothing to their mean's evidence.
_MOST_POOLED = 5
# A weight must vary by one of these, outright or as a share of itself. One that merely drifts with its
# price varies less, and shows only that prices rebound.
_LEAST_DEVIATION, _LEAST_SHARE = 0.015, 0.15


class Saturation:
    """For each arm, a regression of its return above the others' on its weight."""

    def __init__(self) -> None:
        self.table = ArmTable("saturation", count=1, weight=1, gap=1, weights=1, gaps=1, products=1)

    def update(self, period: Period) -> None:
        payoffs = period.payoffs or {}
        if len(arms := sorted(payoffs.keys() & period.weights.keys())) < 2:
            return
        table, returns = self.table, np.array([payoffs[arm] for arm in arms])
        at = table.admit(arms)
        count = table["count"][at] + 1
        reach = np.where(count > _UNCLIPPED_PERIODS, _CLIP * np.sqrt(table["gaps"][at] / count), 0)
        reach[reach == 0] = np.inf
        surprise = np.clip(returns - returns.mean() - table["gap"][at], -reach, reach)
        shift = np.array([period.weights[arm] for arm in arms]) - table["weight"][at]
        table["count"][at] = count
        table["weight"][at] += shift / count
        table["gap"][at] += surprise / count
        for key, product in (("weights", shift**2), ("gaps", surprise**2), ("products", shift * surprise)):
            table[key][at] += product * (1 - 1 / count)

    def plainest_arm(self) -> str | None:
        """None unless the data show it."""
        count, weights, gaps = self.table["count"], self.table["weights"], self.table["gaps"]
        least = np.clip(_LEAST_SHARE * self.table["weight"], 1e-6, _LEAST_DEVIATION)
        varied = (count >= FEWEST_PERIODS) & (weights > count * least**2) & (gaps > 1e-200)
        if not len(at := np.flatnonzero(varied)):
            return None
        correlations = self.table["products"][at] / np.sqrt(weights[at] * gaps[at])
        evidence = _CHANCE_T - np.arctanh(correlations.clip(-0.999, 0.999)) * np.sqrt(count[at] - 3)
        # Arms are measured against each other, so two of them are one piece of evidence.
        together = evidence.mean() * np.sqrt(np.clip(len(at) - 1, 1, _MOST_POOLED))
        if max(evidence.max() - _FOR_MANY * np.log(len(count)), together) < _EVIDENCE:
            return None
        return list(self.table.places)[int(at[evidence.argmax()])]

    def arrays(self) -> Arrays:
        return self.table.arrays()

    def restore(self, arrays: Arrays) -> None:
        self.table.restore(arrays)
