"""The type of each feature of a log's contexts, which only its whole column shows."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from hbandit.contract.transfer import FeatureType, ImportWarning
from hbandit.files.read.cells import ERROR, MISSING, listed, shown, text_of
from hbandit.files.read.numbers import is_number, truth_of
from hbandit.files.read.records import Records

# No program writes a number so: with a leading zero, as 12E3, or with more digits than a float keeps.
_CODE = re.compile(r"0\d+|\d+E\d+|\+?\d{16,}")
_QUOTED = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d\d?)?")
_AMOUNT = re.compile(r"-?[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,\s]*[$€£¥]")
_NAMES_A_CODE = re.compile(r"(.*[\W_])?(?i:id|zip|sku|version)|.*([a-z]I[dD]|(?i:code))")
_MOST_FEATURES = 10_000
# Kinds of cell. Where a file has types, a value is `typed`, or a string that may be `digits` or a `fraction`.
_NUMBERS, _WORDS = ("number", "fraction", "digits", "typed"), ("text", "boolean", "amount")


class Features:
    """Each is known by its key, such as `context.age`. `given` types are the caller's."""

    def __init__(self, records: Records, given: Mapping[str, FeatureType]) -> None:
        self._records = records
        self._given = given
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._first_words: dict[str, tuple[int, str]] = {}
        # A few of each feature's whole numbers in quotes and sums of money, with their first rows.
        self._doubts: dict[str, dict[str, int]] = defaultdict(dict)
        self._types: dict[str, FeatureType | None] = dict(given)

    def see(self, row: int, key: str, cell: Any, typed: bool) -> bool:
        """Whether a later row could change how this cell is read."""
        if key not in self._counts and len(self._counts) == _MOST_FEATURES:
            return False
        counts, kind = self._counts[key], _kind(cell, typed)
        counts[kind] += 1
        if key in self._given:
            return False
        if (kind == "amount" or (kind == "digits" and self._records.is_json)) and len(self._doubts[key]) < 3:
            self._doubts[key].setdefault(cell, row)
        if counts[kind] == 1:
            self._types[key] = _type_of(counts)
            if kind in _WORDS:
                self._first_words.setdefault(key, (row, text_of(cell)))
        return kind not in ("typed", "other") and not (counts["text"] or counts["code"])

    def type_of(self, key: str) -> FeatureType | None:
        """None where each value keeps the type that it has in the file."""
        return self._types.get(key)

    def unseen(self) -> list[str]:
        return [key for key in self._given if key not in self._counts and key not in self._records.found]

    def settle(self) -> list[ImportWarning]:
        """Refuse a few words among numbers, which would make categories of them all."""
        self._check_doubts()
        warnings = []
        for key, (row, word) in self._first_words.items():
            counts = self._counts[key]
            if (counts["number"] or counts["fraction"]) and not counts["code"]:
                name = key.partition(".")[2]
                if sum(map(counts.__getitem__, _NUMBERS)) > sum(map(counts.__getitem__, _WORDS)):
                    remedy = f"blank such cells, or read it all as text with `context_type={name}:text`"
                    raise self._records.fault(row, key, f"{shown(word)} is a word among numbers; {remedy}")
                message = f"Column {shown(name)} is mostly words, so its numbers are read as text too."
                warnings.append(ImportWarning(code="mixed_column", message=message))
        return warnings

    def _check_doubts(self) -> None:
        """Some warehouses write every integer in quotes. With two values, either reading learns the same."""
        doubts = {
            key: cells
            for key, cells in self._doubts.items()
            if len(cells) > 2
            and self._counts[key].keys() <= {"digits", "amount", "missing"}
            and not _NAMES_A_CODE.fullmatch(key)
        }
        if doubts:
            first, *others = (key.partition(".")[2] for key in doubts)
            cell, row = next(iter(doubts[key := next(iter(doubts))].items()))
            raise self._records.fault(
                row,
                key,
                f"{shown(cell)} may be a number or a category; say which with "
                f"`context_type={first}:number` or `context_type={first}:text`"
                + (f", and likewise for {listed(list(map(shown, others)))}" if others else ""),
            )

    def read(self, row: int, key: str, cell: Any) -> Any:
        """None for a cell that stands for no value."""
        kind = self._types.get(key)
        if type(cell) is str and (
            cell == "#N/A" or (kind in ("number", "boolean") and MISSING.fullmatch(cell))
        ):
            return None
        if kind == "number" and not (isinstance(cell, bool | list) and key not in self._given):
            return self._records.number(row, key, _bare(cell) if type(cell) is str else cell)
        if kind == "boolean":
            if (truth := truth_of(cell)) is None and text_of(cell) not in ("0", "1"):
                raise self._records.fault(row, key, f"{shown(text_of(cell))} is neither true nor false")
            return bool(truth) or text_of(cell) == "1"
        if type(cell) is str and ERROR.fullmatch(cell):
            raise self._records.fault(row, key, f"{cell} is a formula's error; mend it, or blank the cell")
        return cell if kind != "text" and isinstance(cell, int | float | list | dict) else text_of(cell)


def _kind(cell: Any, typed: bool) -> str:
    if type(cell) in (int, float):
        return "typed" if typed else "number"
    if isinstance(cell, list | dict) or (typed and type(cell) is bool):
        return "other"
    if MISSING.fullmatch(text := text_of(cell)):
        return "missing"
    if _CODE.fullmatch(text):
        return "code"
    if not is_number(text.strip().removesuffix("%")):
        is_boolean = not typed and text.lower() in ("true", "false")
        return "boolean" if is_boolean else "amount" if _AMOUNT.fullmatch(text) else "text"
    if typed and not isinstance(cell, Decimal):
        return "fraction" if re.search("[.,%]", text) else "digits"
    return "number"


def _bare(text: str) -> str:
    return (re.sub("[$€£¥] ?", "", text) if _AMOUNT.fullmatch(text) else text).strip()


def unquoted(value: Any) -> Any:
    """With numbers in place of those in quotes, however deep. An arm's id stays as it is."""
    if isinstance(value, dict):
        return {name: each if name == "id" else unquoted(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(unquoted, value))
    is_quoted = type(value) is str and _QUOTED.fullmatch(value) and not _CODE.fullmatch(value)
    return float(value) if is_quoted else value


def _type_of(counts: Counter[str]) -> FeatureType | None:
    kinds = set(+counts) - {"missing"}
    if kinds == {"boolean"}:
        return "boolean"
    # Whole numbers in quotes, beside others that have none, are text or else refused.
    if kinds <= {*_NUMBERS, "other"} and kinds - {"digits", "other"}:
        return "number"
    return "text" if kinds & {"number", "boolean"} or not kinds & {"typed", "other"} else None
