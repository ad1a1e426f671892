"""The two blocks of a regression whose covariance is kept whole. Variances are in units of the noise's."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, between, floats, inverse_with_prior, padded, totals
from hbalgo.auto.baseline import Baseline, Contrasts
from hbalgo.auto.encoder import CONTEXT, FEATURES, MATCHES, VECTORS, Columns
from hbalgo.auto.terms import BARE_ID, DESCRIBED_ID, LOGARITHM, NUMBER
from hbalgo.auto.window import Window
from hbalgo.offer import Floats


def mackay(fields: Integers, squares: Floats, freedom: Floats, expected: Floats, belief: float) -> Floats:
    """MacKay's rule: a field's prior variance is its squared effects over their degrees of freedom."""
    squares, freedom = (totals(fields, np.maximum(each, 0), 0)[fields] for each in (squares, freedom))
    return between((squares + belief * expected) / (freedom + belief), 1e-9, 1e6)


def _priors(fields: Integers, known: Floats, expected: Floats) -> Floats:
    """A new column takes its field's prior variance, if that has one."""
    by_field = np.zeros(fields.max(initial=0) + 1)
    by_field[fields[: len(known)]] = known
    return np.where(by_field[fields] > 0, by_field[fields], between(expected, 1e-9, 1e6))


@dataclass
class Shared:
    """θ: one effect for each of the D columns, whatever the arm, with the baseline taken out.

    Attributes:
        priors: (D,) each field's prior variance.
        jumps: (D,) more of it, for an arm that has changed.
        centre, weight: the weighted mean of the rows, and their summed weight.
        common: the prior variance of what the vector's coefficients have in common.
        freedom: how many effects the data determine.
    """

    baseline: Baseline = field(default_factory=Baseline)
    effects: Floats = floats(0)
    covariance: Floats = floats(0, 0)
    priors: Floats = floats(0)
    jumps: Floats = floats(0)
    centre: Floats = floats(0)
    weight: float = 0.0
    freedom: float = 0.0
    common: float = 0.0

    def widen(self, width: int) -> None:
        self.effects, self.jumps = padded(self.effects, width), padded(self.jumps, width)

    def residual(self, noise: float) -> Floats:
        """A row of target and columns times this is its residual, in standard deviations."""
        residual: Floats = np.append(1, -self.effects) / noise**0.5
        return residual

    def fit(self, window: Window, columns: Columns, guess: Floats, noise: float, signal: float) -> Floats:
        """`guess` is the prior mean of θ. Returns the baseline at each row."""
        stretches, weights, sums, gram = self.baseline.pooled(window)
        contrasts = Contrasts(weights, sums)
        shares = self.baseline.shares((contrasts.values @ self.residual(noise)) ** 2, contrasts.spans)
        taken = contrasts.values[shares > 0] * np.sqrt(shares[shares > 0])[:, None]
        gram -= taken.T @ taken + np.outer(contrasts.mean, contrasts.weight * contrasts.mean)
        self.centre, self.weight = contrasts.mean[1:], contrasts.weight
        self._solve(gram[1:, 1:], gram[1:, 0] - gram[1:, 1:] @ guess, columns, noise, signal)
        self.effects += guess
        return contrasts.levels(self.residual(1), shares)[stretches]

    def _solve(self, gram: Floats, moments: Floats, columns: Columns, noise: float, signal: float) -> None:
        # One more effect, in a field of its own, is what the vector's coefficients have in common.
        common = 1.0 * (columns.groups == VECTORS)
        pulls, fields = gram @ common, np.append(columns.fields, len(columns))
        gram = np.block([[gram, pulls[:, None]], [pulls, pulls @ common]])
        expected = _expected(columns, signal == c.LOG_SIGNAL) * signal / noise
        expected = np.append(expected, expected[:1].sum() + 1e-9)
        priors = np.append(_priors(columns.fields, self.priors, expected[:-1]), self.common or expected[-1])
        units = np.sqrt(priors + np.append(self.jumps, 0))
        scaling = np.outer(units, units)
        covariance = inverse_with_prior(gram * scaling, np.eye(len(units)))
        freedom = between(1 - covariance.diagonal(), 0, 1)
        covariance *= scaling
        effects = covariance @ np.append(moments, moments @ common)
        self.effects, self.freedom = effects[:-1] + effects[-1] * common, float(freedom.sum())
        covariance = covariance[:-1] + np.outer(common, covariance[-1])
        self.covariance = covariance[:, :-1] + np.outer(covariance[:, -1], common)
        # In deep noise the shares are far too wide, so expect no more than a few sampling variances. Bare
        # ids keep their wide prior: an arm has nothing else to get it explored.
        found, unknown = (np.bincount(fields, each)[fields] for each in (freedom, 1 - freedom))
        narrowed = np.minimum(expected, 2 * priors * np.maximum(unknown, 1e-3) / (found + 1e-9))
        expected = np.where(np.append(columns.labels[:, 2] == BARE_ID, True), expected, narrowed)
        priors = mackay(fields, priors * (effects / units) ** 2 / noise, freedom, expected, c.BELIEF)
        self.priors, self.common = priors[:-1], float(priors[-1])


