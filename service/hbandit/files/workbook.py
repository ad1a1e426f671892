"""The rows of an Excel workbook."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

from hbalgo import InvalidInput
from hbandit.files.cells import Row, column_key, listed, shown, text_of
from hbandit.files.formats import on_disk
from hbandit.files.header import HEAD_ROWS, find_header
from hbandit.files.numbers import is_number

_LAST_ROW = 2**20
# Sheets are streamed. The rest, which is mostly the cells' texts, is held in memory.
_HELD_BYTES = 128 * 2**20


def workbook_rows(stream: IO[bytes], expected: set[str], sheet: str | None) -> Iterator[Row]:
    """The rows of one sheet that are not blank, from the header on. A formula is its last result."""
    import openpyxl  # type: ignore[import-untyped]

    # Of styles and extensions that it would not write back.
    warnings.filterwarnings("ignore", module="openpyxl")
    with on_disk(stream) as file:
        try:
            _check_size(file)
            with closing(
                openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            ) as book:
                yield from _table(book, expected, sheet)
        except InvalidInput:
            raise
        except Exception as error:
            # A damaged archive fails in any of the ways that zip, XML and the library can.
            raise InvalidInput(f"the file is not an .xlsx workbook, or is damaged: {error!s:.200}") from None


def _check_size(file: IO[bytes]) -> None:
    with ZipFile(file) as archive:
        parts = [each for each in archive.infolist() if not each.filename.startswith("xl/worksheets/")]
    if sum(part.file_size for part in parts) > _HELD_BYTES:
        raise InvalidInput(f"the workbook has over {_HELD_BYTES // 2**20} MiB of text; save the sheet as CSV")


def _table(book: Any, expected: set[str], name: str | None) -> Iterator[Row]:
    sheets = {each.title: each for each in book.worksheets}
    if name is None:
        filled = [key for key, each in sheets.items() if each.sheet_state == "visible" and any(_rows(each))]
        filled = [key for key in filled if _holds_table(sheets[key], expected)] or filled
        if len(filled) > 1:
            raise InvalidInput(
                f"the workbook has the sheets {listed(list(map(shown, filled)))}; "
                "name one with the `sheet` option"
            )
        name = (filled or list(sheets))[0]
    if name not in sheets:
        raise InvalidInput(
            f"the workbook has no sheet {shown(name)}, only {listed(list(map(shown, sheets)))}"
        )
    rows = _rows(sheets[name])
    head = list(islice(rows, HEAD_ROWS))
    _, header_row = find_header({name: head}, expected)
    yield from (row for row in chain(head, rows) if row.number >= header_row)


def _holds_table(sheet: Any, expected: set[str]) -> bool:
    """Unlike a sheet of notes, it has a row with several `expected` names or, with none, several numbers."""
    fits = (lambda text: column_key(text) in expected) if expected else is_number
    return any(sum(map(fits, map(text_of, row.cells))) > 1 for row in islice(_rows(sheet), HEAD_ROWS))


def _rows(sheet: Any) -> Iterator[Row]:
    # Many programs write a wrong size.
    sheet.reset_dimensions()
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _LAST_ROW:
            raise InvalidInput(f"the sheet goes on past row {_LAST_ROW:,}, where Excel's end; save it as CSV")
        cells = ["" if value is None else value for value in values]
        if any(not isinstance(cell, str) or cell.strip() for cell in cells):
            yield Row(number, cells)
