"""The estimator: two Bayesian regressions on the same terms, one for a payoff's body and one for its tail.

The body is the prediction plus the residual clipped at a self-tuned level. It has little noise, but its best
arm is nearer the best median than the best mean. The tail is what was clipped off. Its effects are shrunk
towards zero by a prior as wide as the tail is lopsided, so it is ignored under symmetric noise and takes over
under sparse revenue. Every level and prior is a multiple of something measured, so no unit or origin matters.
"""

import math
from typing import NamedTuple

import numpy as np

from hbalgo.auto.history import EXTREME, LATEST, History
from hbalgo.auto.incidents import own_incidents
from hbalgo.auto.state import Saved, padded
from hbalgo.auto.terms import Kind
from hbalgo.auto.vocabulary import Vocabulary
from hbalgo.offer import Floats

# The clip level, in root mean squares of the clipped residuals (Huber's second proposal).
CLIP = 1.7
# The fence, in multiples of the few-th largest distance from the usual payoff.
FENCE = 2.0
# Where an incident begins, in clip levels.
INCIDENT = 15.0
# The prior variance of each kind's effects, as a share of the body's variance. Several fields divide it.
SHARES = np.array([6.0, 1.0, 0.02, 1.0, 1.0, 0.5])
# How many effects' worth of belief stands behind those priors, for body and tail.
BELIEF = np.array([1.0, 3.0])
# The prior spread of the tail's effects, as a share of its mean.
TAIL_SPREAD = 0.5
# Squared standard errors by which the tail's mean must differ from 0 before it counts.
TAIL_DOUBT = 3.0
TAIL_FLOOR = 0.001
# The prior variance of what a vector's coefficients have in common, in units of how they differ.
COMMON = 1.0
OWN_VARIANCE = 1.0
NOISE_BELIEF = 1.0
_TINY = 1e-200


class Regression(NamedTuple):
    """A ridge regression with a free intercept in column 0. `inverse` is its covariance over the noise's."""

    inverse: Floats
    freedom: Floats

    @classmethod
    def solve(cls, gram: Floats, ratios: Floats, ranges: Floats, dimension: int) -> "Regression":
        """`ratios` are prior variances over the noise's, of each column's effect across its range."""
        # In units of the prior the matrix is the identity plus data: collinear columns cannot break it.
        units = np.sqrt(ratios) / ranges
        units[0] = 1e3 / math.sqrt(gram[0, 0])
        prior = np.eye(len(gram))
        prior[0, 0] = 0
        prior[1 : 1 + dimension, 1 : 1 + dimension] -= COMMON / (1 + COMMON * dimension)
        scaling = np.outer(units, units)
        data = gram * scaling
        inverse = np.linalg.inv(data + prior)
        return cls(inverse * scaling, np.clip(np.einsum("ij,ij->i", inverse, data), 0, 1))


