"""CRT: Medina and Yang, No-Regret Algorithms for Heavy-Tailed Linear Bandits (ICML 2016), Theorem 1."""

import math

from hbalgo.linear.optimism import MomentPolicy
from hbalgo.offer import Floats


class Crt(MomentPolicy):
    """Ridge regression on payoffs truncated once, on arrival: the baseline that TOFU improves on."""

    name = "crt"

    def _learn(self, vector: Floats, payoff: float) -> None:
        order = self.settings.moment_order
        self._moment.add(abs(payoff) ** order)
        self._regress(vector, payoff if abs(payoff) <= self._observations ** (1 / (2 * order)) else 0.0)

    def _noise_radius(self) -> float:
        settings = self.settings
        confidence = self._gram.log_volume - math.log(settings.delta)
        bias = settings.moment_bound**2 * math.log(settings.horizon)
        return 2 * math.sqrt(2 * self._points ** (1 / settings.moment_order) * (confidence + bias))
