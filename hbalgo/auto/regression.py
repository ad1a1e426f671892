"""One Bayesian regression, η = b(t) + θ·x + w_a·φ + sparse terms. Chance and size each have one.

A refit turns each payoff in the window into a working response z with a weight w, which is all that chance
and size do differently. It then solves for each block in turn, given the others: one step towards the mode.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, padded
from hbalgo.auto.change import Change, Surprises
from hbalgo.auto.dense import Own, Shared
from hbalgo.auto.encoder import IDS, Columns
from hbalgo.auto.posterior import Posterior
from hbalgo.auto.sparse import Pairs, Sparse
from hbalgo.auto.window import Window
from hbalgo.offer import Floats


class Batch(NamedTuple):
    """New observations, with their sparse terms and (d,) the prior mean of the vector's coefficients."""

    rows: Window
    pairs: Pairs | None
    guess: Floats


@dataclass
class Regression(ABC):
    """What is known of one part of the payoff.

    Attributes:
        varies: whether this part has differed between observations. Until then there is nothing to fit.
        level: the baseline now.
        noise, signal: σ², and the variance that the effects are expected to explain a share of.
        count: the observations so far.
        inheritance: what the effects that were inherited from a snapshot are multiplied by.
        optimistic: whether an arm is expected to do as the played ones do, where it was not tried.
    """

    # The observations in a new stretch of the baseline, and the log likelihood ratio that a unit of
    # information costs the guess that an arm has moved by one.
    stretch: ClassVar[int]
    drift: ClassVar[float]
    # The share of the signal that an arm's own regression is expected to explain.
    context_share: ClassVar[float] = 1.0

    window: Window = field(default_factory=Window)
    shared: Shared = field(default_factory=Shared)
    own: Own = field(default_factory=Own)
    sparse: Sparse = field(default_factory=Sparse)
    change: Change = field(default_factory=Change)
    varies: bool = False
    level: float = 0.0
    noise: float = 1.0
    signal: float = 1.0
    count: int = 0
    inheritance: float = 0.0
    optimistic: bool = False

    @abstractmethod
    def _begins_to_vary(self, payoffs: Floats) -> bool:
        """Also sets `level` for these payoffs."""

    @abstractmethod
    def _respond(self, fitted: Floats) -> Surprises:
        """Set the window's targets and weights, `noise` and `signal`. `fitted` leaves out the baseline."""

    @property
    def _detail(self) -> float:
        """The signal of own regressions and sparse terms. Inherited effects have done most of their work."""
        return self.signal / 100 if self.inheritance else self.signal

    def _settle(self, leaving: Window) -> None:
        """Learn rows for good."""
        self.shared.baseline.fold(leaving, self.shared.residual(self.noise))
        if leaving.owners.max() >= 0:
            self.own.grams = self.own.pooled(leaving, leaving.own + self._residuals(leaving))

    def _fitted(self, rows: Window) -> Floats:
        fitted: Floats = rows.x @ self.shared.effects + rows.own + rows.offsets
        return fitted

    def _residuals(self, rows: Window) -> Floats:
        return rows.targets - rows.levels - self._fitted(rows)

    def learn(self, batch: Batch, columns: Columns) -> Floats:
        """Returns how far each new payoff was above its prediction, in standard deviations."""
        (new, pairs, guess), size = batch, len(batch.rows)
        if (excess := min(len(self.window) + size - c.WINDOW, len(self.window))) > 0:
            if self.varies:
                self._settle(self.window[:excess])
            self.window = self.window[excess:]
        new.offsets = new.offsets * self.inheritance
        self.window, self.count = self.window + new, self.count + size
        window, latest = self.window, slice(-size, None)
        self.shared.widen(len(columns))
        opening = size if self.varies else len(window)
        self.varies = self.varies or self._begins_to_vary(window.payoffs)
        if not self.varies:
            return np.zeros(size)
        self.shared.baseline.open(window[-opening:], self.count - opening, self.stretch)
        # Sparse terms learn each row once, so they wait until an absurd payoff can be told from the others.
        if pairs := pairs if self.count > 2 else None:
            places = self.sparse.admit(pairs, size, self._detail / self.noise)
            by_sparse = self.sparse.predict(pairs, places, size)
            window.offsets[latest] += by_sparse
        if len(self.own.effects):
            window.own[latest] = self.own.predict(new)

        surprises = self._respond(fitted := self._fitted(window)).latest(size)
        if self.shared.weight and self.change.test(
            new, surprises, fitted[latest] / self.noise**0.5, self.drift
        ):
            self._forget()
            self._respond(self._fitted(window))
        before = window.own[latest].copy()
        self._solve(columns, padded(guess, len(columns)))
        if pairs:
            # An arm's own regression fits its newest rows too well to leave their signal in the residuals.
            left = self._residuals(window[latest]) + by_sparse + window.own[latest] - before
            self.sparse.learn(pairs, places, left, window.weights[latest])
            self.sparse.revise(self.noise, self._detail)
        return surprises.distances

    def _solve(self, columns: Columns, guess: Floats) -> None:
        window = self.window
        window.levels = self.shared.fit(window, columns, guess, self.noise, self.signal)
        if window.owners.max() >= 0:
            context = np.unique(columns.fields[columns.of_context], return_inverse=True)[1]
            fields = np.concatenate([[0], np.ones(window.phi.shape[1] - 1 - len(context), int), 2 + context])
            if self.optimistic:
                window.levels += window.weights @ window.own / (window.weights.sum() + 1e-9)
            self.own.fit(
                window,
                window.own + self._residuals(window),
                fields,
                self.noise,
                self._detail * self.context_share,
            )
            window.own = self.own.predict(window)
        # By arrival, not by time: where zeros are learned late, the latest decisions all seem to have paid.
        left, anchor = window.targets - self._fitted(window), min(self.shared.weight, 16) + 1e-9
        self.level = float(
            (window.weights @ left + anchor * window.levels.mean()) / (window.weights.sum() + anchor)
        )

    def personal(self, columns: Columns) -> float:
        """How far an arm's lead differs between its observations: a variance, in units of the noise's."""
        window, used = self.window, columns.of_arms
        if not (self.varies and len(window)) or window.x.shape[1] < len(columns):
            return 0.0
        leads, ids = window.own + window.x[:, used] @ self.shared.effects[used], window.ids + 1
        leads -= (np.bincount(ids, leads) / np.maximum(np.bincount(ids), 1))[ids]
        return float(leads @ leads / len(leads) / self.noise)

    def _forget(self) -> None:
        """Act on the alarms of the test for a change."""
        window, shared, change = self.window, self.shared, self.change
        if change.gaps_closed:
            self.fade(0.1)
        for column in change.changed_arms():
            since = (window.ids == column) & (window.numbers >= change.since(column))
            earlier = (window.ids == column) & ~since
            window.offsets[earlier] += shared.effects[column]
            window.x[earlier, column], window.ids[earlier] = 0, -1
            shared.baseline.settle(column, shared.effects[column])
            shared.effects[column] += self._restart(column, since)
            shared.jumps[column] = min(1 + shared.effects[column] ** 2 / self.noise, 1e9)
        change.clear()

    def _restart(self, column: int, since: Integers) -> float:
        """A first guess at how far an arm has moved, from its rows since it changed."""
        return 0.0

    def fade(self, factor: float) -> None:
        # A weight of 0 would leave a mean undefined.
        self.window.fades = np.maximum(self.window.fades * factor, 1e-30)
        self.window.weights = self.window.weights * factor
        self.shared.baseline.fade(factor)
        for sums in (self.own.grams, self.sparse.weights, self.sparse.sums):
            sums *= factor

    def posterior(self, columns: Columns) -> Posterior:
        if not self.varies:
            return Posterior(level=self.level)
        shared, size, used = self.shared, len(columns) + 1, columns.of_arms
        covariance, effects = padded(shared.covariance, size, size), padded(shared.effects, size)
        # An arm is measured from the centre of the rows. The last place is for an id with no column.
        centre = padded(shared.centre, size)
        ids = centre * np.append(columns.groups == IDS, False)
        pulls, weight = covariance @ ids, max(shared.weight, 1)
        variances = covariance.diagonal() - 2 * pulls + ids @ pulls + 1 / weight
        # The pooled noise is mostly the favourite's. A noisier arm is less well known than it implies.
        variances += (self.change.spreads(size) - 1) / (np.maximum(ids, 0) * weight + 1)
        return Posterior(
            varies=True,
            level=self.level,
            noise=self.noise,
            inheritance=self.inheritance,
            effects=effects.copy(),
            id_variances=variances,
            # In the layout of a restored scorer's arrays, or products with them would round otherwise.
            with_ids=2 * (covariance.take(used, axis=1) - pulls[used]),
            centre=centre[used],
            covariance=covariance[used].take(used, axis=1),
            own_effects=self.own.effects,
            own_covariances=self.own.covariances,
            sparse=self.sparse.published(self.noise, self._detail),
        )