def _expected(columns: Columns, multiplies: bool) -> Floats:
    """(D,) shares of the signal. A field's numbers divide its share, as do the fields of one side."""
    fields, kinds = columns.fields, columns.labels[:, 2]
    siblings = np.where(kinds >= NUMBER, np.bincount(fields)[fields], 1)
    shares: Floats = c.FEATURE_SHARE / siblings ** (1 + multiplies)
    for group in (FEATURES, CONTEXT):
        inside = columns.groups == group
        shares[inside] /= len(set(fields[inside].tolist()))
    if multiplies:
        # A price, a match or a rank may well double a payoff, which a coordinate of an embedding does not.
        shares[(kinds == LOGARITHM) | (columns.groups == MATCHES)] = c.FEATURE_SHARE
    shares[kinds == BARE_ID], shares[kinds == DESCRIBED_ID] = c.BARE_SHARE, c.DESCRIBED_SHARE
    return shares


@dataclass
class Own:
    """w_a: for each of A arms, a regression on the F features of the context.

    Attributes:
        grams: (A, F, 1 + F) of the rows that have left the window: features times target and features.
        effects, covariances: (A, F) and (A, F, F).
        priors: (F,) each field's prior variance.
    """

    grams: Floats = floats(0, 0, 1)
    effects: Floats = floats(0, 0)
    covariances: NDArray[np.float32] = floats(0, 0, 0)
    priors: Floats = floats(0)

    def predict(self, window: Window) -> Floats:
        effects = padded(
            self.effects, max(len(self.effects), window.owners.max() + 1) + 1, window.phi.shape[1]
        )
        predicted: Floats = np.vecdot(window.phi, effects[window.owners])
        return predicted

    def pooled(self, window: Window, targets: Floats) -> Floats:
        """`grams` as they would be with these rows."""
        size, owners = window.phi.shape[1], window.owners
        grams = padded(self.grams, max(len(self.grams), owners.max() + 1), size, 1 + size).copy()
        order = owners.argsort(kind="stable")
        rows = np.column_stack([targets, window.phi])[order] * np.sqrt(window.weights[order])[:, None]
        ends = owners[order].searchsorted(np.arange(len(grams) + 1)).tolist()
        for gram, start, end in zip(grams, ends, ends[1:], strict=False):
            gram += (rows[start:end].T @ rows[start:end])[1:]
        return grams

    def fit(self, window: Window, targets: Floats, fields: Integers, noise: float, signal: float) -> None:
        """`fields` are 0 for the constant, 1 for the kernel's features, and from 2 on for the context's."""
        pooled = self.pooled(window, targets)
        moments, grams = pooled[:, :, 0], pooled[:, :, 1:]
        diagonals = grams.diagonal(0, 1, 2)
        weight = diagonals[:, 0].sum() + 1e-9
        energies = diagonals.sum(axis=0) / weight
        spread = (energies - (grams[:, 0].sum(axis=0) / weight) ** 2)[fields > 1].sum()
        # Among many arms each is tried in few contexts, so its effects seem smaller than they are. The data
        # then narrow the priors more slowly, and the kernel, which needs the most data, starts narrower.
        crowd = max(len(grams) / 3, 1)
        expected = signal / noise / np.where(fields > 1, max(spread, 1), crowd)
        priors = _priors(fields, self.priors, expected)
        # An arm's constant need only be free as far as its other effects are.
        priors[0] = min(priors[1:] @ energies[1:], 1) + 1e-9
        scaling = np.sqrt(np.outer(priors, priors))
        inverses = inverse_with_prior(grams * scaling, np.eye(len(priors)))
        freedom = (1 - inverses.diagonal(0, 1, 2)).sum(axis=0)
        inverses *= scaling
        self.effects, self.covariances = np.matvec(inverses, moments), inverses.astype(np.float32)
        squares = (self.effects**2).sum(axis=0) / noise
        # Expect no more than the data could show, or a context of no use would be explored for ever.
        sampling = (
            totals(fields, (1 / (diagonals + 1)).mean(axis=0), 0) / np.maximum(np.bincount(fields), 1)
        )[fields]
        self.priors = mackay(
            fields, squares, freedom, np.minimum(expected, crowd * sampling), c.BELIEF * crowd
        )

    def renew(self, before: int, after: int, window: Window) -> None:
        """Start again with a kernel of so many features. The window holds all that was learned."""
        kept = self.priors[1:2] if before and len(self.priors) else np.zeros(1)
        self.priors = np.concatenate([[0], kept.repeat(after), self.priors[1 + before :]])
        self.grams, self.effects, self.covariances = Own().grams, Own().effects, Own().covariances
        if len(window) and window.owners.max() >= 0:
            pooled = self.pooled(window, window.own)
            effects = np.linalg.solve(pooled[:, :, 1:] + 1e-3 * np.eye(pooled.shape[1]), pooled[:, :, :1])[
                ..., 0
            ]
            self.effects = effects.astype(np.float64)
            self.covariances = np.zeros(pooled[:, :, 1:].shape, np.float32)
