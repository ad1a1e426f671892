"""The rows of a CSV file."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

from hbalgo import InvalidInput
from hbandit.files.cells import Row
from hbandit.files.formats import ROW_CHARACTERS, lines_of
from hbandit.files.header import HEAD_ROWS, find_header

csv.field_size_limit(max(csv.field_size_limit(), ROW_CHARACTERS))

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
                readings[separator] = [Row(*each) for each in enumerate(rows, 1)]
        self.separator, self._header_row = find_header(readings, expected)
        self._lines = chain(head, lines)
        self._row_characters = 0

    def __iter__(self) -> Iterator[Row]:
        number = 0
        try:
            for number, cells in enumerate(_reader(self._bounded(), self.separator), 1):
                # The reader takes an open quote to run to the end of the file, and so swallows rows.
                if self._row_characters < 0:
                    raise csv.Error
                self._row_characters = 0
                if number >= self._header_row and any(map(str.strip, cells)):
                    yield Row(number, cells)
        except csv.Error:
            number += self._row_characters >= 0
            raise InvalidInput(f'row {number}: a quote (") is never closed; close it, or double it') from None

    def _bounded(self) -> Iterator[str]:
        for line in self._lines:
            self._row_characters += len(line)
            if self._row_characters > ROW_CHARACTERS:
                raise csv.Error
            yield line
        self._row_characters = -1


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
