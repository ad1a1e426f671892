"""TOFU: Shao, Linear Stochastic Bandits with Heavy-Tailed Payoffs (2019), Algorithm 3.3 and Lemma 3.6.

The thesis truncates all past payoffs again in each round. But |u_iτ y_τ| ≤ ‖y_τ x_τ‖_{V⁻¹}, which only
falls, and the threshold never falls. Once that norm is under the threshold, y_τ x_τ can never be truncated
again and is folded into one running sum. The estimate is the same, and few rows stay.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.linear.optimism import MomentPolicy, MomentSettings
from hbalgo.offer import Floats
from hbalgo.policy import LearningWarning, Problem

# Under a true moment bound the expected number of rows is at most about d^(p/2) ln(2dT/δ).
MAX_KEPT_ROWS = 4096


class Tofu(MomentPolicy):
    """Truncation under optimism: linear payoffs with a bounded raw moment, on any arms."""

    name = "tofu"

    def __init__(self, settings: MomentSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._confidence = math.log(2 * self._dimension * settings.horizon / settings.delta)
        # y x of the observations that may still be truncated.
        self._rows: Floats = np.empty((0, self._dimension))
        self._folded_early = 0

    def _threshold(self) -> float:
        settings = self.settings
        return math.pow(settings.moment_bound / self._confidence, 1 / settings.moment_order) * self._growth()

    def _noise_radius(self) -> float:
        return 4 * math.sqrt(self._dimension) * self._confidence * self._threshold()

    def _learn(self, vector: Floats, payoff: float) -> None:
        self._moment.add(abs(payoff) ** self.settings.moment_order)
        self._add_point(vector)
        threshold = self._threshold()
        self._fold(np.concatenate([self._rows, payoff * vector[None]]), threshold)
        if not len(self._rows):
            self._theta = self._gram.solve(self._sums)
            return
        root = self._gram.inverse_root()
        terms = self._rows @ root
        self._theta = root @ (root @ self._sums + terms.sum(axis=0, where=np.abs(terms) <= threshold))

    def _fold(self, rows: Floats, threshold: float) -> None:
        norms = self._gram.norms(rows)
        kept = norms > threshold
        if np.count_nonzero(kept) > MAX_KEPT_ROWS:
            kept[norms.argmin()] = False
            self._folded_early += 1
        self._sums += rows[~kept].sum(axis=0)
        self._rows = rows[kept]

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {**super()._arrays(), "rows": self._rows, "folded_early": np.array(self._folded_early)}

    def _restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super()._restore(arrays)
        self._rows, self._folded_early = arrays["rows"], int(arrays["folded_early"])

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "threshold": self._threshold(), "kept_observations": len(self._rows)}

    def _warnings(self) -> list[LearningWarning]:
        warnings = super()._warnings()
        if self._folded_early:
            message = (
                f"More than {MAX_KEPT_ROWS:,} payoffs were large enough to be truncated, so the smallest "
                f"{self._folded_early:,} of them were learned whole. `moment_bound` is probably too small."
            )
            warnings.append(LearningWarning("truncation_limit_reached", message))
        return warnings
