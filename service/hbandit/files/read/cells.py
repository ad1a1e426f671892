"""A table's cells: their text, their names, and the guard that keeps text from running as a formula."""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic_core import to_json

# Where a spreadsheet could find a formula: at the start, or after a semicolon where that is the separator.
_FORMULA = r"""['"\s]*[=+\-@＝＋－＠]"""
# Spaces at either end are guarded too, since a reader drops them from other cells.
_RISKY_START = rf"{_FORMULA}|'*\s|(?s:.*)\s\Z"
_NEEDS_GUARD = re.compile(rf"\A(?={_RISKY_START})|(?<=;)(?={_FORMULA})")
_GUARD = re.compile(rf"\A'(?={_RISKY_START})|(?<=;)'(?={_FORMULA})")
# What spreadsheets, databases, R and pandas write for no value.
MISSING = re.compile(r"#?n/?a|<na>|nan|null|\(null\)|none|\\N|[-–—.?]|--|", re.IGNORECASE)
ERROR = re.compile(
    r"#(N/A|NV|N/D|NAME\?|#{3,}|(DIV/0|VALUE|WERT|VALEUR|REF|BEZUG|NUM|ZAHL|NULL|SPILL|CALC|ERROR|BUSY|FIELD)!)"
    r"|Err:5\d\d"
)


class Row(NamedTuple):
    """Numbered as a spreadsheet shows it. A blank cell is "", and a CSV file's cells are all text."""

    number: int
    cells: list[Any]
    # The columns whose value is that of a merged cell, which starts in another.
    merged: Collection[int] = ()


class Unreadable(NamedTuple):
    """A cell that has no value, though it is not blank. It is a fault only in a column that is used."""

    cause: str


def guarded(text: str) -> str:
    """Text that no spreadsheet runs as a formula, and that `unguarded` reads back exactly."""
    return _NEEDS_GUARD.sub("'", text)


def unguarded(cell: str) -> str:
    """A cell without the spaces around it, and without what `guarded` added."""
    text = cell.lstrip()
    if "'" in text and guarded(original := _GUARD.sub("", text)) == text:
        return original
    return text.rstrip()


def text_of(cell: object) -> str:
    """Any cell, as a spreadsheet would save it."""
    if type(cell) is str:
        return cell
    if isinstance(cell, list | dict):
        return to_json(cell, bytes_mode="hex", fallback=str).decode()
    if isinstance(cell, Decimal):
        return f"{cell:f}".rstrip("0").removesuffix(".") if "." in f"{cell:f}" else f"{cell:f}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime) and cell.timetz() == time():
        cell = cell.date()
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def column_key(name: str) -> str:
    """What two spellings of a column's name share, such as `Decision ID` and `decision_id`."""
    return re.sub(r"[\s_-]", "", name).casefold()


def arm_key(name: str) -> str:
    """What spellings share that differ in case, in how a letter is composed, or as 7 and 7.0 do."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".0").rstrip(".")


def shown(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(items: list[str], most: int = 20) -> str:
    """As many as a message has room for."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
