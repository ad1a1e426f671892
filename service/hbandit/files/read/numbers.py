"""Numbers as people write them. Each column shows its own decimal mark."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

from hbalgo import InvalidInput
from hbandit.files.read.cells import shown, text_of

DecimalMark = Literal[".", ","]
Column = TypeVar("Column", bound=Hashable)

PLAIN = re.compile(r"[+-]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:[eE][+-]?\d+)?")
# Nearly all numbers: they leave no doubt, and Python reads them as they are.
_SIMPLE = re.compile(r"-?\d{1,30}(\.(?:\d{4,}|\d\d?))?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER_MARK = {".": ",", ",": "."}
# A spreadsheet saves its booleans in its own language.
_TRUE = "true t yes y wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz истина"
_FALSE = "false f no n falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis ложь"
_TRUTHS = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)


def is_number(text: str) -> bool:
    text = text.replace("−", "-")
    return bool(PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def truth_of(cell: object) -> float | None:
    """1 or 0 for a boolean, however it is spelled."""
    return float(cell) if isinstance(cell, bool) else _TRUTHS.get(str(cell).lower())


class Numbers(Generic[Column]):
    """Whether 1,234 is a thousand or about one may only show in a later row: trust none before `settle`."""

    def __init__(
        self,
        fault: Callable[[int, Column, str], InvalidInput],
        decimal: DecimalMark | None,
        usual: DecimalMark = ".",
    ) -> None:
        """`decimal` settles every doubt. `usual` is the mark of such a file, for columns that show none."""
        self._fault = fault
        self._decimal = decimal
        self._usual = usual
        # The decimal marks that some number has shown beyond doubt.
        self._proven: defaultdict[Column, set[str]] = defaultdict(set)
        # The first doubtful cell of each column, by the decimal mark that it was read with.
        self._doubts: dict[tuple[Column, str], tuple[int, str]] = {}

    def read(self, row: int, column: Column, cell: Any) -> float:
        """The finite number in a cell that has no spaces around it. 1.5% is 0.015."""
        if not isinstance(cell, str):
            if type(cell) in (int, float, Decimal) and abs(cell) < 1e308:
                return float(cell)
            if type(cell) is float:
                raise self._fault(row, column, "must be a finite number, not NaN or infinite")
            cell = text_of(cell)
        if simple := _SIMPLE.fullmatch(cell):
            if simple[1]:
                self._proven[column].add(".")
            return float(cell)
        text = cell.replace("−", "-").removesuffix("%").rstrip()
        if plain := PLAIN.fullmatch(text):
            mark = plain[1]
            if mark and _AMBIGUOUS.fullmatch(text):
                text = text if self._guess(row, column, cell, mark) == mark else text.replace(mark, "")
            elif mark:
                self._proven[column].add(mark)
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
            if mark := grouped[2] or _OTHER_MARK.get(grouped[1]):
                self._proven[column].add(mark)
        elif cell:
            raise self._fault(
                row, column, f"{shown(cell)} is not a number; write one such as -12.5, with no unit"
            )
        else:
            raise self._fault(row, column, "is empty; give it a number, or remove the row")
        if not math.isfinite(number := float(text.replace(",", "."))):
            raise self._fault(row, column, f"{shown(cell)} is too large")
        # Through 15 digits, so that 0.07% is the same number as 0.0007.
        return float(f"{number / 100:.15g}") if cell[-1] == "%" else number

    def settle(self, columns: Collection[Column] | None = None) -> None:
        """Refuse a guess that its column does not bear out. The other columns can only cast doubt."""
        columns = set(self._proven) if columns is None else columns
        shown_marks = set().union(*(self._proven[column] for column in columns))
        elsewhere = {self._usual} | shown_marks
        for (column, mark), (row, cell) in self._doubts.items():
            if column in columns and (self._proven[column] or elsewhere) != {mark}:
                raise self._fault(
                    row,
                    column,
                    f"{shown(cell)} is ambiguous: its mark may set off decimals or thousands; save numbers "
                    "without thousands separators, or name the decimal mark with the `decimal` option",
                )

    def _guess(self, row: int, column: Column, cell: str, mark: str) -> str:
        if self._decimal is not None:
            return self._decimal
        guess = _OTHER_MARK[mark] if _OTHER_MARK[mark] in self._proven[column] else mark
        self._doubts.setdefault((column, guess), (row, cell))
        return guess
