"""Reads a table of numbers as people save it."""

from pathlib import Path
from typing import IO, Any

from hbandit.files.read.numbers import DecimalMark
from hbandit.files.series import read_series

__all__ = ["read_numbers"]


def read_numbers(
    stream: Path | IO[bytes], decimal: DecimalMark | None = None, *, by_date: bool = False, **options: Any
) -> tuple[list[str], list[list[float]]]:
    """The arms' names and their rows of numbers, as `hbandit simulate` reads them. A blank is NaN.

    `by_date` puts the oldest row first, as `hbandit backtest` does. `options` are the commands' own, such as
    `columns`, `missing` and `sheet`. A stream holds CSV, unless `format` says otherwise.
    """
    series = read_series(stream, decimal=decimal, by_date=by_date, **options)
    return series.names, series.values.tolist()
