"""The one rule for a row that is no data: totals, a note, a ruled line or the header again."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from hbalgo import InvalidInput
from hbandit.files.read import limits
from hbandit.files.read.cells import shown, text_of
from hbandit.files.read.numbers import is_number
from hbandit.files.read.times import is_date

_TOTAL = (
    "(grand |sub-?)?totals?|total g[eé]n[eé]ral|sous-total|totale|totaal|totalt|(gesamt|zwischen)summe"
    "|gesamt(ergebnis)?|insgesamt|razem|celkem|итого|всего|合計|合计|総計|总计"
)
# An arm may well be called one of these.
_STATISTIC = (
    r"total\b.*|.*\btotal|sum|summe|somme|suma|summa|average|avg|mean|median|min(imum)?|max(imum)?|count"
    r"|overall|\(?all\)?|all \w+s|std|st\.? ?dev|mittelwert|durchschnitt|moyenne|promedio"
)
_LABEL = re.compile(rf"(?=.{{,60}}$)[\s*]*(?:(?P<total>{_TOTAL})|{_STATISTIC})[\s:.*]*", re.IGNORECASE)
_PLAINLY_TOTAL = re.compile(rf"[\s*]*(?:{_TOTAL})[\s:.*]*", re.IGNORECASE)
_MOST_ARMS = 100_000
_SENTENCE = re.compile(r"\S+ \S+ \S|\S+( \S+)?: |[#*] ")
_REMARK = re.compile(r"[#*(©]|//|--|\S+ \S")
_RULED = re.compile(r"[-=+:\s]*[-=]{3}")


class Aside(NamedTuple):
    number: int
    label: str


def totals_fault(row: Aside) -> InvalidInput:
    return InvalidInput(
        f"row {row.number}: this looks like a row of totals; remove it or, if {shown(row.label)} is an arm, "
        "add it to the experiment's arms"
    )


def is_summary(cell: object) -> bool:
    """Whether this is a label such as Total or Average."""
    return isinstance(cell, str) and bool(_LABEL.fullmatch(cell))


class Asides:
    """Sees each row below the header. The lists are complete after the last one.

    Attributes:
        notes: the rows of words above or below the data.
    """

    def __init__(self, header: Sequence[str] = (), arms: Collection[str] = ()) -> None:
        self.notes: list[Aside] = []
        self._header = list(header) if not all(map(is_number, header)) else None
        self._width = len(header)
        # The experiment's, and those of rows that were plainly data.
        self._arms = set(arms)
        self._totals: list[Aside] = []
        # Rows with a label that an arm may have, since the last plain row. And the labels that arms do have.
        self._suspects: dict[str, Aside] = {}
        self._cleared: set[str] = set()
        self._footnote: Aside | None = None
        self._previous: Sequence[Any] = ()
        self._filled = self._last_number = 0

    @property
    def totals(self) -> list[Aside]:
        """They may include last rows that had passed for data."""
        return sorted([*self._totals, *(self._suspects.values() if self._previous else ())])

    def is_data(self, number: int, cells: Sequence[Any], arm: Any = None, decision_id: Any = None) -> bool:
        """A log gives the row's `arm`, "" if it has none. Raises `InvalidInput` at data below a note."""
        limits.check_blanks(number, self._filled)
        if type(arm) is str and arm in self._arms:
            # Such a row may yet be the arm's subtotal.
            label = cells[0] if decision_id is None else decision_id
            is_total = type(label) is str and _PLAINLY_TOTAL.fullmatch(label) and label not in self._arms
            if is_total and not any(map(_is_record, cells)):
                self._totals.append(Aside(number, label.strip()))
                return False
        else:
            first = next((cell for cell in cells if cell != ""), "")
            if type(first) is str and self._is_furniture(number, first, cells, arm is not None):
                return False
            label = next(filter(is_summary, (arm, decision_id, first)), None)
            if label is not None and not any(map(_is_record, cells)):
                return self._is_choice(Aside(number, label.strip()), arm, label in (arm, decision_id))
            if label is None and arm and type(arm) is str and len(self._arms) < _MOST_ARMS:
                self._arms.add(arm)
        if self._footnote:
            raise InvalidInput(
                f"row {self._footnote.number}: {shown(self._footnote.label)} is no row of the table, yet "
                f"more rows follow from row {number}; remove it, and any other table below it"
            )
        if self._suspects:
            self._cleared.update(self._suspects)
            self._suspects.clear()
        self._previous, self._filled, self._last_number = cells, self._filled + 1, number
        return True

    def _is_furniture(self, number: int, first: str, cells: Sequence[Any], is_log: bool) -> bool:
        if self._header and first.strip("\ufeff ") in self._header[:2]:
            is_header = [text_of(cell).strip("\ufeff ") for cell in cells[: self._width]] == self._header
            # After a gap it starts another table of numbers, such as yearly returns below monthly ones.
            if is_header and self._filled and not is_log and number > self._last_number + 1:
                self._footnote = self._footnote or Aside(number, ",".join(self._header))
            return is_header
        is_short = len(cells) < self._width
        if not (_RULED.match(first) or _SENTENCE.match(first) or (is_short and _REMARK.match(first))):
            return False
        texts = [text for cell in cells if (text := text_of(cell).strip())]
        if all(map(_RULED.match, texts)):
            return True
        if (
            not self._width
            or is_date(first)
            or any(map(is_number, texts))
            or (len(texts) > 1 and not is_short)
        ):
            return False
        self.notes.append(Aside(number, first[:100]))
        self._footnote = self._footnote or (self.notes[-1] if self._filled else None)
        return True

    def _is_choice(self, row: Aside, arm: Any, is_key: bool) -> bool:
        """Total is never an arm unless the experiment says so. Sum is one, except once in the last rows."""
        parts = _LABEL.fullmatch(row.label)
        subtotal_of = re.sub(r"(?i)^total | total$", "", row.label)
        if not arm or (is_key and ((parts and parts["total"]) or subtotal_of in self._previous)):
            self._totals.append(row)
            return False
        if self._suspects.pop(row.label, None) or row.label in self._cleared:
            self._cleared.add(row.label)
        else:
            self._suspects[row.label] = row
        self._filled += 1
        return True


def _is_record(cell: Any) -> bool:
    """A row of totals has no date, and no offer."""
    return isinstance(cell, list) or (text := text_of(cell)).startswith("[") or is_date(text)
