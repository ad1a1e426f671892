"""Reads a table of numbers as people save it."""

from collections import Counter
from itertools import chain
from typing import IO

from hbalgo import InvalidInput
from hbandit.files.cells import is_summary
from hbandit.files.clocks import TIME_NAMES, is_date
from hbandit.files.numbers import DecimalMark, Numbers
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
    rows = iter(table)
    if (first := next(rows, None)) is None:
        raise InvalidInput("the file has a header but no rows; add a row of numbers")
    columns = [at for at, name in enumerate(table.names) if name and name.casefold() not in TIME_NAMES]
    if columns[:1] == [0] and is_date(table.value(first, 0)):
        del columns[0]
    if not (names := [table.names[at] for at in columns]):
        raise InvalidInput("the file has no column of numbers, only dates; add one for each arm")
    check_header(table.names[0], names)
    # Refuses a name that is repeated.
    table.find(Counter(names).most_common(1)[0][0])
    numbers = Numbers(table.fault, decimal, table.usual_mark)
    numbers.share_marks(columns)
    values = []
    for row in chain([first], rows):
        # Spreadsheets put the word under the dates or the row labels.
        if is_summary(row.cells[0]):
            raise table.fault(row.number, 0, "this looks like a row of totals; remove it")
        values.append([numbers.read(row.number, at, table.value(row, at)) for at in columns])
    numbers.settle(columns)
    return names, values
