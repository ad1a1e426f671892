"""The estimator: two Bayesian regressions on the same terms, one for a payoff's body and one for its tail.

The body is the prediction plus the residual clipped at a self-tuned level. It has little noise, but its best
arm is nearer the best median than the best mean. The tail is what was clipped off. Its effects are shrunk
towards zero by a prior as wide as the tail is lopsided, so it is ignored under symmetric noise and takes over
under sparse revenue. Every level and prior is a multiple of something measured, so no unit or origin matters.
"""

import math
from typing import NamedTuple

import numpy as np

from hbalgo.auto import priors
from hbalgo.auto.history import EXTREME, LATEST, History
from hbalgo.auto.incidents import own_incidents
from hbalgo.auto.state import Saved, padded
from hbalgo.auto.terms import Kind
from hbalgo.auto.vocabulary import Vocabulary
from hbalgo.offer import Floats

# The clip level, in root mean squares of the clipped residuals (Huber's second proposal).
CLIP = 2.1
# The fence, in multiples of the few-th largest distance from the usual payoff.
FENCE = 2.0
# Where an incident begins, in clip levels.
INCIDENT = 15.0
# Squared standard errors by which the tail's mean must differ from 0 before it counts: if all of the tail
# lies on one side, and how many more as it comes to lie on both.
TAIL_DOUBT = 3.0
TWO_SIDED_DOUBT = 30.0
# The least share of the noise that exploration allows for, and the observations that it takes to get there.
LEAST_UPSIDE = 0.2
UPSIDE_BELIEF = 10.0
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
        prior[1 : 1 + dimension, 1 : 1 + dimension] -= priors.common_share(dimension)
        scaling = np.outer(units, units)
        data = gram * scaling
        # A nearly constant column is huge in these units, and rounding would swallow its prior.
        inverse = np.linalg.inv(data + prior + np.diag(1e-11 * data.diagonal()))
        return cls(inverse * scaling, np.clip(np.einsum("ij,ij->i", inverse, data), 0, 1))


