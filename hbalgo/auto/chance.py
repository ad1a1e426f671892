"""The chance that a payoff is not 0: a logistic regression, so a baseline or a slot multiplies the odds."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import sigmoid
from hbalgo.auto.change import Surprises
from hbalgo.auto.regression import Regression
from hbalgo.offer import Floats


@dataclass
class Chance(Regression):
    stretch: ClassVar[int] = 16
    drift: ClassVar[float] = math.e - 2
    context_share: ClassVar[float] = c.ODDS_BY_CONTEXT / c.LOG_SIGNAL

    optimistic: bool = True

    def _begins_to_vary(self, payoffs: Floats) -> bool:
        paid = int(np.count_nonzero(payoffs))
        self.signal = c.LOG_SIGNAL
        self.level = math.log((paid + 1e-30) / (len(payoffs) - paid + 1e-30))
        return 0 < paid < len(payoffs)

    def _respond(self, fitted: Floats) -> Surprises:
        window, level = self.window, self.level
        paid, anchor = window.payoffs != 0, min(self.shared.weight, 16) + 0.1
        for _ in range(2):
            p = sigmoid(fitted + level)
            pull = window.fades @ (paid - p) + anchor * (self.level - level)
            level += min(max(pull / (window.fades @ (p * (1 - p)) + anchor), -2), 2)
        p = sigmoid(fitted + level)
        errors, variances = paid - p, p * (1 - p)
        # Newton's step, bounded where the model was sure and wrong. The mode stays where it is.
        curvatures = np.maximum(variances, np.abs(errors) / 10) + 1e-9
        window.targets, window.weights = fitted + level + errors / curvatures, curvatures * window.fades
        return Surprises(errors, variances + 1e-9, np.zeros(len(p)))
