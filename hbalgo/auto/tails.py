"""What Huber's threshold cuts off, where it differs between arms: rare refunds, and rare jackpots.

A regression cannot tell two refunds from two logging faults. Whose they are can: faults fall on arms in
proportion to their traffic.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import TINY, floats, padded, within
from hbalgo.auto.window import Window
from hbalgo.offer import Floats


@dataclass
class Tails:
    """Sums of the excesses e.

    Attributes:
        sums: (3, 1 + D) of 1, e and e²: over all rows, and over those in which each column is above 0.
        largest: the two largest sizes of e so far.
    """

    sums: Floats = floats(3, 1)
    largest: Floats = floats(2)

    def joined(self, rows: Window, excesses: Floats, in_sight: Floats) -> Self:
        """With these rows. One absurd payoff counts as twice the second largest, here or `in_sight`."""
        second = np.sort(np.append(self.largest, np.abs(in_sight)))[-2]
        largest = np.sort(np.append(self.largest, np.abs(excesses)))[-2:]
        excesses = within(excesses, 2 * second)
        powers = np.array([rows.fades, rows.fades * excesses, rows.fades * excesses**2])
        added = np.column_stack([powers.sum(axis=1), powers @ (rows.x > 0)])
        return replace(self, sums=padded(self.sums, *added.shape) + added, largest=largest)

    def forget(self, column: int) -> None:
        self.sums[:, 1 + column : 2 + column] = 0

    def effects(self, width: int, direction: float) -> tuple[float, Floats]:
        """The mean of e, and (width,) how far each column's rows differ from the others beyond chance."""
        sums = padded(self.sums, 3, 1 + width)
        (count, total, squares), (own_count, own_total, own_squares) = sums[:, 0], sums[:, 1:]
        inside, outside = np.maximum(own_count, 1), np.maximum(count - own_count, 1)
        gaps = own_total / inside - (total - own_total) / outside
        # Blaming an arm wrongly sends traffic to the others, which then show the same losses and clear it.
        # Crediting an arm wrongly starves the others of that chance, so its own gains count against it.
        usual = np.where(
            gaps * direction > 0, squares / (count + TINY), np.maximum(squares - own_squares, 0) / outside
        )
        thresholds = own_squares / inside**2 + c.TAIL_TEST * usual * (1 / inside + 1 / outside)
        shares = (
            np.maximum(1 - thresholds / (gaps**2 + thresholds * 1e-9 + TINY), 0)
            * (own_count >= 1)
            * (count - own_count >= 1)
        )
        effects = gaps * shares
        strongest = np.abs(effects * own_count).argmax() if width else slice(0)
        return float((total - (effects * own_count)[strongest].sum()) / (count + TINY)), effects
