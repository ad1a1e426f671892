"""The one reader of users' tables: CSV as spreadsheets and people save it, Excel and Parquet. It streams."""

from collections.abc import Collection, Iterator
from typing import IO, Any

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportFormat
from hbandit.files import limits
from hbandit.files.cells import Row, column_key, listed, shown, unguarded
from hbandit.files.delimited import Delimited
from hbandit.files.header import trimmed
from hbandit.files.numbers import DecimalMark
from hbandit.files.parquet import parquet_rows


class Table:
    """A file's header and, once, its rows. Any fault is an `InvalidInput` that says where it is.

    Attributes:
        names: the header's cells, trimmed; empty for a column that has no name.
        typed: the file states each column's type, so its text is never a number in disguise.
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
            from hbandit.files.workbook import workbook_rows

            self._rows = workbook_rows(stream, keys, sheet)
        else:
            delimited = Delimited(stream, keys)
            self._rows, self._separator = iter(delimited), delimited.separator
        self._header = next(self._rows)
        if len(self._header.cells) > limits.COLUMNS:
            raise self._header_fault(f"the header has over {limits.COLUMNS:,} columns")
        self.names = tuple(map(unguarded, trimmed(self._header.cells)))
        self.typed = format == "parquet"
        self.usual_mark: DecimalMark = "," if self._separator == ";" else "."

    def __iter__(self) -> Iterator[Row]:
        """The rows below the header that are not blank. Each has a cell for every name."""
        width, full_width = len(self.names), len(self._header.cells)
        for row in self._rows:
            if len(row.cells) != width:
                if self._separator is None:
                    row.cells.extend([""] * (width - len(row.cells)))
                elif len(row.cells) < width or any(map(str.strip, row.cells[full_width:])):
                    remedy = "fill in the row" if len(row.cells) < width else "quote any cell that holds one"
                    raise InvalidInput(
                        f"row {row.number}: has {len(row.cells)} cells separated by {self._separator!r}, but "
                        f"the header in row {self._header.number} has {width}; {remedy}"
                    )
            yield row

    def find(self, name: str) -> int | None:
        """The column with this name, whatever its case and spacing."""
        found = [at for at, each in enumerate(self.names) if each == name] or [
            at for at, each in enumerate(self.names) if column_key(each) == column_key(name)
        ]
        if len(found) > 1:
            raise self._header_fault(
                f"columns {found[0] + 1} and {found[1] + 1} are both named {shown(name)}; rename one"
            )
        return found[0] if found else None

    def require(self, name: str, remedy: str = "check its spelling") -> int:
        if (column := self.find(name)) is None:
            names = listed(list(map(shown, self.names)))
            raise self._header_fault(f"the header has no column {shown(name)}, only {names}; {remedy}")
        return column

    def value(self, row: Row, column: int) -> Any:
        """A cell as its writer meant it; "" if it is blank."""
        cell = row.cells[column]
        return unguarded(cell) if type(cell) is str and not self.typed else cell

    def label(self, column: int) -> str:
        return shown(self.names[column]) if self.names[column] else str(column + 1)

    def fault(self, row: int, column: int, cause: str) -> InvalidInput:
        return InvalidInput(f"row {row}, column {self.label(column)}: {cause}")

    def _header_fault(self, cause: str) -> InvalidInput:
        return InvalidInput(f"row {self._header.number}: {cause}" if self._header.number else cause)
