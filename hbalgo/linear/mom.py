"""MoM: Medina and Yang, No-Regret Algorithms for Heavy-Tailed Linear Bandits (ICML 2016)."""

import math

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.linear.epochs import EpochPolicy
from hbalgo.linear.optimism import MomentSettings
from hbalgo.offer import Floats
from hbalgo.policy import Problem


class Mom(EpochPolicy):
    """Ridge regression on each epoch's median of means: the baseline that MENU improves on."""

    name = "mom"

    def __init__(self, settings: MomentSettings, problem: Problem) -> None:
        order = settings.moment_order
        self._planned_epochs = math.pow(settings.horizon, 2 * (order - 1) / (3 * order - 2))
        # A quotient that is whole on paper must not be rounded up for its last digit.
        length = math.ceil(settings.horizon / self._planned_epochs * (1 - 1e-14))
        groups = math.floor(8 * math.log(2 / settings.delta))
        if length < groups:
            raise InvalidInput(
                f"horizon: {settings.horizon} gives mom epochs of {length} payoffs, too few for its "
                f"{groups} groups; raise `horizon` or `delta`"
            )
        super().__init__(settings, problem, length, groups)

    def _close_epoch(self, vector: Floats, group_means: Floats) -> None:
        self._regress(vector, float(np.median(group_means)))

    def _noise_radius(self) -> float:
        order, delta, epochs = self.settings.moment_order, self.settings.delta, self._planned_epochs
        error = math.pow(12 * self.settings.moment_bound, 1 / order) * math.pow(
            8 * math.log(2 * epochs / delta) / self._length, (order - 1) / order
        )
        spread = math.sqrt(2 * (math.log(epochs / delta) + self._gram.log_volume))
        return error * (spread + math.sqrt(self._points))
