"""Noticing that what was learned no longer holds, by Page's CUSUM tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Integers, floats, integers, neighbourhoods, padded, totals, within
from hbalgo.auto.window import Window
from hbalgo.offer import Floats

# So much information's worth of belief that errors are as large as the model takes them to be.
_CALIBRATED = 16.0


class Surprises(NamedTuple):
    """Of each row, in units of the noise: the score and information of its η, and its unclipped residual."""

    scores: Floats
    information: Floats
    distances: Floats

    def latest(self, count: int) -> "Surprises":
        return Surprises(*(each[-count:] for each in self))


@dataclass
class Change:
    """Tests that an arm has risen or fallen beside the others, and that the predicted gaps have closed.

    An observation is held against those around it, and two views of "around" must agree. By the time of the
    decision alone, zeros that arrive later than purchases would look like a change; by arrival alone, a
    baseline that moves would.

    Attributes:
        evidence, starts: (2, D) the log likelihood ratio that each id rose or fell, and where it left 0.
        errors: (2, D) each id's summed squared scores and information.
        closing: the log likelihood ratio that the gaps have closed.
        record: sums of the squared gaps, of each gap times its score, and of those squared.
        alarms: how often a test has fired.
    """

    evidence: Floats = floats(2, 0)
    starts: Integers = integers(2, 0)
    errors: Floats = floats(2, 0)
    closing: float = 0.0
    record: Floats = floats(3)
    alarms: int = 0

    def spreads(self, width: int) -> Floats:
        """(width,) how much noisier each id is than the model takes it to be."""
        squares, information = padded(self.errors, 2, width) + _CALIBRATED
        spreads: Floats = np.maximum(squares / information, 1)
        return spreads

    def test(self, new: Window, surprises: Surprises, predictions: Floats, drift: float) -> bool:
        """Whether an alarm is due."""
        width, (scores, information, _) = new.x.shape[1], surprises
        self.evidence, self.starts = padded(self.evidence, 2, width), padded(self.starts, 2, width)
        views = [np.arange(len(new))]
        if (new.times[1:] < new.times[:-1]).any():
            views.append(new.times.argsort(kind="stable"))
        ids, moves, closings = new.ids + 1, [], []
        known = totals(ids, information, 1 + width)[1:]
        overstated, spread = np.maximum(np.add(self.record[1:], (0, 200)), 0) / (self.record[0] + 200)
        # A run of nothing but purchases is far from what was expected of any arm.
        dispersion = max(scores @ scores / information.sum() / 2, 1)
        for order in views:
            near, weights = order[neighbourhoods(len(order), c.NEIGHBOURS)], information[order]
            around = information[near].sum(axis=1)
            centred = scores[order] - weights * scores[near].sum(axis=1) / around
            rises = totals(ids[order], centred, 1 + width)[1:]
            moves.append(np.array([rises, -rises]) - drift * known)
            gaps = within((predictions * information)[near].sum(axis=1) / around - predictions[order], 2)
            products = gaps * centred
            record = np.array([gaps**2 @ weights, products.sum(), products @ products])
            # Gaps that were always overstated, or errors that are largest where they are, show no change.
            closings.append((record[1] - record[0] * (2 * overstated + 0.5)) / max(spread, 1))
        self.starts = np.where(self.evidence > 0, self.starts, new.numbers[0])
        self.evidence = np.maximum(
            self.evidence + np.min(moves, axis=0) / (self.spreads(width) * dispersion), 0
        )
        self.closing, self.record = max(self.closing + min(closings) / dispersion, 0.0), self.record + record
        self.errors = np.add(padded(self.errors, 2, width), [totals(ids, scores**2, 1 + width)[1:], known])
        return self.gaps_closed or bool(self.changed_arms())

    @property
    def gaps_closed(self) -> bool:
        return self.closing >= c.ALARM

    def changed_arms(self) -> list[int]:
        columns: list[int] = (self.evidence.max(axis=0) >= c.ARM_ALARM).nonzero()[0].tolist()
        return columns

    def since(self, column: int) -> int:
        """The number of the observation from which on an arm seems to have changed."""
        return int(self.starts[self.evidence[:, column].argmax(), column])

    def clear(self) -> None:
        """Once the alarms have been acted on."""
        changed = self.changed_arms()
        self.evidence[:, changed] = self.errors[:, changed] = self.closing = 0.0
        self.alarms += 1
