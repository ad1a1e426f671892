"""Notices prices and percentages that were sent in place of returns."""

import numpy as np

from hbalgo.allocation.arm_table import ArmTable, Arrays
from hbalgo.allocation.period import Period
from hbalgo.policy import LearningWarning

_DECAY = 0.99
_LARGE = 0.5
# Of an arm's recent returns other than 0. One bad print, or two, is not enough.
_SUSPECT_SHARE, _FEWEST_LARGE = 0.25, 2.5
# Stands for the whole allocation among the arms.
_TOTAL = ""


class Misreadings:
    def __init__(self) -> None:
        self.table = ArmTable("misreadings", seen=1, large=1, negative=1)

    def update(self, period: Period) -> None:
        payoffs = period.payoffs or {_TOTAL: period.total}
        arms = sorted(payoffs)
        values = self.table.spread(self.table.admit(arms), np.array([payoffs[arm] for arm in arms]))
        for key, found in {
            "seen": values != 0,
            "large": np.abs(values) > _LARGE,
            "negative": values < 0,
        }.items():
            self.table[key] = self.table[key] * _DECAY + found

    def warnings(self) -> list[LearningWarning]:
        seen, large, negative = self.table["seen"], self.table["large"], self.table["negative"]
        suspect = (large > _SUSPECT_SHARE * seen) & (large > _FEWEST_LARGE)
        if not suspect.any():
            return []
        arm = list(self.table.places)[suspect.argmax()]
        subject = "The totals" if arm == _TOTAL else f"The returns of {arm!r}"
        if (others := int(suspect.sum()) - 1) > 0:
            subject += f" and of {others} more"
        if negative[suspect].sum() < 0.02 * seen[suspect].sum():
            code, look = "returns_look_like_prices", "are large and hardly ever negative, as prices are"
        else:
            code, look = "returns_look_like_percentages", f"often pass ±{_LARGE:.0%}, as percentages would"
        message = (
            f"{subject} {look}. Send each period's change as a fraction, such as 0.01 for a rise from "
            "100 to 101: `cost` and `risk_aversion` are weighed on that scale."
        )
        return [LearningWarning(code, message)]

    def arrays(self) -> Arrays:
        return self.table.arrays()

    def restore(self, arrays: Arrays) -> None:
        self.table.restore(arrays)
