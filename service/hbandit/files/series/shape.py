"""A table of numbers, once it is read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hbalgo import InvalidInput
from hbalgo.offer import Floats
from hbandit.files.read.cells import shown
from hbandit.files.read.limits import SERIES_CELLS


@dataclass(frozen=True)
class Series:
    """Named columns of numbers.

    Attributes:
        values: (rows, columns), with NaN for a blank.
        sources: the number of the file's row that each value came from.
        dates: each row's, as the file writes it.
        calendars: the times that the dates mean. There are several if day and month may be either way round.
        notes: what the user should be told of how the file was read.
    """

    names: list[str]
    values: Floats
    sources: NDArray[np.int64]
    dates: list[str] | None
    notes: list[str]
    calendars: list[list[datetime]] = field(default_factory=list)

    @property
    def rows(self) -> list[int]:
        """Each row's number in the file."""
        return list(self.sources.max(axis=1).tolist())

    def taken(self, places: Sequence[int]) -> "Series":
        return replace(
            self,
            values=self.values[list(places)],
            sources=self.sources[list(places)],
            dates=self.dates and [self.dates[place] for place in places],
            calendars=[[times[place] for place in places] for times in self.calendars],
        )

    def gathered(self, keys: Sequence[Hashable], arms: Sequence[str] | None = None) -> "Series":
        """One row for each key. `arms` name whose each row is, in a table that has a single column."""
        firsts: dict[Hashable, int] = {}
        places = np.array([firsts.setdefault(key, at) for at, key in enumerate(keys)])
        names = list(dict.fromkeys(arms or self.names))
        if len(firsts) * len(names) > SERIES_CELLS:
            raise too_large()
        rows, columns = np.nonzero(~np.isnan(self.values))
        column_of = {name: at for at, name in enumerate(names)}
        targets = np.array([column_of[arm] for arm in arms])[rows] if arms else columns
        cells = np.searchsorted(list(firsts.values()), places)[rows] * len(names) + targets
        order = np.argsort(cells, kind="stable")
        if len(twice := np.flatnonzero(np.diff(cells[order]) == 0)):
            pair = order[twice[0] : twice[0] + 2]
            one, other = self.sources[rows[pair], columns[pair]]
            raise InvalidInput(
                f"rows {one} and {other} both give {shown(names[targets[pair[0]]])} a number for one date; "
                "keep one"
            )
        values, sources = (
            np.full((len(firsts), len(names)), np.nan),
            np.zeros((len(firsts), len(names)), np.int64),
        )
        values.flat[cells], sources.flat[cells] = self.values[rows, columns], self.sources[rows, columns]
        return replace(self.taken(list(firsts.values())), names=names, values=values, sources=sources)

    def refuse(self, wrong: NDArray[np.bool_], cause: str, **more: Any) -> None:
        """Raise at the first wrong cell, if there is one. In `cause`, {value} is its number."""
        if wrong.any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            fields = {name: table[row, column] for name, table in {"value": self.values, **more}.items()}
            place = f"row {self.sources[row, column]}, column {shown(self.names[column])}"
            raise InvalidInput(f"{place}: {cause.format(**fields)}")


def too_large() -> InvalidInput:
    return InvalidInput(f"the table has over {SERIES_CELLS:,} cells; use a part of it")
