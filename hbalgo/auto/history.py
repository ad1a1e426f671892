"""Observations in bounded space: the latest and the most extreme kept whole, the others as running sums."""

import numpy as np
from numpy.typing import NDArray

from hbalgo.auto.state import Saved, padded
from hbalgo.offer import Floats

LATEST = 96
EXTREME = 48


class History(Saved):
    """With D columns, and n of the rows in use, oldest first.

    Attributes:
        rows: (n, D) values of the terms that have columns.
        offsets: (n, 2) what light terms predicted of body and tail.
        arms, numbers: (n,) the chosen arms' keys, and the observations' places in the log.
        anchor: (D,) subtracted from rows before they are multiplied, so that large offsets do not cancel.
        gram, moments: (D, D) and (D, 2) sums over the folded rows, of xxᵀ and of x times body and tail.
        squares: (D, 2) their squared residuals, summed by column; row 0 is over all of them.
        upper_squares: (2,) the part of row 0 that comes from residuals above 0.
        body_squares, varied: their squared bodies, and how many differed from the usual payoff.
    """

    saved = (
        *("length", "rows", "payoffs", "offsets", "arms", "numbers"),
        *("anchor", "lowest", "highest", "gram", "moments"),
        *("squares", "upper_squares", "body_squares", "varied"),
    )

    def __init__(self, columns: int) -> None:
        self.length = 0
        self.rows = np.zeros((0, columns))
        self.payoffs = np.zeros(0)
        self.offsets = np.zeros((0, 2))
        self.arms = np.zeros(0, np.int64)
        self.numbers = np.zeros(0, np.int64)
        self.anchor = np.zeros(0)
        self.lowest = np.zeros(0)
        self.highest = np.zeros(0)
        self.gram = np.zeros((0, 0))
        self.moments = np.zeros((0, 2))
        self.squares = np.zeros((0, 2))
        self.body_squares = 0.0
        self.upper_squares = np.zeros(2)
        self.varied = 0.0

    def append(self, number: int, arm_key: int, payoff: float, columns: int) -> Floats:
        """Add an observation, and return its row to be filled in."""
        place = self.length
        if place == len(self.rows) or columns > self.rows.shape[1]:
            self._resize(len(self.rows) + (16 if place == len(self.rows) else 0), columns)
        self.length += 1
        self.numbers[place], self.arms[place], self.payoffs[place] = number, arm_key, payoff
        row: Floats = self.rows[place]
        row[0] = 1
        return row

    def _resize(self, length: int, columns: int, kept: NDArray[np.intp] | slice = slice(None)) -> None:
        self.rows = padded(self.rows[kept], length, columns)
        self.offsets = padded(self.offsets[kept], length, 2)
        self.payoffs = padded(self.payoffs[kept], length)
        self.arms = padded(self.arms[kept], length)
        self.numbers = padded(self.numbers[kept], length)

    def design(self) -> Floats:
        """The rows less the anchor. Also brings the sums and the columns' ranges up to date."""
        rows = self.rows[: self.length]
        columns = rows.shape[1]
        if not len(self.anchor):
            self.lowest, self.highest = rows[0].copy(), rows[0].copy()
            self.anchor = np.where(rows[0] == 1, 0, rows[0])
        if len(self.gram) < columns:
            self.anchor, self.lowest, self.highest = (
                padded(each, columns) for each in (self.anchor, self.lowest, self.highest)
            )
            self.gram = padded(self.gram, columns, columns)
            self.moments = padded(self.moments, columns, 2)
            self.squares = padded(self.squares, columns, 2)
        self.lowest = np.minimum(self.lowest, rows.min(axis=0))
        self.highest = np.maximum(self.highest, rows.max(axis=0))
        return rows - self.anchor

    def ranges(self) -> Floats:
        """(D,) how far each column's values have spread; their size, while they have not."""
        size = np.maximum(self.highest, -self.lowest)
        spread = self.highest - self.lowest
        return np.where(spread > 1e-13 * size + 1e-30, spread, np.where(size > 1e-30, size, 1.0))

    def surplus(self, extremity: Floats) -> NDArray[np.intp]:
        """The rows that are neither among the latest nor among the most extreme."""
        older = max(self.length - LATEST, 0)
        return np.argsort(extremity[:older], kind="stable")[: max(older - EXTREME, 0)]

    def fold(
        self, places: NDArray[np.intp], weights: Floats, parts: Floats, residuals: Floats, varied: Floats
    ) -> None:
        """Move rows into the sums. `parts` and `residuals` are (n, 2); all arguments cover every row."""
        design = self.rows[places] - self.anchor
        weighted = design.T * weights[places]
        self.gram += weighted @ design
        self.moments += weighted @ parts[places]
        self.squares += weighted @ residuals[places] ** 2
        self.upper_squares += weights[places] @ np.maximum(residuals[places], 0) ** 2
        self.body_squares += float(weights[places] @ parts[places, 0] ** 2)
        self.varied += float(varied[places].sum())
        kept = np.delete(np.arange(self.length), places)
        self._resize(*self.rows.shape, kept)
        self.length = len(kept)

    def decay(self, factor: float) -> None:
        self.gram *= factor
        self.moments *= factor
        self.squares *= factor
        self.body_squares *= factor
        self.upper_squares *= factor
        self.varied *= factor
