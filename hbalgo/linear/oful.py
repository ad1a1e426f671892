"""OFUL: Abbasi-Yadkori, Pál and Szepesvári (2011), as in Algorithm 3.1 of Shao's thesis."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hbalgo.assumptions import scale_setting
from hbalgo.facts import Facts
from hbalgo.linear.optimism import LinearSettings, OptimisticPolicy
from hbalgo.offer import Floats
from hbalgo.policy import Arrays, LearningWarning

# A bound that was copied to a few digits is not a broken one.
_LENGTH_SLACK = 1.01


@dataclass(frozen=True, kw_only=True)
class OfulSettings(LinearSettings):
    noise_scale: float = scale_setting("The noise is R-sub-Gaussian: for Gaussian noise, R is its deviation.")
    arm_bound: float = scale_setting("A bound D on the length of an arm's feature vector.")


class Oful(OptimisticPolicy[OfulSettings]):
    """Optimism on plain ridge regression: linear payoffs with light tails."""

    name = "oful"
    settings_type = OfulSettings
    _longest_arm = 0.0

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        return {
            "noise_scale": facts.noise_scale,
            "arm_bound": facts.arm_bound,
            "theta_bound": facts.theta_bound,
        }

    def _learn(self, vector: Floats, payoff: float) -> None:
        self._longest_arm = max(self._longest_arm, math.sqrt(vector @ vector))
        # These terms add up to the ridge objective at its minimum, which is at most Σ noise² + λS².
        whitened = self._gram.whiten(vector)
        self._moment.add(float((payoff - vector @ self._theta) ** 2 / (1 + whitened @ whitened)))
        self._regress(vector, payoff)

    def _noise_radius(self) -> float:
        settings = self.settings
        volume = 1 + self._points * settings.arm_bound**2 / settings.ridge
        return settings.noise_scale * math.sqrt(self._dimension * math.log(volume / settings.delta))

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "longest_arm": np.array(self._longest_arm)}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._longest_arm = float(arrays["longest_arm"])

    def _warnings(self) -> list[LearningWarning]:
        settings = self.settings
        shrinkage = settings.ridge * settings.theta_bound**2 / max(self._points, 1)
        warnings = self._moment.warnings("noise_scale", settings.noise_scale**2 + shrinkage)
        if self._longest_arm > _LENGTH_SLACK * settings.arm_bound:
            message = (
                f"A chosen arm had length {self._longest_arm:.3g}, but `arm_bound` is "
                f"{settings.arm_bound:.3g}, so the policy's guarantee does not hold."
            )
            warnings.append(LearningWarning("arm_bound_exceeded", message))
        return warnings
