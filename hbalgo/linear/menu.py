"""MENU: Shao, Linear Stochastic Bandits with Heavy-Tailed Payoffs (2019), Algorithm 3.2."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hbalgo.errors import InvalidInput
from hbalgo.facts import Facts
from hbalgo.linear.epochs import EpochPolicy
from hbalgo.linear.estimated import EstimatedLinearPolicy, OptionalBounds
from hbalgo.linear.gram import Gram
from hbalgo.linear.optimism import MomentSettings
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, Problem

# Medians of distances are often equal on paper, and then differ by rounding alone.
_TIED = 1 + 1e-10
# The estimate is one group's, so each further group costs a share of the data.
_FEW_GROUPS = 5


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
        self._theta = self._gram.solve(self._sums[self._chosen_group()])

    def _chosen_group(self) -> int:
        # ‖θ̂_j − θ̂_s‖_V is the V⁻¹ norm of the difference of the two groups' sums.
        return _most_central(self._gram.whiten(self._sums))

    def _noise_radius(self) -> float:
        settings = self.settings
        scale = math.pow(9 * self._dimension * settings.moment_bound, 1 / settings.moment_order)
        return scale * self._growth()

    def _published_radius(self) -> float:
        return super()._published_radius() * (3 if self._points else 1)

    def _state(self) -> dict[str, Any]:
        estimates = [self._gram.solve(sums).tolist() for sums in self._sums]
        return {**super()._state(), "group_estimates": estimates, "chosen_group": self._chosen_group()}


class EstimatedMenu(EstimatedLinearPolicy):
    """Median of means under optimism, for linear payoffs. Bounds that are left out are estimated.

    Each group has its own V, and a payoff goes to the group that knows least about its vector. After k
    payoffs of one vector the groups have one each, as after an epoch of the paper; but none has to wait.
    """

    name = "menu"
    with_bounds = Menu
    _confidence = 0.2

    def __init__(self, settings: OptionalBounds, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._sums = np.zeros((_FEW_GROUPS, self._dimension))
        self._estimates = np.zeros_like(self._sums)
        self._chosen = 0
        self._start()

    def _start(self) -> None:
        self._grams = [Gram(self._dimension, self._ridge) for _ in self._sums]
        self._gram = self._grams[self._chosen]

    def _fit(self, vector: Floats, payoff: float) -> None:
        norms = np.array([gram.norms(vector) for gram in self._grams])
        group = int(np.argmax(norms * _TIED >= norms.max()))
        self._grams[group].add(vector)
        self._sums[group] += payoff * vector
        self._estimates[group] = self._grams[group].solve(self._sums[group])
        self._points = self._observations // len(self._grams)
        apart = self._estimates[:, None] - self._estimates
        self._chosen = _least_median(np.vecdot(apart @ sum(gram.matrix for gram in self._grams), apart))
        self._gram, self._theta = self._grams[self._chosen], self._estimates[self._chosen].copy()

    def _noise_scale(self) -> float:
        return self._scale(self._errors)

    def _constants(self) -> dict[str, float]:
        return {**super()._constants(), "moment_bound": self._errors.value**self._order}

    def _arrays(self) -> Arrays:
        grams = [gram.arrays() for gram in self._grams]
        return {
            **super()._arrays(),
            **{f"group_{name}": np.array([gram[name] for gram in grams]) for name in grams[0]},
            "sums": self._sums,
            "estimates": self._estimates,
            "chosen": np.array(self._chosen),
        }

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._sums, self._estimates, self._chosen = arrays["sums"], arrays["estimates"], int(arrays["chosen"])
        for group, gram in enumerate(self._grams):
            gram.restore({name: arrays[f"group_{name}"][group] for name in gram.arrays()})
        self._gram = self._grams[self._chosen]

    def _state(self) -> dict[str, Any]:
        return {
            **super()._state(),
            "epochs": self._points,
            "epoch_length": len(self._grams),
            "groups": len(self._grams),
            "group_estimates": self._estimates.tolist(),
            "chosen_group": self._chosen,
        }


def _most_central(points: Floats) -> int:
    """The first of (k, d) points whose median distance to the others is least."""
    # Centred, so that ‖a‖² + ‖b‖² − 2⟨a, b⟩ keeps its digits for the points that can win.
    points = points - np.median(points, axis=0)
    squares = np.vecdot(points, points)
    return _least_median(squares[:, None] + squares - 2 * points @ points.T)


def _least_median(squared_distances: Floats) -> int:
    """The first row of a (k, k) table, which is overwritten, whose median distance to the others is least."""
    np.fill_diagonal(squared_distances, np.inf)
    squared_distances.sort(axis=1)
    others = len(squared_distances) - 1
    middle = squared_distances[:, [(others - 1) // 2, others // 2]]
    medians = np.sqrt(np.maximum(middle, 0)).mean(axis=1)
    return int(np.argmax(medians <= medians.min() * _TIED))
