"""The size of a payoff that is not 0: Huber's regression, and a correction for tails that differ.

The regression is of the payoff itself, or of its logarithm where payoffs are purchases. Alone, it would seek
something near the best median. Every threshold is a multiple of something measured, so no unit matters.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, neighbourhoods, quantile, within
from hbalgo.auto.change import Surprises
from hbalgo.auto.regression import Regression
from hbalgo.auto.tails import Tails
from hbalgo.auto.window import Window
from hbalgo.offer import Floats

_LEAST_DISTANCE = 1e-60


@dataclass
class Size(Regression):
    """`link` is 0 for the payoff itself, and otherwise the sign of the payoffs whose logarithm is taken."""

    stretch: ClassVar[int] = 4
    drift: ClassVar[float] = 0.5

    link: int = 0
    tails: Tails = field(default_factory=Tails)

    def _linked(self, payoffs: Floats) -> Floats:
        if not self.link:
            return payoffs
        # A refund says nothing of a purchase's size. It counts in the tail.
        usual = self.link * payoffs > 0
        logarithms = np.log(np.abs(payoffs))
        return np.where(usual, logarithms, quantile(logarithms, 0.5))

    def _begins_to_vary(self, payoffs: Floats) -> bool:
        """A lone payoff that differs from several others may be absurd, and nothing can tell yet."""
        values = self._linked(payoffs)
        self.level = quantile(values, 0.5)
        return int(np.count_nonzero(np.abs(values - self.level) > _LEAST_DISTANCE)) > (len(values) > 2)

    def _respond(self, fitted: Floats) -> Surprises:
        window, values = self.window, self._linked(self.window.payoffs)
        median, known = quantile(values, 0.5), min(float(self.shared.baseline.weights.sum()), 16)
        distances, fitted = values - median, fitted - quantile(fitted, 0.5)
        # While there are too few payoffs for a robust scale, the largest counts as twice the second.
        bound = 2 * np.sort(np.abs(distances))[-2 if len(distances) > 2 else -1]
        if known:
            bound = max(bound, float(np.ptp(fitted)) + c.HUBER * self.noise**0.5)
        fitted, bounded = within(fitted, bound), within(distances, bound)
        # The running median follows a baseline that jumps, and ignores a payoff that does.
        order, centres = window.times.argsort(kind="stable"), fitted.copy()
        nearby = np.sort((bounded - fitted)[order][neighbourhoods(len(order), c.NEIGHBOURS)])
        centres[order] += nearby[:, (nearby.shape[1] - 1) // 2]
        residuals = bounded - centres

        # Huber's second proposal. Payoffs that equal the median must not pull the threshold down.
        varied = np.abs(distances) > _LEAST_DISTANCE
        left = max(1 - (1 + self.shared.freedom) / max(self.shared.weight, len(window)), 0.5 / len(window))
        threshold = (
            c.HUBER * quantile(np.abs(residuals[varied]), 0.8) if np.count_nonzero(varied) > 16 else bound
        )
        for _ in range(3):
            squares = float((within(residuals, threshold) ** 2).sum()) / left + known * self.noise
            threshold = c.HUBER * math.sqrt(squares / (np.count_nonzero(varied) + known + 1e-9))
        clipped = within(residuals, threshold)
        # Late rows outlast their neighbours in the window. Alone, a run of timeouts would pass for a jump.
        stranded = (window.times < self.shared.baseline.settled_until) & (window.weights > 0)
        stranded[len(window) // 2 :] = False
        window.targets = np.where(stranded, window.targets, median + centres + clipped)
        window.weights = window.fades.copy()
        spread = float(fitted.var() + clipped.var()) if known else float((centres + clipped).var())
        least = max(1e-12 * (spread + 1e-12 * median**2), _LEAST_DISTANCE**2)
        self.noise = max((squares + spread) / (len(window) + known), least)
        self.signal = c.LOG_SIGNAL if self.link else max(spread, self.noise)
        deviation = self.noise**0.5
        beyond = self.link * np.expm1(within(distances - centres, 100)) if self.link else distances - centres
        return Surprises(within(clipped / deviation, 2 * c.HUBER), np.ones(len(window)), beyond / deviation)

    def _excesses(self, rows: Window) -> Floats:
        """What the regression leaves out of each payoff: in its unit, or as a multiple of its prediction."""
        if not self.link:
            return rows.payoffs - rows.targets
        predicted = rows.levels + self._fitted(rows)
        ratios: Floats = self.link * rows.payoffs * np.exp(-within(predicted, 150)) - 1
        return ratios - (rows.targets - predicted)

    def _settle(self, leaving: Window) -> None:
        self.tails = self.tails.joined(leaving, self._excesses(leaving), self._excesses(self.window))
        super()._settle(leaving)

    def _restart(self, column: int, since: Integers) -> float:
        self.tails.forget(column)
        window, others = (
            self.window,
            (self.window.ids != column) & (self.window.numbers >= self.change.since(column)),
        )
        residuals = self._linked(window.payoffs) - self._fitted(window)
        if not (since.any() and others.any()):
            return 0.0
        return quantile(residuals[since], 0.5) - quantile(residuals[others], 0.5)

    def tail_effects(self, width: int, direction: float) -> tuple[float, Floats]:
        """The mean excess, and (width,) how far it differs where each column is above 0."""
        if not (self.varies and len(self.window)):
            return 0.0, np.zeros(width)
        excesses = self._excesses(self.window)
        return self.tails.joined(self.window, excesses, excesses).effects(width, direction * (self.link or 1))

    def fade(self, factor: float) -> None:
        super().fade(factor)
        self.tails.sums *= factor
