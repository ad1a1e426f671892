"""The rows of a CSV file."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

from hbalgo import InvalidInput
from hbandit.files.read import limits
from hbandit.files.read.cells import Row
from hbandit.files.read.formats import lines_of
from hbandit.files.read.header import HEAD_ROWS, find_header

csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))

# The comma is last: the numbers of any other kind of file may be full of commas.
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 2**20


class Delimited:
    """Streams the rows that are not blank, from the header on."""

    def __init__(self, stream: IO[bytes], expected: set[str]) -> None:
        lines = lines_of(stream)
        head = _head(lines)
        readings = {}
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                rows = _reader((line[:_HEAD_CHARACTERS] for line in head), separator)
                readings[separator] = [Row(at, row[: limits.COLUMNS]) for at, row in enumerate(rows, 1)]
        self.separator, self._header_row = find_header(readings, expected)
        self._lines = chain(head, lines)

    def __iter__(self) -> Iterator[Row]:
        number, filled, size, separators = 1, 0, 0, 0

        def bounded() -> Iterator[str]:
            nonlocal size, separators
            for line in self._lines:
                # A short line takes as much time as one of some length.
                size += len(line) + 64
                separators += line.count(self.separator)
                if size > limits.ROW_CONTAINERS and (
                    separators > limits.ROW_VALUES or limits.is_too_full(line)
                ):
                    raise InvalidInput(f"row {number}: {limits.TOO_FULL}")
                if size > limits.ROW_BYTES + 64:
                    raise csv.Error
                yield line
            # The reader takes an open quote to run to the end of the file, and so swallows rows.
            if size:
                raise csv.Error

        try:
            for cells in _reader(bounded(), self.separator):
                if number >= self._header_row and "".join(cells).strip():
                    filled += 1
                    yield Row(number, cells)
                else:
                    limits.check_blanks(number, filled)
                number, size, separators = number + 1, 0, 0
        except csv.Error:
            raise InvalidInput(f'row {number}: a quote (") is never closed; close it, or double it') from None


def _reader(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) == HEAD_ROWS or size > _HEAD_CHARACTERS:
            break
    return head
