"""What keeps a small file from costing much time or memory. docs/methods/files.md states the limits."""

from typing import Any

from pydantic_core import from_json

from hbalgo import InvalidInput

ROW_BYTES = 32 * 2**20
ROW_VALUES = 4_000_000
ROW_CONTAINERS = 400_000
COLUMNS = 32_768
# A spreadsheet may save all of its rows, used or not.
SHEET_ROWS = 2**20
# Lines of DSJSON that are no event.
STRAY_LINES = 2**16
# In a table of payoffs, returns or prices, which is held in memory.
SERIES_CELLS = 25_000_000
PARQUET_MEMORY = 240 * 2**20

# A file may unpack to so many times its size, or to so many bytes if that is more.
UNPACKING = 400, 40 * 2**20
SERIES_UNPACKING = 400, 4 * 2**20
WORKBOOK_UNPACKING = 100, 4 * 2**20

TOO_LONG = f"is over {ROW_BYTES // 2**20} MiB long"
TOO_FULL = f"holds over {ROW_VALUES:,} values, or over {ROW_CONTAINERS:,} lists and objects"


def check_unpacking(packed: int, unpacked: int, limit: tuple[int, int], remedy: str) -> None:
    times, size = limit
    if unpacked > max(times * packed, size):
        raise InvalidInput(f"the file unpacks to over {times} times its size; if it is sound, {remedy}")


def check_blanks(row: int, filled: int, most: int = SHEET_ROWS) -> None:
    """`filled` of the rows up to this one held something."""
    if row > most + 10 * filled:
        raise InvalidInput(f"row {row}: over {most:,} rows so far hold nothing; remove them")


def is_too_full(text: str) -> bool:
    """Two characters of JSON can take a hundred bytes once parsed, so its marks are counted first."""
    return len(text) > ROW_CONTAINERS and (
        text.count("[") + text.count("{") > ROW_CONTAINERS or text.count(",") + text.count(":") > ROW_VALUES
    )


def parsed_json(text: str) -> Any:
    """Raises `InvalidInput` if it holds too much, and `ValueError` if it is no JSON."""
    if is_too_full(text):
        raise InvalidInput(TOO_FULL)
    # NaN passes here, so that validation can name its field.
    return from_json(text, allow_inf_nan=True)
