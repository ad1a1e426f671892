"""How the context changes each arm's payoff: one Bayesian ridge regression for each arm, around a common one.

The features are a constant, the kernel's and the context's own columns. Each field's prior is revised by the
data, apart for what all arms have in common and for how they differ, so a context that does not matter soon
costs nothing.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, Integers, between, by_field, inverse_with_prior, padded, within
from hbalgo.auto.columns import Columns
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.rows import Rows
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import CATEGORY, COORDINATE, NUMBER, TAG
from hbalgo.offer import Floats

_FIRST_KERNEL = 16
_RATIOS = 1e-7, 1e3


class Sample(Rows):
    """The latest contexts' (n, C) columns, and whose regression learned what from each."""

    stored = names(values="values", owners="owners", targets="targets", weights="weights")

    def __init__(self) -> None:
        self.values = np.zeros((0, 0), np.float32)
        self.owners = np.zeros(0, np.int64)
        self.targets, self.weights = np.zeros(0), np.zeros(0)


class Contexts(Saved):
    """With F features, and A regressions, of which the first stands for every arm that has none of its own.

    Attributes:
        arms: (A - 1,) the others' ids, as columns of the shared regression.
        grams: (A, F + 1, F + 1) sums of squares and products of the target and the features.
        ratios: (2, F) prior variances over the noise's, of the common effects and of an arm's own.
        effects: (A, F) the common effects, and then each arm's own.
        priors: (F,) the ratios that the arms' own effects were last solved with.
    """

    stored = names(
        columns="columns",
        kernel="kernel",
        sample="sample",
        seen="seen",
        next_kernel="next_kernel",
        arms="arms",
        triangles="_triangles",
        ratios="ratios",
        effects="effects",
        priors="priors",
    )

    def __init__(self) -> None:
        self.columns = Columns({(CATEGORY, TAG, NUMBER, COORDINATE): c.CONTEXT_COLUMNS})
        self.kernel, self.sample = Kernel(), Sample()
        self.seen, self.next_kernel = 0, _FIRST_KERNEL
        self.arms = np.zeros(0, np.int64)
        self.grams, self.priors = np.zeros((1, 2, 2)), np.ones(1)
        self.ratios, self.effects = np.zeros((2, 1)), np.zeros((1, 1))

    @property
    def _triangles(self) -> Floats:
        """Half of `grams` holds all of it, which halves a snapshot."""
        return self.grams[:, *np.tril_indices(self.grams.shape[1])]

    @_triangles.setter
    def _triangles(self, triangles: Floats) -> None:
        size = math.isqrt(2 * triangles.shape[1])
        rows, columns = np.tril_indices(size)
        self.grams = np.zeros((len(triangles), size, size))
        self.grams[:, rows, columns] = self.grams[:, columns, rows] = triangles

    def owners(self, id_columns: Integers) -> Integers:
        """The regression of each of these arms."""
        owners = np.zeros(max(self.arms.max(initial=0), id_columns.max()) + 2, np.int64)
        owners[self.arms] = np.arange(1, len(self.arms) + 1)
        return owners[id_columns]

    def _features(self, contexts: Floats) -> Floats:
        return np.concatenate([np.ones((len(contexts), 1)), self.kernel.features(contexts), contexts], axis=1)

    def predict(self, context: Floats) -> tuple[Floats, Floats]:
        """(A,) what one context adds to each arm, and its variance over the noise's."""
        features = self._features(context)[0, : len(self.priors)]
        means, single = self.effects @ features, features.astype(np.float32)
        variances = (self._spreads @ single).reshape(-1, len(single)) @ single - self._averages_doubt
        means[0] = 0
        return means, np.concatenate([[0], np.maximum(variances, 0)])

    def explain(self, contexts: Floats, owners: Integers) -> tuple[Floats, Floats]:
        """(n,) what these contexts add to every arm, and to these arms alone."""
        features = self._features(contexts)[:, : self.effects.shape[1]]
        own = np.vecdot(features, self.effects[owners]) * (owners > 0)
        return features @ self.effects[0], own

    def admit(self, id_columns: Integers) -> None:
        known = self.arms.tolist()
        self.arms = np.array(list(dict.fromkeys(known + id_columns.tolist()))[: c.CONTEXT_ARMS], np.int64)
        self.effects = padded(self.effects, len(self.arms) + 1, self.effects.shape[1])

    def learn(self, contexts: Floats, owners: Integers, targets: Floats, weights: Floats) -> None:
        size = 2 + len(self.kernel) + len(self.columns)
        self.grams = padded(self.grams, len(self.arms) + 1, size, size)
        values: NDArray[Any] = contexts.astype(np.float32)
        self._add(values, owners, targets, weights, 1)
        self.sample.extend(values=values, owners=owners, targets=targets, weights=weights)
        self.sample.keep(slice(-c.SAMPLED_CONTEXTS, None))
        self.seen += len(targets)

    def renew(self, averages: Floats, clip: float) -> None:
        """Each time the observations have doubled, go over the sample again with what is known by then.

        Its first payoffs were learned when nothing could yet tell that they were outliers.
        """
        if self.seen < self.next_kernel:
            return
        self.next_kernel *= 2
        sample = self.sample
        self._add(sample.values, sample.owners, sample.targets, sample.weights, -1)
        fitted = np.add(*self.explain(sample.values, sample.owners)) + averages[sample.owners]
        sample.targets = fitted + within(sample.targets - fitted, clip)
        self._renew_kernel()
        self._add(sample.values, sample.owners, sample.targets, sample.weights, 1)

    def _add(self, contexts: Floats, owners: Integers, targets: Floats, weights: Floats, sign: int) -> None:
        rows = np.column_stack([targets, self._features(contexts)])
        rows *= np.sqrt(weights)[:, None]
        for owner in set(owners.tolist()):
            own = rows[owners == owner]
            sums = own.T @ own
            self.grams[owner] += (sums + sums.T) * (sign / 2)

    def _renew_kernel(self) -> None:
        """Fit the kernel to the latest contexts, and carry older rows over by predicting its new features."""
        sample, before = self.sample, len(self.kernel)
        contexts, old = sample.values.astype(np.float64), self._features(sample.values)
        learned = self.ratios[1, 1 + before :]
        relevance = np.ones(contexts.shape[1])
        if len(learned):
            relevance[: len(learned)] = np.sqrt((learned + TINY) / (learned.mean() + TINY))
        self.kernel.fit(contexts, relevance)
        after = len(self.kernel)
        mapping = np.delete(np.eye(1 + old.shape[1]), slice(2, 2 + before), axis=1)
        predicted = np.zeros((len(mapping), after))
        predicted[1:] = np.linalg.solve(
            old.T @ old + 0.01 * np.eye(old.shape[1]), old.T @ self.kernel.features(contexts)
        )
        mapping = np.concatenate([mapping[:, :2], predicted, mapping[:, 2:]], axis=1)
        grams = mapping.T @ self.grams @ mapping * (self.seen > len(sample))
        self.grams = (grams + grams.mT) / 2
        kept = self.ratios[:, 1:2] if before else np.zeros((2, 1))
        self.ratios = np.concatenate(
            [self.ratios[:, :1], kept.repeat(after, axis=1), self.ratios[:, 1 + before :]], axis=1
        )

    def refit(self, averages: Floats, noise: float, signal: float) -> None:
        """`averages` are (A,) what the shared regression now predicts of each regression's targets."""
        grams = self.grams[:, 1:, 1:]
        fields = np.concatenate([[0], np.ones(len(self.kernel), np.int64), 2 + self.columns.fields])
        pooled = grams.sum(axis=0) / (grams[:, 0, 0].sum() + TINY)
        energies = np.maximum(pooled.diagonal(), 0)
        expected = self._expected(fields, np.maximum(energies - pooled[0] ** 2, 0)) * signal
        # A new column takes its field's prior, if that has one.
        known = np.zeros((2, fields.max() + 1))
        known[:, fields[: self.ratios.shape[1]]] = self.ratios
        ratios = between(np.where(known[:, fields] > 0, known[:, fields], expected), *_RATIOS)
        # An arm's constant need only be free as far as its other effects are.
        ratios[:, 0] = 10 * _RATIOS[1], ratios[1, 1:] @ energies[1:] + _RATIOS[0]
        self.priors = ratios[1]
        freedom = self._solve(self.grams[:, 1:, 0] - averages[:, None] * grams[:, 0], ratios[0])
        # MacKay's rule: a field's variance is its squared effects over their degrees of freedom.
        squares = np.array([self.effects[0] ** 2, (self.effects[1:] ** 2).sum(axis=0)]) / noise
        squares, freedom = (by_field(fields, np.maximum(each, 0).T).T for each in (squares, freedom))
        # Expect no more than the data could show, or a context of no use would be explored for ever.
        # An arm that was hardly tried in some context has shown nothing there, which keeps the prior wide.
        sampling = (1 / (grams[1:].diagonal(0, 1, 2).clip(0) + 1)).sum(axis=0) / max(len(self.arms), 1)
        sampling = by_field(fields, sampling[:, None])[:, 0] / np.bincount(fields)[fields]
        expected[1] = np.minimum(expected[1], c.CONTEXT_DETECTABLE * sampling)
        self.ratios = (squares + c.BELIEF * expected) / (freedom + c.BELIEF)

    def _derive(self) -> None:
        self._invert()

    def _invert(self) -> Floats:
        """(A - 1, F, F) the covariances of the arms' own effects, in units of their prior."""
        size = len(self.priors)
        scaling = np.sqrt(np.outer(self.priors, self.priors))
        inverses = inverse_with_prior(self.grams[1:, 1:, 1:] * scaling, np.eye(size))
        self._spreads = (inverses * scaling).astype(np.float32).reshape(-1, size)
        # The shared regression allows for the doubt about an arm's average.
        self._averages_doubt = 1 / (self.grams[1:, 1, 1] + 1 / self.priors[0])
        return inverses

    def _solve(self, moments: Floats, common_priors: Floats) -> Floats:
        """Set the effects. Returns the (2, F) degrees of freedom of the common ones, and of the arms' own."""
        inverses, units, identity = self._invert(), np.sqrt(self.priors), np.eye(len(self.priors))
        scaling, common_scaling = np.outer(units, units), np.sqrt(np.outer(common_priors, common_priors))
        alone, pulls = np.vecdot(inverses, (moments[1:] * units)[:, None]), identity - inverses
        # What the data say of the common effects, once each arm's own are allowed for.
        information = self.grams[0, 1:, 1:] + pulls.sum(axis=0) / scaling
        common_inverse = inverse_with_prior(information * common_scaling, identity)
        common_spread = common_inverse * common_scaling
        common = common_spread @ (moments[0] + alone.sum(axis=0) / units)
        self.effects = np.concatenate([common[None], (alone - pulls @ (common / units)) * units])
        single = pulls.astype(np.float32)
        overlaps = np.vecdot(single @ (common_spread / scaling).astype(np.float32), single)
        return np.array([1 - common_inverse.diagonal(), (pulls.diagonal(0, 1, 2) - overlaps).sum(axis=0)])

    def _expected(self, fields: Integers, variances: Floats) -> Floats:
        """(2, F) such that the columns explain a share of the signal, and the kernel as much."""
        own = c.CONTEXT_SHARE / np.where(fields > 1, max(variances[fields > 1].sum(), 1), 1)
        return np.array([c.SHARED_SHARE * own, own])

    def fade(self, factor: float) -> None:
        self.grams *= factor
        self.sample.fade(factor)
