"""The constants of MENU and TOFU, taken from the data where they are not given.

    β = s √(c ln(T/δ)) n^((2−p)/(2p)) + √λ S

s is the spread of the errors of prediction, T the number of observations so far, and S is large enough for
an arm that was never tried to look better than the usual payoff.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from hbalgo.assumptions import estimable
from hbalgo.estimating import USUAL_ORDER, Estimating
from hbalgo.linear.gram import Gram
from hbalgo.linear.optimism import LinearPolicy, MomentSettings, growth
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, Problem
from hbalgo.settings import Settings, same_setting
from hbalgo.spread import Spread

# Of the first vector's squared length. Shrinking θ̂ towards 0 would favour the arms that were played most
# where payoffs are far above 0, and those played least where they are far below.
_RIDGE_SHARE = 1e-6
_SMALLEST_RIDGE = 1e-30
# An arm that was never tried is hoped to pay so many times the spread of the payoffs.
_HOPE = 2.0


@dataclass(frozen=True, kw_only=True)
class OptionalBounds(Settings):
    theta_bound: float | None = estimable(MomentSettings, "theta_bound")
    delta: float = same_setting(MomentSettings, "delta")
    ridge: float | None = same_setting(
        MomentSettings, "ridge", " Default: 1 if all four bounds are given, else estimated.", default=None
    )
    exploration: float = same_setting(MomentSettings, "exploration")
    moment_order: float | None = estimable(MomentSettings, "moment_order")
    moment_bound: float | None = estimable(MomentSettings, "moment_bound")
    horizon: int | None = estimable(MomentSettings, "horizon")


class EstimatedLinearPolicy(Estimating[OptionalBounds], LinearPolicy[OptionalBounds]):
    """A subclass keeps `_theta` and `_gram` up to date."""

    settings_type = OptionalBounds
    # c in the radius.
    _confidence: ClassVar[float]

    def __init__(self, settings: OptionalBounds, problem: Problem) -> None:
        super().__init__(settings, problem, settings.ridge or 1.0)
        self._order = settings.moment_order or USUAL_ORDER
        self._payoffs, self._errors = Spread(self._order), Spread(self._order)
        self._ridge = settings.ridge or 1.0
        # Σ ‖x‖² of the chosen vectors.
        self._lengths = 0.0

    @abstractmethod
    def _fit(self, vector: Floats, payoff: float) -> None:
        """Take a payoff that the constants have already counted."""

    def _start(self) -> None:
        """Begin V anew from `_ridge`."""
        self._gram = Gram(self._dimension, self._ridge)

    def _learn(self, vector: Floats, payoff: float) -> None:
        length = float(vector @ vector)
        if not self._lengths and length and self.settings.ridge is None:
            self._ridge = max(_RIDGE_SHARE * length, _SMALLEST_RIDGE)
            self._start()
        self._lengths += length
        whitened = self._gram.whiten(vector)
        # So divided, an error has the noise's size however little was known of the arm.
        self._errors.add(float(payoff - vector @ self._theta) / math.sqrt(1 + whitened @ whitened), payoff)
        self._payoffs.add(payoff, payoff)
        self._fit(vector, payoff)

    def _scale(self, spread: Spread) -> float:
        """The p-th root of `moment_bound`, for which `spread` stands in."""
        bound = self.settings.moment_bound
        return spread.value if bound is None else math.pow(bound, 1 / self._order)

    def _noise_scale(self) -> float:
        return self._errors.value

    def _horizon(self) -> int:
        return self.settings.horizon or max(self._observations, 1)

    def _theta_bound(self) -> float:
        arm_length = math.sqrt(max(self._lengths / max(self._observations, 1), _SMALLEST_RIDGE))
        return self.settings.theta_bound or _HOPE * self._payoffs.value / arm_length

    def _radius(self) -> float:
        settings = self.settings
        width = math.sqrt(self._confidence * math.log(self._horizon() / settings.delta))
        noise = self._noise_scale() * width * growth(self._points, self._order)
        return settings.exploration * (noise + math.sqrt(self._ridge) * self._theta_bound())

    def _constants(self) -> dict[str, float]:
        return {
            "moment_order": self._order,
            "horizon": self._horizon(),
            "theta_bound": self._theta_bound(),
            "ridge": self._ridge,
        }

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "estimated": self._estimated()}

    def _arrays(self) -> Arrays:
        return {
            **super()._arrays(),
            **self._payoffs.arrays("payoffs"),
            **self._errors.arrays("errors"),
            "scales": np.array([self._ridge, self._lengths]),
        }

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._payoffs.restore(arrays, "payoffs")
        self._errors.restore(arrays, "errors")
        self._ridge, self._lengths = arrays["scales"].tolist()
