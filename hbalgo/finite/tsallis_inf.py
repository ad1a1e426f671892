"""Tsallis-INF: Zimmert and Seldin (2021), with importance-weighted estimates. It never skips a loss."""

import numpy as np

from hbalgo.finite.opttinf import ScaledLossPolicy, ScaledLossSettings
from hbalgo.policy import Arrays, LearningWarning


class TsallisInf(ScaledLossPolicy[ScaledLossSettings]):
    """Losses between 0 and `loss_scale`, stochastic or adversarial."""

    name = "tsallis-inf"
    settings_type = ScaledLossSettings
    _out_of_range = 0

    def _weigh(self, loss: float, probability: float, offered: int) -> bool:
        self._out_of_range += not 0 <= loss <= 1
        return True

    def _arrays(self) -> Arrays:
        return {**super()._arrays(), "out_of_range": np.array(self._out_of_range)}

    def _restore(self, arrays: Arrays) -> None:
        super()._restore(arrays)
        self._out_of_range = int(arrays["out_of_range"])

    def _warnings(self) -> list[LearningWarning]:
        warnings = super()._warnings()
        if self._out_of_range:
            message = (
                f"{self._out_of_range:,} of {self._tally.rounds:,} losses were not between 0 and "
                "`loss_scale`, so the policy's guarantee does not hold. `opttinf` allows heavy tails."
            )
            warnings.append(LearningWarning("loss_out_of_range", message))
        return warnings
