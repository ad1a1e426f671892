"""Reads a table of numbers as people save it."""

from collections import Counter
from typing import IO

import numpy as np

from hbalgo import InvalidInput
from hbandit.files.cells import Row, is_summary
from hbandit.files.clocks import TIME_NAMES, is_clock, is_date
from hbandit.files.numbers import DecimalMark, Numbers, is_number
from hbandit.files.series import check_header
from hbandit.files.tabular import Table

__all__ = ["read_numbers"]


def read_numbers(
    stream: IO[bytes], decimal: DecimalMark | None = None
) -> tuple[list[str], list[list[float]]]:
    """The names and the rows of a CSV file of numbers, without its dates and the columns that have no name.

    It cannot tell its caller what it has left out, so it refuses any other cell that is no number.
    """
    table = Table(stream)
    if not (rows := list(table)):
        raise InvalidInput("the file has a header but no rows; add a row of numbers")
    columns = [at for at, name in enumerate(table.names) if name and not _holds_times(table, rows, at)]
    if not (names := [table.names[at] for at in columns]):
        raise InvalidInput("the file has no column of numbers, only dates; add one for each arm")
    check_header(table.names[0], names)
    # Refuses a name that is repeated.
    table.find(Counter(names).most_common(1)[0][0])
    numbers = Numbers(table.fault, decimal, table.usual_mark)
    numbers.share_marks(columns)
    values = []
    for row in rows:
        # Spreadsheets put the word under the dates or the row labels.
        if is_summary(row.cells[0]):
            raise table.fault(row.number, 0, "this looks like a row of totals; remove it")
        values.append([numbers.read(row.number, at, table.value(row, at)) for at in columns])
    numbers.settle(columns)
    return names, values


def _holds_times(table: Table, rows: list[Row], column: int) -> bool:
    name = table.names[column]
    is_named = name.casefold() in TIME_NAMES
    if column and not is_named:
        return False
    cells = [table.value(row, column) for row in rows]
    try:
        values = np.array([cell.replace(",", ".") for cell in cells if cell], np.float64)
    except ValueError:
        return is_date(cells[0]) or (is_named and not is_number(cells[0].rstrip("% ")))
    # A count under another name may be meant as numbers, and nobody could be told.
    return (is_named and not len(values)) or is_clock(
        name, values[np.isfinite(values)], may_rise=not is_named
    )
