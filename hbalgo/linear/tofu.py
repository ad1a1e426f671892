"""TOFU: Shao, Linear Stochastic Bandits with Heavy-Tailed Payoffs (2019), Algorithm 3.3 and Lemma 3.6."""

import math
from typing import Any

import numpy as np

from hbalgo.linear.estimated import EstimatedLinearPolicy, OptionalBounds
from hbalgo.linear.optimism import MomentPolicy, MomentSettings, growth
from hbalgo.linear.truncation import Truncation
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, LearningWarning, Problem

# Under a true moment bound the expected number of rows is at most about d^(p/2) ln(2dT/δ).
MAX_KEPT_ROWS = 4096

# An estimated threshold is so many times the spread of the payoffs.
_THRESHOLD = 1.0
# It can fall, so a row is folded only well under it, and only once later payoffs have had their say.
_FOLDED_BELOW = 0.5
_SPARED_ROWS = 50


class Tofu(MomentPolicy):
    """Truncation under optimism: linear payoffs with a bounded raw moment, on any arms."""

    name = "tofu"

    def __init__(self, settings: MomentSettings, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._confidence = math.log(2 * self._dimension * settings.horizon / settings.delta)
        self._kept = Truncation(self._dimension, MAX_KEPT_ROWS)

    def _threshold(self) -> float:
        settings = self.settings
        return math.pow(settings.moment_bound / self._confidence, 1 / settings.moment_order) * self._growth()

    def _noise_radius(self) -> float:
        return 4 * math.sqrt(self._dimension) * self._confidence * self._threshold()

    def _learn(self, vector: Floats, payoff: float) -> None:
        self._moment.add(abs(payoff) ** self.settings.moment_order)
        self._add_point(vector)
        # The threshold never falls.
        threshold = self._threshold()
        if self._kept.add(self._gram, vector, payoff, threshold) > threshold:
            self._theta, _ = self._kept.estimate(self._gram, threshold)
        else:
            self._theta = self._kept.whole_estimate(self._gram)

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), **self._kept.arrays()}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._kept.restore(arrays)

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), **self._kept.state(self._gram, self._threshold(), self.problem.sign)}

    def _warnings(self) -> list[LearningWarning]:
        return super()._warnings() + _limit_warnings(self._kept, " `moment_bound` is probably too small.")


class EstimatedTofu(EstimatedLinearPolicy):
    """Truncation under optimism, for linear payoffs on any arms. Bounds that are left out are estimated."""

    name = "tofu"
    with_bounds = Tofu
    _confidence = 0.5

    def __init__(self, settings: OptionalBounds, problem: Problem) -> None:
        super().__init__(settings, problem)
        self._kept = Truncation(self._dimension, MAX_KEPT_ROWS)
        self._withheld = np.zeros(self._dimension)

    def _threshold(self) -> float:
        return _THRESHOLD * self._scale(self._payoffs) * growth(self._points, self._order)

    def _fit(self, vector: Floats, payoff: float) -> None:
        self._add_point(vector)
        threshold = self._threshold()
        if self._kept.add(self._gram, vector, payoff, _FOLDED_BELOW * threshold, _SPARED_ROWS) > threshold:
            self._theta, self._withheld = self._kept.estimate(self._gram, threshold)
        else:
            self._theta, self._withheld = self._kept.whole_estimate(self._gram), np.zeros(self._dimension)

    def _radii(self, vectors: Floats) -> Floats:
        """The paper's radius is wide enough for all that truncation can take away, and this one is not.

        So an arm is owed what was taken from it, or the one with the largest payoffs would look the worst.
        """
        return super()._radii(vectors) + np.maximum(vectors @ self._withheld, 0)

    def _constants(self) -> dict[str, float]:
        moment = self._payoffs.value**self._order
        return {**super()._constants(), "moment_bound": moment, "noise_scale": self._noise_scale()}

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), **self._kept.arrays(), "withheld": self._withheld}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._kept.restore(arrays)
        self._withheld = arrays["withheld"]

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), **self._kept.state(self._gram, self._threshold(), self.problem.sign)}

    def _warnings(self) -> list[LearningWarning]:
        return _limit_warnings(self._kept)


def _limit_warnings(kept: Truncation, advice: str = "") -> list[LearningWarning]:
    if not kept.folded_early:
        return []
    message = (
        f"More than {MAX_KEPT_ROWS:,} payoffs were large enough to be truncated, so the smallest "
        f"{kept.folded_early:,} of them were learned whole.{advice}"
    )
    return [LearningWarning("truncation_limit_reached", message)]
