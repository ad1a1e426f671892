"""Two Bayesian ridge regressions on the same columns, of a payoff's body and of its tail.

Their sum is the mean. The tail's prior is as wide as the tail is lopsided, so it is ignored under symmetric
noise and takes over under sparse revenue. Arrays whose last axis has length 2 hold the body's value and the
tail's.
"""

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, between, by_field, inverse_with_prior, padded
from hbalgo.auto.columns import Columns
from hbalgo.auto.noise import Noise
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import BARE_ID, DESCRIBED_ID, KINDS, MATCH, NUMBER, SLOT, VECTOR
from hbalgo.offer import Floats


class Regression(Saved):
    """With D columns, of which the first d are the vector's.

    Attributes:
        lowest, highest, centre: (D,) of the observed values.
        coefficients: (D, 2).
        ratios: (D, 2) the prior variance of an effect across its column's range, over the noise's.
        variances: (2,) of the noise.
        signal: the variance that effects are expected to explain a share of.
        freedom: how many coefficients the data determine.
    """

    stored = names(
        lowest="lowest",
        highest="highest",
        centre="centre",
        coefficients="coefficients",
        ratios="ratios",
        variances="variances",
        signal="signal",
        freedom="freedom",
    )

    def __init__(self, columns: Columns, dimension: int) -> None:
        self._columns, self._dimension = columns, dimension
        self.lowest, self.highest, self.centre = np.zeros(0), np.zeros(0), np.zeros(0)
        self.coefficients, self.ratios = np.zeros((0, 2)), np.zeros((0, 2))
        self.variances = np.zeros(2)
        self.signal = self.freedom = 0.0

    @property
    def effects(self) -> Floats:
        return self.coefficients[:, 0] + self.coefficients[:, 1]

    def residual(self) -> Floats:
        """A row of body, tail and values times this is the body's residual, up to the baseline."""
        return np.concatenate([[1, 0], -self.coefficients[:, 0]])

    def note(self, rows: Floats) -> None:
        """Take (n, D) rows, in which there may be new columns. Older rows were 0 in those."""
        width, known = rows.shape[1], len(self.ratios)
        if not known:
            self.lowest = self.highest = rows[0]
        self.lowest = np.minimum(padded(self.lowest, width), rows.min(axis=0))
        self.highest = np.maximum(padded(self.highest, width), rows.max(axis=0))
        if known < width:
            fields = self._columns.fields
            # A new column takes its field's prior, if that has one.
            by_field = np.zeros((width, 2))
            by_field[fields] = self._expected(1, 0)
            by_field[fields[:known]] = self.ratios
            self.ratios = by_field[fields]
            self.coefficients, self.centre = padded(self.coefficients, width, 2), padded(self.centre, width)

    def fit(self, scatter: Floats, centre: Floats, count: float, noise: Noise) -> Floats:
        """Take sums of products of body, tail and values. Returns (2, D, D) covariances over the noise's."""
        gram, dimension, self.centre = scatter[2:, 2:], self._dimension, centre
        ranges = self._ranges()
        guess = np.zeros((len(gram), 2))
        if dimension and count > c.LATEST:
            guess[:dimension] = self._proportional(gram.diagonal() / count, ranges, noise.lean)
        # In units of the prior the matrix is the identity plus data.
        units = np.sqrt(self.ratios.T) / ranges
        scaling = units[:, :, None] * units[:, None, :]
        prior = np.eye(len(gram))
        prior[:dimension, :dimension] -= c.COMMON / (1 + c.COMMON * dimension)
        inverses = inverse_with_prior(gram * scaling, prior)
        freedom = between(1 - np.vecdot(inverses, prior), 0, 1).T
        inverses *= scaling
        departures = np.vecdot(inverses, (scatter[2:, :2] - gram @ guess).T[:, None, :]).T
        self.coefficients, self.freedom = guess + departures, float(freedom[:, 0].sum())

        residual, least = self.residual(), max((1e-6 * noise.fence) ** 2, TINY)
        variance = max(scatter[0, 0] / count, least)
        self.signal = variance
        body = (max(float(residual @ scatter @ residual), 0) + variance) / max(count - self.freedom, 1.5)
        self.variances = np.array([body, noise.tail_variance + 1e-4 * variance / max(count, 1)])
        departures *= ranges[:, None]
        expected = self._expected(variance, noise.lean[1])
        if noise.varied < 0.5:
            # Rare purchases vary far more than a feature is likely to add, which is a share of their mean.
            described = (self._columns.kinds != BARE_ID) & (self._columns.kinds != SLOT)
            expected[described, 0] *= max(noise.varied**2, c.SPARSE_SHARE) * min(
                2 * noise.size**2 / variance, 1
            )
        self._revise(departures * (prior @ departures), freedom, expected)
        return inverses

    def _ranges(self) -> Floats:
        """(D,) how far each column's values have spread; their size, while they have not."""
        size, spread = np.maximum(self.highest, -self.lowest), self.highest - self.lowest
        return np.where(spread > 1e-12 * size + 1e-30, spread, np.where(size > 1e-30, size, 1.0))

    def _proportional(self, variances: Floats, ranges: Floats, lean: Floats) -> Floats:
        """(d, 2): each part's mean above the usual payoff, credited to the coordinates by their size.

        It leans towards a payoff that is proportional to the features, and vanishes if they are centred on 0
        or lie far from it.
        """
        vector = slice(self._dimension)
        sizes, spread = self.centre[vector] / ranges[vector], (variances / ranges**2)[vector].sum()
        effects: Floats = np.outer(sizes / ranges[vector], lean) / (sizes @ sizes + spread + 1e-12)
        return effects

    def _expected(self, signal: float, tail_mean: float) -> Floats:
        """(D, 2) prior variances. The vector's coordinates divide their share, and so do named features."""
        kinds, fields = self._columns.kinds, self._columns.fields
        named = ~self._columns.are_ids & (kinds != VECTOR) & (kinds != SLOT) & (kinds != MATCH)
        siblings = np.where(kinds >= NUMBER, np.bincount(fields)[fields], 1)
        siblings[named] *= np.count_nonzero(np.bincount(fields[named]))
        variances: Floats = expected_variances(signal, tail_mean)[kinds] / siblings[:, None]
        return variances

    def _revise(self, squares: Floats, freedom: Floats, expected: Floats) -> None:
        """MacKay's rule: a field's variance is its squared effects over their degrees of freedom."""
        sums = by_field(self._columns.fields, np.concatenate([squares, freedom, 1 - freedom[:, :1]], axis=1))
        squares, freedom, undetermined = (
            np.maximum(sums[:, :2], 0),
            sums[:, 2:4],
            np.maximum(sums[:, 4], 1e-3),
        )
        # In deep noise the shares are far too wide, so expect no more than a few sampling variances. Bare
        # ids keep their wide prior: an arm has nothing else to get it explored.
        sampling = self.variances[0] * self.ratios[:, 0] * undetermined / (freedom[:, 0] + 1e-9)
        narrowed = np.minimum(expected[:, 0], c.DETECTABLE * sampling)
        expected[:, 0] = np.where(self._columns.kinds == BARE_ID, expected[:, 0], narrowed)
        belief = np.array([c.BELIEF, c.TAIL_BELIEF])
        self.ratios = between((squares + belief * expected) / (freedom + belief) / self.variances, 1e-30, 1e6)


def expected_variances(signal: float, tail_mean: float) -> Floats:
    """(kinds, 2) what the terms of each kind are expected to explain."""
    shares = np.full(KINDS, c.FEATURE_SHARE)
    shares[VECTOR] = shares[MATCH] = c.VECTOR_SHARE
    shares[BARE_ID], shares[DESCRIBED_ID] = c.BARE_SHARE, c.DESCRIBED_SHARE
    # Arms that share features have tails more alike than bare ids do.
    tails = shares * c.TAIL_SHARE
    tails[BARE_ID] = c.TAIL_BARE
    return np.array([shares * signal, tails * (tail_mean**2 + c.TAIL_FLOOR * signal)]).T