class Fit(Saved):
    """The posterior as of the last refit, with D columns.

    Attributes:
        ready: whether payoffs have differed enough to have a scale.
        origin: subtracted from every payoff.
        usual, fence: a payoff is first brought within `fence` of `usual`.
        coefficients: (D, 2) of body and tail.
        effects, covariance: (D,) and (D, D) of their sum. Column 0 is zeroed: it is the same for all arms.
        tail_mean: as far as chance does not explain it.
        centre: (D,) the mean of the observed rows.
        noise: (2,) variances.
        ratios: (fields, 2) prior variances over the noise's.
        incident_arms, incident_effects: the keys of arms with incidents of their own, and what those add.
    """

    saved = (
        *("ready", "origin", "usual", "fence", "clip", "coefficients", "effects", "covariance"),
        *("tail_mean", "centre", "noise", "ratios", "incident_arms", "incident_effects"),
    )

    def __init__(self) -> None:
        self.ready = False
        self.origin = self.usual = self.fence = self.clip = self.tail_mean = 0.0
        self.coefficients = np.zeros((0, 2))
        self.effects = np.zeros(0)
        self.covariance = np.zeros((0, 0))
        self.centre = np.zeros(0)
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
            parts = residuals + np.array([self.usual - self.origin, 0])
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
            excesses = distances - _within(distances, level)

            def plays(arm: int) -> float:
                return max(float(vocabulary.counts[vocabulary.slots.get(arm, 0)]), 1.0)

            arms = history.arms[: history.length]
            for arm, own in own_incidents(arms, excesses, lambda arm: plays(arm) / count).items():
                totals[arm] = float(weights @ own) / plays(arm)
                distances = np.where(own != 0, _within(distances, level), distances)
        self.incident_arms = np.array(list(totals), np.int64)
        self.incident_effects = np.array(list(totals.values()), np.float64)

        sizes = np.sort(np.abs(distances))
        few = int(min(2 + varied / 8, 2 + math.log1p(count), EXTREME))
        self.fence = FENCE * float(sizes[-max(min(few, int(np.count_nonzero(sizes))), 1)])
        return _within(distances, self.fence) + (self.usual - self.origin)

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
        offsets, usual = history.offsets[: history.length], self.usual - self.origin
        if len(self.ratios) < len(vocabulary.field_kinds):
            first = priors.expected_variances(vocabulary, dimension, variance=1, tail_mean=0)
            self.ratios = np.concatenate([self.ratios, first[len(self.ratios) :]])
        ratios = self.ratios[vocabulary.column_fields]
        above_usual = np.array([gram[0] @ self.coefficients[:, 0] / count - usual, self.tail_mean])
        guess = priors.expected_effects(history, gram, ranges, dimension, above_usual)
        folded = history.moments - gram @ guess

        body = Regression.solve(gram, ratios[:, 0], ranges, dimension)
        # Fitted rows look nearer their predictions than they are.
        spare = max(1 - body.freedom.sum() / count, 0.5 / count)
        targets = fenced - offsets[:, 0]
        fitted = _within(design @ self.coefficients[:, 0] - usual, self.fence) + usual
        clip = self.clip if history.varied or count > 16 else math.inf
        for _ in range(3):
            clipped = _within(targets - fitted, clip)
            clip = CLIP * math.sqrt((history.squares[0, 0] + weights @ clipped**2) / (varied * spare))
            clip = max(clip, 1e-6 * self.fence)
            bodies = fitted + _within(targets - fitted, clip)
            self.coefficients[:, 0] = guess[:, 0] + body.inverse @ (folded[:, 0] + weighted @ bodies)
            fitted = design @ self.coefficients[:, 0]
        self.clip = clip

        tails = targets - bodies - offsets[:, 1]
        tail = Regression.solve(gram, ratios[:, 1], ranges, dimension)
        self.coefficients[:, 1] = guess[:, 1] + tail.inverse @ (folded[:, 1] + weighted @ tails)
        parts = np.column_stack([bodies, tails])
        residuals = parts - design @ self.coefficients
        squares = history.squares + weighted @ residuals**2

        means = (history.moments[0] + weights @ parts) / count
        variance = (history.body_squares + weights @ bodies**2) / count - means[0] ** 2
        variance = max(variance, (1e-6 * self.fence) ** 2, _TINY)
        self.noise = np.array(
            [(squares[0, 0] + variance) / (count * spare + 1), (squares[0, 1] + 1e-4 * variance) / count]
        )
        self.tail_mean = _proven_mean(means[1], self.noise[1] / count, tails, weights)

        upper_squares = history.upper_squares + weights @ np.maximum(residuals, 0) ** 2
        upside = self._upside_noise(upper_squares, squares[0])
        self.effects = self.coefficients.sum(axis=1)
        self.covariance = upside[0] * body.inverse + upside[1] * tail.inverse
        self._widen_noisy_arms(vocabulary, gram, squares, upside.sum())
        self.effects[0] = self.covariance[0] = self.covariance[:, 0] = 0
        self.centre = gram[0] / count + history.anchor

        self.ratios = priors.revised_ratios(
            vocabulary,
            dimension,
            effects=(self.coefficients - guess) * ranges[:, None],
            freedom=np.column_stack([body.freedom, tail.freedom]),
            expected=priors.expected_variances(vocabulary, dimension, variance, self.tail_mean),
            ratios=self.ratios,
            noise=self.noise,
        )
        return parts, residuals

    def _upside_noise(self, upper_squares: Floats, squares: Floats) -> Floats:
        """An arm is explored for the upside that it may yet show, which a long tail of losses is not."""
        belief = UPSIDE_BELIEF * self.noise
        share = (2 * upper_squares + belief) / (squares + belief)
        upside: Floats = self.noise * np.minimum(np.maximum(share, LEAST_UPSIDE), 1)
        return upside

    def _widen_noisy_arms(self, vocabulary: Vocabulary, gram: Floats, squares: Floats, pooled: float) -> None:
        """The pooled noise is mostly the favourite's. A noisier arm is less well known than it implies."""
        ids = np.flatnonzero(vocabulary.field_kinds[vocabulary.column_fields] == Kind.BARE_ID)
        if len(ids):
            plays = gram[ids, ids]
            beyond = np.maximum(squares[ids].sum(axis=1) - np.maximum(plays - 1, 0) * pooled, 0)
            self.covariance[ids, ids] += beyond / (plays + 1) ** 2


def _within(values: Floats, level: float) -> Floats:
    # `np.clip` takes several times as long on arrays this short.
    return np.minimum(np.maximum(values, -level), level)


def _proven_mean(mean: float, sampling_variance: float, tails: Floats, weights: Floats) -> float:
    """The tail's mean, less what chance explains. A few faults of either sign often lean one way."""
    opposed = weights @ np.minimum(tails * np.sign(mean), 0) ** 2 / (weights @ tails**2 + _TINY)
    doubt = TAIL_DOUBT + TWO_SIDED_DOUBT * math.sqrt(opposed)
    return math.copysign(math.sqrt(max(mean**2 - doubt * sampling_variance, 0)), mean)
