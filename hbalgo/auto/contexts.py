"""How the context changes each arm's payoff: one Bayesian ridge regression for each arm, around a common one.

The features are a constant, the kernel's and the context's own columns. Each field's prior is revised by the
data, apart for what all arms have in common and for how they differ, so a context that does not matter soon
costs nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, between, by_field, inverse_with_prior, padded
from hbalgo.auto.columns import Columns
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.rows import Rows
from hbalgo.auto.state import Saved, names
from hbalgo.auto.terms import CATEGORY, COORDINATE, NUMBER, TAG
from hbalgo.offer import Floats

_FIRST_KERNEL = 16
_LEAST_RATIO = 1e-7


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
        spreads: (A - 1, F, F) the covariances of those, over the noise's variance.
    """

    stored = names(
        columns="columns",
        kernel="kernel",
        sample="sample",
        seen="seen",
        next_kernel="next_kernel",
        arms="arms",
        grams="grams",
        ratios="ratios",
        effects="effects",
        spreads="spreads",
    )

    def __init__(self) -> None:
        self.columns = Columns({(CATEGORY, TAG, NUMBER, COORDINATE): c.CONTEXT_COLUMNS})
        self.kernel, self.sample = Kernel(), Sample()
        self.seen, self.next_kernel = 0, _FIRST_KERNEL
        self.arms = np.zeros(0, np.int64)
        self.grams, self.spreads = np.zeros((1, 2, 2)), np.zeros((0, 1, 1), np.float32)
        self.ratios, self.effects = np.zeros((2, 1)), np.zeros((1, 1))

    def owners(self, id_columns: Integers) -> Integers:
        """The regression of each of these arms."""
        owners = np.zeros(max(self.arms.max(initial=0), id_columns.max()) + 2, np.int64)
        owners[self.arms] = np.arange(1, len(self.arms) + 1)
        return owners[id_columns]

    def _features(self, contexts: Floats) -> Floats:
        return np.concatenate([np.ones((len(contexts), 1)), self.kernel.features(contexts), contexts], axis=1)

    def predict(self, context: Floats) -> tuple[Floats, Floats]:
        """(A,) what one context adds to each arm, and its variance over the noise's."""
        features = self._features(context)[0, : self.effects.shape[1]]
        means = self.effects @ features
        means[0] = 0
        single, variances = features.astype(np.float32), np.zeros(len(means))
        variances[1:] = (self.spreads.reshape(-1, len(single)) @ single).reshape(-1, len(single)) @ single
        # The shared regression allows for the doubt about an arm's average.
        variances[1:] -= 1 / (self.grams[1 : len(means), 1, 1] + 1 / (self.ratios[1, 0] + 1e-30))
        return means, np.maximum(variances, 0)

    def explain(self, contexts: Floats, owners: Integers) -> tuple[Floats, Floats]:
        """(n,) what these contexts add to every arm, and to these arms alone."""
        features = self._features(contexts)[:, : self.effects.shape[1]]
        own = np.vecdot(features, self.effects[owners]) * (owners > 0)
        return features[:, 1:] @ self.effects[0, 1:], own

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
        if self.seen >= self.next_kernel:
            self.next_kernel *= 2
            self._renew_kernel()

    def _add(self, contexts: Floats, owners: Integers, targets: Floats, weights: Floats, sign: int) -> None:
        rows = np.column_stack([targets, self._features(contexts)])
        weighted = rows * (sign * weights)[:, None]
        for owner in set(owners.tolist()):
            own = owners == owner
            self.grams[owner] += weighted[own].T @ rows[own]

    def _renew_kernel(self) -> None:
        """Fit the kernel to the latest contexts, and carry the sums over to its features.

        The sample is summed anew. For older rows, the new features are predicted from the old ones.
        """
        sample, before = self.sample, len(self.kernel)
        contexts, old = sample.values.astype(np.float64), self._features(sample.values)
        self._add(sample.values, sample.owners, sample.targets, sample.weights, -1)
        learned = self.ratios[1, 1 + before :]
        relevance = np.ones(contexts.shape[1])
        if len(learned):
            relevance[: len(learned)] = (learned / learned.mean()) ** c.RELEVANCE
        self.kernel.fit(contexts, relevance)
        after = len(self.kernel)
        mapping = np.delete(np.eye(1 + old.shape[1]), slice(2, 2 + before), axis=1)
        predicted = np.zeros((len(mapping), after))
        predicted[1:] = np.linalg.solve(
            old.T @ old + 0.01 * np.eye(old.shape[1]), old.T @ self.kernel.features(contexts)
        )
        mapping = np.concatenate([mapping[:, :2], predicted, mapping[:, 2:]], axis=1)
        self.grams = mapping.T @ self.grams @ mapping * (self.seen > len(sample))
        self._add(sample.values, sample.owners, sample.targets, sample.weights, 1)
        kept = self.ratios[:, 1:2] if before else np.zeros((2, 1))
        self.ratios = np.concatenate(
            [self.ratios[:, :1], kept.repeat(after, axis=1), self.ratios[:, 1 + before :]], axis=1
        )

    def refit(self, averages: Floats, noise: float, signal: float) -> None:
        """`averages` are (A,) what the shared regression now predicts of each regression's targets."""
        grams, size = self.grams[:, 1:, 1:], self.grams.shape[1] - 1
        moments = self.grams[:, 1:, 0] - averages[:, None] * grams[:, 0]
        fields = np.concatenate([[0], np.ones(len(self.kernel), np.int64), 2 + self.columns.fields])
        pooled = grams.sum(axis=0)
        count = pooled[0, 0] + 1e-30
        energies = np.maximum(pooled.diagonal(), 0) / count
        expected = self._expected(fields, np.maximum(energies - (pooled[0] / count) ** 2, 0)) * signal
        # A new column takes its field's prior, if that has one.
        known = np.zeros((2, fields.max() + 1))
        known[:, fields[: self.ratios.shape[1]]] = self.ratios
        ratios = between(np.where(known[:, fields] > 0, known[:, fields], expected), _LEAST_RATIO, 1e3)
        ratios[:, 0] = 1e4, c.OWN_INTERCEPT * ratios[1, 1:] @ energies[1:] + _LEAST_RATIO

        common_units, units = np.sqrt(ratios)
        scaling, identity = np.outer(units, units), np.eye(size)
        inverses = inverse_with_prior(grams[1:] * scaling, identity)
        alone = np.vecdot(inverses, (moments[1:] * units)[:, None])
        # What each arm's data say of the common effects, once its own are allowed for.
        information = grams[0] + (len(inverses) * identity - inverses.sum(axis=0)) / scaling
        common_scaling = np.outer(common_units, common_units)
        common_inverse = inverse_with_prior(information * common_scaling, identity)
        common_spread = common_inverse * common_scaling
        common = common_spread @ (moments[0] + alone.sum(axis=0) / units)
        pulls = identity - inverses
        self.effects = np.concatenate([common[None], (alone - pulls @ (common / units)) * units])
        self.spreads = (inverses * scaling).astype(np.float32)

        pulls = pulls.astype(np.float32)
        shared = np.vecdot(pulls @ (common_spread / scaling).astype(np.float32), pulls)
        freedom = np.array(
            [1 - common_inverse.diagonal(), (pulls.diagonal(axis1=1, axis2=2) - shared).sum(axis=0)]
        )
        squares = np.array([common**2, (self.effects[1:] ** 2).sum(axis=0)]) / noise
        squares, freedom = (by_field(fields, np.maximum(each, 0).T).T for each in (squares, freedom))
        self.ratios = (squares + c.CONTEXT_BELIEF * expected) / (freedom + c.CONTEXT_BELIEF)
        self.ratios[:, 0] = ratios[:, 0]

    def _expected(self, fields: Integers, variances: Floats) -> Floats:
        """(2, F) such that the columns explain one share of the signal, and the kernel another."""
        own = np.where(fields > 1, c.CONTEXT_SHARE / max(variances[fields > 1].sum(), 1), c.KERNEL_SHARE)
        return np.array([c.SHARED_SHARE * own, own])

    def fade(self, factor: float) -> None:
        self.grams *= factor
        self.sample.fade(factor)
