"""What ids, vectors, arms' features, matches and slots add to a payoff, whatever the context.

The latest observations stay whole in a window. Each refit splits their payoffs anew, takes out the baseline
and solves the regression: one step towards the estimator's fixed point. Older ones are running sums.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Mask, padded
from hbalgo.auto.baseline import Baseline, Contrasts, Pooled
from hbalgo.auto.columns import Columns
from hbalgo.auto.noise import Noise, Split
from hbalgo.auto.regression import Regression, expected_variances
from hbalgo.auto.rows import Window
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import (
    BARE_ID,
    CATEGORY,
    COORDINATE,
    DESCRIBED_ID,
    MATCH,
    NUMBER,
    SLOT,
    TAG,
    VECTOR,
    made,
    vector_keys,
)
from hbalgo.offer import Floats


class Residuals(NamedTuple):
    """(n,) of the bodies before a refit, with the baseline and without; and of bodies and tails after it."""

    errors: Floats
    surprises: Floats
    bodies: Floats
    tails: Floats


class Shared(Saved):
    """With D columns.

    Attributes:
        count: the observations' summed weight.
        covariance: (D, D) of the effects.
        doubt: the variance of the noise that exploring allows for.
        squares: (D,) squared residuals of the rows that have left the window, summed by column.
        first_level: the baseline when the experiment began.
        fall: how far the baseline is below its recent peak, in standard deviations of the noise.
    """

    stored = names(
        columns="columns",
        window="window",
        noise="noise",
        baseline="baseline",
        regression="regression",
        count="count",
        covariance="covariance",
        doubt="doubt",
        squares="squares",
        first_level="first_level",
        fall="fall",
    )

    def __init__(self, dimension: int) -> None:
        self.columns = Columns(
            {
                (BARE_ID, DESCRIBED_ID): c.ID_COLUMNS,
                (CATEGORY, TAG, NUMBER, COORDINATE): c.ARM_COLUMNS,
                (MATCH,): c.MATCH_COLUMNS,
                (SLOT,): c.SLOT_COLUMNS,
            }
        )
        self.columns.append(made(np.arange(dimension), vector_keys(dimension), VECTOR, VECTOR).labels[:, :3])
        self.window, self.noise, self.baseline = Window(), Noise(), Baseline()
        self.regression = Regression(self.columns, dimension)
        self.covariance, self.squares = np.zeros((0, 0)), np.zeros(0)
        self.count = self.doubt = self.first_level = self.fall = 0.0

    @property
    def variance(self) -> float:
        """Of the bodies' noise."""
        return float(self.regression.variances[0])

    def expected_ratios(self) -> Floats:
        """(kinds,) the prior variance of the terms of each kind, over the noise's."""
        variances = expected_variances(self.regression.signal, self.noise.lean[1])
        return (variances[:, 0] + variances[:, 1]) / self.variance

    def add(self, rows: Floats, **arrays: NDArray[Any]) -> None:
        """Take (n, D) rows, with the other arrays of a `Window`."""
        width = rows.shape[1]
        self.regression.note(rows)
        self.squares = padded(self.squares, width)
        self.noise.extremes.widen(width)
        self.baseline.note(arrays["times"], 2 + width)
        self.window.extend(values=rows, **arrays)
        self.window.keep(self.window.times.argsort())

    def refit(self, new: int) -> Residuals | None:
        """Returns the residuals of the newest rows in their order of arrival, once payoffs have a scale."""
        window, noise, regression = self.window, self.noise, self.regression
        fitted = (window.values - window.values[0]) @ regression.coefficients[:, 0] + window.offsets
        split = noise.split(window, fitted, regression.freedom, self._plays)
        rows = np.column_stack([split.bodies - window.offsets, split.tails, window.values])
        pooled = self.baseline.pooled(window.times, window.weights, rows, noise.tails(split.extreme_tails))
        self.count = float(pooled.counts.sum())
        residuals = self._regress(rows, pooled) if noise.ready else None
        arrivals = window.times.imag.argsort()
        if len(window) > c.LATEST:
            self._fold(
                rows, split, window.times.imag <= window.times.imag[arrivals[-1]] - c.LATEST, residuals
            )
        return residuals and Residuals(*(each[arrivals[-new:]] for each in residuals))

    def _plays(self, arm: int) -> float:
        """Of an arm without a column, as far as the window shows."""
        (column,) = self.columns.find(np.array([arm]))
        share = self.regression.centre[column] if column >= 0 else np.mean(self.window.arms == arm)
        return max(float(share) * self.count, 1.0)

    def _regress(self, rows: Floats, pooled: Pooled) -> Residuals:
        regression, contrasts = self.regression, Contrasts(pooled.counts, pooled.means)
        before = regression.residual()
        # The noise is at least what is left within the stretches.
        variance = max(
            self.variance,
            float(before @ pooled.scatter @ before) / self.count,
            (1e-6 * self.noise.fence) ** 2,
            TINY,
        )
        # Where few payoffs are not 0, each of those is many standard deviations, and is no jump.
        jump = c.JUMP * max(self.noise.clip**2 / variance, c.CLIP**2)
        weights = self.baseline.weigh((contrasts.values @ before) ** 2 / variance, contrasts.spans, jump)
        weighted = contrasts.values * np.sqrt(weights)[:, None]
        inverses = regression.fit(
            pooled.scatter + weighted.T @ weighted, contrasts.mean[2:], self.count, self.noise
        )

        after = regression.residual()
        earlier, levels = (contrasts.levels(each, 1 - weights) for each in (before, after))
        recent = pooled.counts[::-1].cumsum()[::-1] - pooled.counts < c.UNREST_LIFE
        course = contrasts.levels(after, self.baseline.surely_moved(weights, contrasts.spans))
        self.fall = float(course[recent].max() - course[-1]) / self.variance**0.5
        # At features of 0, which may be far from any that occur, the level would swing with the coefficients.
        middle = (regression.lowest + regression.highest) / 2 * ~self.columns.are_ids
        self.first_level = float(levels[0] + middle @ regression.coefficients[:, 0])
        residuals = Residuals(
            errors=(errors := rows @ before),
            surprises=errors - earlier[pooled.stretches],
            bodies=rows @ after - levels[pooled.stretches],
            tails=rows[:, 1]
            - contrasts.mean[1]
            - (rows[:, 2:] - regression.centre) @ regression.coefficients[:, 1],
        )
        self._set_covariance(inverses, residuals)
        return residuals

    def _set_covariance(self, inverses: Floats, residuals: Residuals) -> None:
        squares, variances = self._squares(residuals, slice(None)), self.regression.variances
        self.covariance = variances[0] * inverses[0] + variances[1] * inverses[1]
        # A tail that is ignored, such as glitches of either sign, is no reason to explore.
        lopsided = self.count * self.noise.lean[1] ** 2
        self.doubt = float(variances[0] + variances[1] * lopsided / (lopsided + variances[1]))
        # The pooled noise is mostly the favourite's. A noisier arm is less well known than it implies.
        ids = (self.columns.kinds == BARE_ID).nonzero()[0]
        plays = np.maximum(self.regression.centre[ids], 0) * self.count
        beyond = np.maximum(squares[ids] - np.maximum(plays - 1, 0) * variances.sum(), 0)
        self.covariance[ids, ids] += beyond / (plays + 1) ** 2

    def _squares(self, residuals: Residuals, chosen: Mask | slice) -> Floats:
        """`squares` with these rows of the window."""
        weighted = (self.window.weights * (residuals.bodies**2 + residuals.tails**2))[chosen]
        squares: Floats = self.squares + weighted @ self.window.values[chosen]
        return squares

    def _fold(self, rows: Floats, split: Split, leaving: Mask, residuals: Residuals | None) -> None:
        window, scores = self.window, np.zeros(rows.shape[1])
        if residuals:
            self.squares = self._squares(residuals, leaving)
            scores = self.regression.residual() / self.variance**0.5
        rows = rows[leaving]
        # A tail enters the sums only once it is no longer among the extremes.
        rows[:, 1] = 0
        settled = self.noise.fold(window, split, leaving)
        self.baseline.fold(window.times[leaving], window.weights[leaving], rows, settled, scores)
        window.keep(~leaving)

    def fade(self, factor: float) -> None:
        for part in (self.window, self.noise, self.baseline):
            part.fade(factor)
        self.squares *= factor
        self.count *= factor
