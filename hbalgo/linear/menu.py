"""MENU: Shao, Linear Stochastic Bandits with Heavy-Tailed Payoffs (2019), Algorithm 3.2."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.facts import Facts
from hbalgo.linear.epochs import EpochPolicy
from hbalgo.linear.optimism import MomentSettings
from hbalgo.offer import Floats
from hbalgo.policy import Problem

# Medians of distances are often equal on paper, and then differ by rounding alone.
_TIED = 1 + 1e-10


def _shortest_horizon(delta: float) -> int:
    return math.ceil(256 + 24 * math.log(math.e / delta))


class Menu(EpochPolicy):
    """Median of means under optimism: linear payoffs with a bounded central moment, on arms that repeat."""

    name = "menu"

    def __init__(self, settings: MomentSettings, problem: Problem) -> None:
        if settings.horizon < (shortest := _shortest_horizon(settings.delta)):
            raise InvalidInput(
                f"horizon: menu needs at least 256 + 24 ln(e/delta) = {shortest}, not {settings.horizon}"
            )
        groups = math.ceil(24 * math.log(math.e * settings.horizon / settings.delta))
        super().__init__(settings, problem, groups, groups)
        self._sums = np.zeros((groups, self._dimension))

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        horizon = max(facts.horizon, _shortest_horizon(MomentSettings.delta))
        return super().suggest(replace(facts, horizon=horizon))

    def _close_epoch(self, vector: Floats, group_means: Floats) -> None:
        self._add_point(vector)
        self._sums += group_means[:, None] * vector
        # ‖θ̂_j − θ̂_s‖_V is the V⁻¹ norm of the difference of the two groups' sums.
        central = _most_central(self._gram.whiten(self._sums))
        self._theta = self._gram.solve(self._sums[central])

    def _noise_radius(self) -> float:
        settings = self.settings
        scale = math.pow(9 * self._dimension * settings.moment_bound, 1 / settings.moment_order)
        return scale * self._growth()

    def _published_radius(self) -> float:
        return super()._published_radius() * (3 if self._points else 1)


def _most_central(points: Floats) -> int:
    """The first of (k, d) points whose median distance to the others is least."""
    # Centred, so that ‖a‖² + ‖b‖² − 2⟨a, b⟩ keeps its digits for the points that can win.
    points = points - np.median(points, axis=0)
    squares = np.vecdot(points, points)
    squared_distances = squares[:, None] + squares - 2 * points @ points.T
    np.fill_diagonal(squared_distances, np.inf)
    squared_distances.sort(axis=1)
    others = len(points) - 1
    middle = squared_distances[:, [(others - 1) // 2, others // 2]]
    medians = np.sqrt(np.maximum(middle, 0)).mean(axis=1)
    return int(np.argmax(medians <= medians.min() * _TIED))
