"""The latest periods' returns as they were reported, for what means and covariances cannot tell."""

from collections.abc import Mapping, Sequence

import numpy as np

from hbalgo.allocation.arm_table import Arrays, Places
from hbalgo.offer import Floats

# With more, CVaR goes on guarding against a past crisis and is late for the next.
KEPT_PERIODS = 375


class RecentReturns:
    """A row for each period and a column for each arm of an `ArmTable`, with NaN for what is unknown."""

    def __init__(self) -> None:
        self._places: Mapping[str, int] = {}
        self._returns = np.zeros((0, 0), np.float32)

    def add(self, places: Mapping[str, int], at: Places, returns: Floats) -> None:
        earlier = self._returns if places is self._places else self.of(list(places))
        row = np.full(len(places), np.nan)
        row[at] = returns
        self._places, self._returns = places, np.vstack([earlier[1 - KEPT_PERIODS :], row], dtype=np.float32)

    def of(self, arms: Sequence[str]) -> Floats:
        at = np.array([self._places.get(arm, -1) for arm in arms], np.intp)
        returns = np.full((len(self._returns), len(arms)), np.nan)
        returns[:, at >= 0] = self._returns[:, at[at >= 0]]
        return returns

    def arrays(self) -> Arrays:
        return {"recent_returns": np.nan_to_num(self._returns), "recent_known": ~np.isnan(self._returns)}

    def restore(self, places: Mapping[str, int], arrays: Arrays) -> None:
        """The first release kept none."""
        self._places, self._returns = places, np.zeros((0, len(places)), np.float32)
        if "recent_returns" in arrays:
            self._returns = np.where(arrays["recent_known"], arrays["recent_returns"], np.float32("nan"))
