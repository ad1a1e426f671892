"""Arms that may be far better than they look. They are given traffic, not belief.

A glitch is then forgotten, and a jackpot or a recovery confirmed.
"""

from dataclasses import dataclass

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import Mask, floats, padded, totals
from hbalgo.auto.window import Window
from hbalgo.offer import Floats


@dataclass
class Hope:
    """By the ids' columns.

    Attributes:
        credits: (D,) for how many more plays a pleasant surprise buys traffic.
        tallies: (2, D) plays, and those that paid something.
    """

    credits: Floats = floats(0)
    tallies: Floats = floats(2, 0)

    def revise(self, new: Window, surprises: Floats, shortfalls: Floats) -> None:
        """How much better than predicted each payoff was, and worse than usual, in standard deviations.

        Shortfalls use up credit, or a backend that mostly times out would renew it with each answer.
        """
        width = new.x.shape[1]
        added = np.array([totals(new.ids + 1, each, 1 + width)[1:] for each in (new.fades, new.payoffs != 0)])
        self.tallies = padded(self.tallies, 2, width) + added
        credits = np.append(padded(self.credits, width) - added[0], 0)
        np.maximum.at(credits, new.ids, 2 * (np.minimum(surprises, 100) - 2 * c.HUBER))
        losses = totals(new.ids + 1, np.maximum(shortfalls - 2 * c.HUBER, 0), 1 + width)[1:]
        self.credits = np.maximum(credits[:-1] - losses, 0)

    def hopeful(self, unsized: Mask) -> Mask:
        """(D + 1,) Of the `unsized` ids, one that has never paid has a size that nobody knows."""
        plays, paid = padded(self.tallies, 2, len(unsized))
        untried = unsized & (paid == 0) & (plays < c.PATIENCE * paid.sum() ** 0.5)
        hopeful: Mask = untried | (padded(self.credits, len(unsized)) > 0)
        return hopeful
