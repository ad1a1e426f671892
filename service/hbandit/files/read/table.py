"""The one reader of users' tables: CSV as spreadsheets and people save it, Excel and Parquet. It streams."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportFormat
from hbandit.files.read import limits
from hbandit.files.read.cells import Row, column_key, shown, unguarded
from hbandit.files.read.delimited import Delimited
from hbandit.files.read.header import trimmed
from hbandit.files.read.numbers import DecimalMark
from hbandit.files.read.parquet import parquet_rows


class Table:
    """A file's header and, once, the rows below it that are not blank.

    Attributes:
        names: the header's cells, trimmed; empty for a column that has no name.
        usual_mark: the decimal mark that goes with the file's separator.
    """

    def __init__(
        self,
        stream: IO[bytes],
        format: ImportFormat = "csv",
        *,
        expected: Collection[str] = (),
        sheet: str | None = None,
    ) -> None:
        """`expected` names tell the header from titles. With any, other columns may be read as blank."""
        keys = set(map(column_key, expected))
        self._separator = None
        if format == "parquet":
            self._rows = parquet_rows(stream, keys)
        elif format == "xlsx":
            # It takes a while to import.
            from hbandit.files.read.workbook import workbook_rows

            self._rows = workbook_rows(stream, keys, sheet)
        else:
            delimited = Delimited(stream, keys)
            self._rows, self._separator = iter(delimited), delimited.separator
        self._header = next(self._rows)
        if len(self._header.cells) > limits.COLUMNS:
            raise self.header_fault(f"the header has over {limits.COLUMNS:,} columns")
        self.names = tuple(map(unguarded, trimmed(self._header.cells)))
        self._is_guarded = format != "parquet"
        self.usual_mark: DecimalMark = "," if self._separator == ";" else "."

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def close(self) -> None:
        self._rows = iter(())

    def check_width(self, row: Row) -> None:
        """A row of CSV that has more or fewer cells than the header may have them under the wrong names."""
        width, count = len(self.names), len(row.cells)
        if count == width:
            return
        if self._separator and (count < width or "".join(row.cells[len(self._header.cells) :]).strip()):
            remedy = "add its missing cells" if count < width else "quote any cell that holds one"
            raise InvalidInput(
                f"row {row.number}: has {count} cells separated by {self._separator!r}, but the header has "
                f"{width}; remove it if it is no part of the table, or else {remedy}"
            )

    def value(self, row: Row, column: int) -> Any:
        """A cell as its writer meant it; "" if it is blank."""
        cell = row.cells[column] if column < len(row.cells) else ""
        return unguarded(cell) if type(cell) is str and self._is_guarded else cell

    def values(self, row: Row, columns: Iterable[tuple[str, int]]) -> dict[str, Any]:
        """By key, the `value` in each of these columns that is not blank."""
        cells = row.cells
        if self._separator and len(cells) >= len(self.names) and "'" not in "".join(cells):
            return {key: cell for key, at in columns if (cell := cells[at].strip())}
        return {key: cell for key, at in columns if (cell := self.value(row, at)) != ""}

    def header_fault(self, cause: str) -> InvalidInput:
        return InvalidInput(f"row {self._header.number}: {cause}" if self._header.number else cause)


def find_column(names: Sequence[str], name: str) -> int | None:
    """The place of the column with this name, whatever its case and spacing."""
    key = column_key(name)
    found = [at for at, each in enumerate(names) if each == name] or [
        at for at, each in enumerate(names) if column_key(each) == key
    ]
    if len(found) > 1:
        raise InvalidInput(
            f"columns {found[0] + 1} and {found[1] + 1} are both named {shown(name)}; rename one"
        )
    return found[0] if found else None