class Fit(Saved):
    """The posterior as of the last refit, with D columns.

    Attributes:
        ready: whether payoffs have differed enough to have a scale.
        origin: subtracted from every payoff.
        usual, fence: a payoff is first brought within `fence` of `usual`.
        coefficients: (D, 2) of body and tail.
        effects, covariance: (D,) and (D, D) of their sum. Column 0 is zeroed: it is the same for all arms.
        noise: (2,) variances.
        ratios: (fields, 2) prior variances over the noise's.
        incident_arms, incident_effects: the keys of arms with incidents of their own, and what those add.
    """

    saved = (
        *("ready", "origin", "usual", "fence", "clip", "coefficients", "effects", "covariance"),
        *("noise", "ratios", "incident_arms", "incident_effects"),
    )

    def __init__(self) -> None:
        self.ready = False
        self.origin = self.usual = self.fence = self.clip = 0.0
        self.coefficients = np.zeros((0, 2))
        self.effects = np.zeros(0)
        self.covariance = np.zeros((0, 0))
        self.noise = np.zeros(2)
        self.ratios = np.zeros((0, 2))
        self.incident_arms = np.zeros(0, np.int64)
        self.incident_effects = np.zeros(0)

    def refit(self, history: History, vocabulary: Vocabulary, weights: Floats, dimension: int) -> None:
        """Take a few steps towards the estimator's fixed point, then fold the rows that need not be kept."""
        design = history.design()
        self.coefficients = padded(self.coefficients, design.shape[1], 2)
        weighted = design.T * weights
        gram = history.gram + weighted @ design
        count = gram[0, 0]

        payoffs = history.payoffs[: history.length]
        latest = np.sort(payoffs[-LATEST:])
        self.usual = float(latest[(len(latest) - 1) // 2])
        if not history.gram[0, 0]:
            self.coefficients[0, 0] += self.origin - self.usual
            self.origin = self.usual
        distances = payoffs - self.usual
        differs = weights * (np.abs(distances) > 1e-90)
        varied = history.varied + differs.sum()
        self.ready = bool(varied > 0.01)
        if self.ready:
            fenced = self._fenced(history, vocabulary, distances, weights, count, varied)
            parts, residuals = self._regress(
                history, vocabulary, design, weighted, gram, fenced, varied, dimension
            )
        else:
            residuals = np.zeros((history.length, 2))
            parts = residuals + (self.usual - self.origin, 0)
        surplus = history.surplus(weights * np.abs(distances))
        if len(surplus):
            history.fold(surplus, weights, parts, residuals, differs)

    def _fenced(
        self,
        history: History,
        vocabulary: Vocabulary,
        distances: Floats,
        weights: Floats,
        count: float,
        varied: float,
    ) -> Floats:
        """The payoffs less the origin, with incidents set aside and the largest few reined in."""
        totals: dict[int, float] = {}
        level = INCIDENT * self.clip
        if level and np.count_nonzero(np.abs(distances) > level) > 1:
            excesses = distances - np.clip(distances, -level, level)

            def plays(arm: int) -> float:
                return max(float(vocabulary.counts[vocabulary.slots.get(arm, 0)]), 1.0)

            arms = history.arms[: history.length]
            for arm, own in own_incidents(arms, excesses, lambda arm: plays(arm) / count).items():
                totals[arm] = float(weights @ own) / plays(arm)
                distances = np.where(own != 0, np.clip(distances, -level, level), distances)
        self.incident_arms = np.array(list(totals), np.int64)
        self.incident_effects = np.array(list(totals.values()), np.float64)

        sizes = np.sort(np.abs(distances))
        few = int(min(2 + varied / 8, 2 + math.log1p(count), EXTREME))
        self.fence = FENCE * float(sizes[-max(min(few, np.count_nonzero(sizes)), 1)])
        return np.clip(distances, -self.fence, self.fence) + (self.usual - self.origin)

    def _regress(
        self,
        history: History,
        vocabulary: Vocabulary,
        design: Floats,
        weighted: Floats,
        gram: Floats,
        fenced: Floats,
        varied: float,
        dimension: int,
    ) -> tuple[Floats, Floats]:
        """Update the posterior. Returns each row's (n, 2) body and tail, and their residuals."""
        weights, count, ranges = weighted[0], gram[0, 0], history.ranges()
        offsets = history.offsets[: history.length]
        shares = _field_shares(vocabulary, dimension)
        self.ratios = np.concatenate([self.ratios, np.outer(shares[len(self.ratios) :], (1, TAIL_FLOOR))])
        ratios = self.ratios[vocabulary.column_fields]

        body = Regression.solve(gram, ratios[:, 0], ranges, dimension)
        # Fitted rows look nearer their predictions than they are.
        spare = max(1 - body.freedom.sum() / count, 0.5 / count)
        targets, centre = fenced - offsets[:, 0], self.usual - self.origin
        fitted = np.clip(design @ self.coefficients[:, 0], centre - self.fence, centre + self.fence)
        clip = self.clip if history.varied or count > 16 else math.inf
        for _ in range(3):
            clipped = np.clip(targets - fitted, -clip, clip)
            clip = CLIP * math.sqrt((history.squares[0, 0] + weights @ clipped**2) / (varied * spare))
            clip = max(clip, 1e-6 * self.fence)
            bodies = fitted + np.clip(targets - fitted, -clip, clip)
            self.coefficients[:, 0] = body.inverse @ (history.moments[:, 0] + weighted @ bodies)
            fitted = design @ self.coefficients[:, 0]
        self.clip = clip

        parts = np.column_stack([bodies, targets - bodies - offsets[:, 1]])
        moments = history.moments + weighted @ parts
        tail = Regression.solve(gram, ratios[:, 1], ranges, dimension)
        self.coefficients[:, 1] = tail.inverse @ moments[:, 1]
        residuals = parts - design @ self.coefficients
        squares = history.squares + weighted @ residuals**2

        means = moments[0] / count
        variance = max((history.body_squares + weights @ bodies**2) / count - means[0] ** 2, 0)
        variance = max(variance, (1e-6 * self.fence) ** 2, _TINY)
        self.noise = np.array(
            [
                (squares[0, 0] + NOISE_BELIEF * variance) / (count * spare + NOISE_BELIEF),
                squares[0, 1] / count + 1e-4 * variance / count,
            ]
        )
        self.effects = self.coefficients.sum(axis=1)
        self.covariance = self.noise[0] * body.inverse + self.noise[1] * tail.inverse
        self._widen_noisy_arms(vocabulary, gram, squares)
        self.effects[0] = self.covariance[0] = self.covariance[:, 0] = 0

        lopsided = max(means[1] ** 2 - TAIL_DOUBT * self.noise[1] / count, 0)
        expected = np.outer(shares, (variance, TAIL_SPREAD**2 * lopsided + TAIL_FLOOR * variance))
        self._learn_priors(
            vocabulary, np.column_stack([body.freedom, tail.freedom]), ranges, expected, dimension
        )
        return parts, residuals

    def _widen_noisy_arms(self, vocabulary: Vocabulary, gram: Floats, squares: Floats) -> None:
        """The pooled noise is mostly the favourite's. An arm that is noisier is less well known than it implies."""
        kinds = vocabulary.field_kinds[vocabulary.column_fields]
        ids = np.flatnonzero(kinds == Kind.BARE_ID)
        plays = gram[ids, ids]
        beyond = np.maximum(squares[ids].sum(axis=1) - np.maximum(plays - 1, 0) * self.noise.sum(), 0)
        self.covariance[ids, ids] += OWN_VARIANCE * beyond / (plays + 1) ** 2

    def _learn_priors(
        self, vocabulary: Vocabulary, freedom: Floats, ranges: Floats, expected: Floats, dimension: int
    ) -> None:
        """One step of MacKay's rule: a field's variance is its squared effects over their degrees of freedom."""
        effects = self.coefficients * ranges[:, None]
        squares = effects**2
        if dimension:
            vector = effects[1 : 1 + dimension]
            squares[1 : 1 + dimension] -= vector * vector.sum(axis=0) * COMMON / (1 + COMMON * dimension)
        fields, evidence = vocabulary.column_fields[1:], np.hstack([squares, freedom])[1:]
        light = np.flatnonzero(vocabulary.sizes)
        if len(light):
            means, variances = vocabulary.light_posterior(light, self.ratios)
            more = [(means * vocabulary.sizes[light, None]) ** 2, variances * vocabulary.weights[light]]
            fields = np.concatenate([fields, vocabulary.fields[light]])
            evidence = np.concatenate([evidence, np.hstack(more)])
        totals = np.column_stack([np.bincount(fields, column, len(expected)) for column in evidence.T])
        variances = (np.maximum(totals[:, :2], 0) + BELIEF * expected) / (totals[:, 2:] + BELIEF)
        self.ratios = np.clip(variances / self.noise, 1e-30, 1e6)


def _field_shares(vocabulary: Vocabulary, dimension: int) -> Floats:
    kinds = vocabulary.field_kinds
    siblings = np.maximum(np.bincount(kinds) - 1, 1)
    siblings[Kind.VECTOR] = max(dimension, 1)
    shares: Floats = (SHARES / siblings)[kinds]
    return shares
