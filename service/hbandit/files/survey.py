"""What only a whole column shows: the type of a feature, and what slots are counted from."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any

from hbalgo import InvalidInput
from hbandit.contract.transfer import FeatureType, ImportWarning
from hbandit.files.cells import shown, text_of
from hbandit.files.numbers import is_number
from hbandit.files.records import Record, Records

_HELD_IN_MEMORY_BYTES = 2**20
# No program writes a number so: with a leading zero, as 12E3, or with more digits than a float keeps.
_CODE = re.compile(r"0\d+|\d+E\d+|\+?\d{16,}")


class Survey:
    """Holds a file's records back, on disk, for as long as a later one could change how they are read.

    Attributes:
        types: of the features that have one type, by key. Final once a record has been yielded.
        first_slot: likewise.
    """

    def __init__(
        self, records: Records, features: Mapping[str, FeatureType | None], first_slot: int | None
    ) -> None:
        """A feature's type, or the first slot, is None where the survey has to find it."""
        self.types = {key: kind for key, kind in features.items() if kind is not None}
        self.first_slot = first_slot or 0
        self._records = records
        # The first cell of each kind, with its row.
        self._cells: dict[str, dict[str, tuple[int, Any]]] = {
            key: {} for key in features if key not in self.types and not records.typed
        }
        self._lowest_slot = float("inf") if first_slot is None else 0

    def __iter__(self) -> Iterator[Record]:
        records = iter(self._records)
        with SpooledTemporaryFile(_HELD_IN_MEMORY_BYTES) as held:
            count = 0
            for record in records:
                self._see_features(*record)
                self._see_slot(*record)
                if not self._lowest_slot and all(map(_is_text, self._cells.values())):
                    records = chain([record], records)
                    break
                pickle.dump(record, held)
                count += 1
            self.types |= {key: _type_of(kinds) for key, kinds in self._cells.items()}
            self.first_slot |= self._lowest_slot == 1
            held.seek(0)
            for _ in range(count):
                yield pickle.load(held)
        for record in records:
            if self._cells:
                self._see_features(*record)
            yield record

    def warnings(self) -> Iterator[ImportWarning]:
        for key, kinds in self._cells.items():
            if len(kinds) > 1 and "code" not in kinds:
                row, cell = kinds.get("text") or kinds["boolean"]
                name = self._records.found[key]
                yield ImportWarning(
                    code="mixed_column",
                    message=f"All of column {shown(name)} is read as text, because row {row} has "
                    f"{shown(text_of(cell))}. If that is wrong, blank such cells, or name the column's type "
                    "with the `context_type` option.",
                )
        if self._lowest_slot == 1:
            yield ImportWarning(
                code="slots_from_one",
                message="No row has the slot 0, so the slots are taken to count from 1, and are stored one "
                "lower. To say which is right, set the `first_slot` option to 1 or 0.",
            )
        elif 1 < self._lowest_slot < float("inf"):
            yield ImportWarning(
                code="no_first_slot",
                message=f"The lowest slot is {self._lowest_slot:g}. Slots count from 0, and /evaluate uses "
                "only the first of each decision.",
            )

    def _see_features(self, row: int, values: dict[str, Any] | None) -> None:
        for key, kinds in self._cells.items():
            if values is not None and key in values:
                kinds.setdefault(_kind(values[key]), (row, values[key]))

    def _see_slot(self, row: int, values: dict[str, Any] | None) -> None:
        if self._lowest_slot and values is not None:
            # An export may be a part of the log that has later slots only.
            slot = 0 if "observation_number" in values else values.get("slot", 0)
            # Reading the row will name the fault.
            with suppress(InvalidInput):
                self._lowest_slot = max(0, min(self._lowest_slot, self._records.number(row, "slot", slot)))


def _kind(cell: Any) -> str:
    if type(cell) in (int, float):
        return "number"
    text = text_of(cell)
    if text.lower() in ("true", "false"):
        return "boolean"
    if _CODE.fullmatch(text):
        return "code"
    return "number" if is_number(text) else "text"


def _is_text(kinds: Mapping[str, object]) -> bool:
    return len(kinds) > 1 or "text" in kinds or "code" in kinds


def _type_of(kinds: Mapping[str, object]) -> FeatureType:
    if _is_text(kinds):
        return "text"
    return "boolean" if "boolean" in kinds else "number"
