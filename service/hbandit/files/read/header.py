"""Tells a table's header from the titles and notes above it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hbalgo import InvalidInput
from hbandit.files.read.cells import Row, column_key, text_of
from hbandit.files.read.numbers import PLAIN
from hbandit.files.read.times import is_date

# How far into a file its header is looked for.
HEAD_ROWS = 100


def find_header(readings: Mapping[str, Sequence[Row]], expected: set[str]) -> tuple[str, int]:
    """Of several ways to read a file's first rows, the right one, and the number of the header's row.

    The header is the row with most of the `expected` column keys. Without any, it is the first row as wide
    as the table, in the first reading that has several columns, or else in the last.
    """
    tables = {
        way: [Row(row.number, kept) for row in rows if (kept := trimmed(row.cells))]
        for way, rows in readings.items()
    }
    if not tables or not all(tables.values()):
        raise InvalidInput("the file is empty; it needs a header and rows")
    matches = (
        (len(expected.intersection(map(column_key, row.cells))), len(row.cells) > 1, -row.number, way)
        for way, rows in tables.items()
        for row in rows
        # A row of data can be long, and no header is.
        if expected and len(row.cells) <= 10_000
    )
    names, several, place, way = max(matches, default=(0, False, 0, ""))
    if names and several:
        return way, -place
    way = next((each for each, rows in tables.items() if _usual_width(rows) > 1), list(tables)[-1])
    return way, _header_among(tables[way]).number


def trimmed(cells: list[Any]) -> list[str]:
    """As text, without the blank cells at the end."""
    texts = list(map(text_of, cells))
    return texts[: max((at + 1 for at, text in enumerate(texts) if text.strip()), default=0)]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _usual_width(rows: list[Row]) -> int:
    """That of the later rows, which are past any titles."""
    return Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]


def _header_among(rows: list[Row]) -> Row:
    width = _usual_width(rows)
    at = next(at for at, row in enumerate(rows) if len(row.cells) >= width)
    # Numbers under a narrower row of names are data with too many cells, not a header of numeric ids.
    are_data = all(PLAIN.fullmatch(cell) or is_date(cell) for cell in _filled(rows[at].cells))
    if at and len(_filled(rows[at - 1].cells)) > 1 and are_data:
        return rows[at - 1]
    return rows[at]
