"""Reads a file as rows of an import, under the names that its columns have."""

import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import IO, Any, cast

from pydantic import ValidationError

from hbalgo import InvalidInput
from hbandit.contract.faults import invalid
from hbandit.contract.fields import moment
from hbandit.contract.transfer import (
    FIELDS,
    LATER_FIELDS,
    ColumnReading,
    FeatureType,
    ImportedPeriod,
    ImportedRow,
    ImportOptions,
    ImportWarning,
)
from hbandit.files.arm_names import Spellings, Totals
from hbandit.files.cells import column_key, shown, text_of
from hbandit.files.limits import parsed_json
from hbandit.files.numbers import truth_of
from hbandit.files.offers import OfferReader
from hbandit.files.records import SUMMARY, Wanted, open_records
from hbandit.files.survey import Survey
from hbandit.files.times import epoch_seconds

_NEVER_LEARNED = ("pending", "expired", "inactive", "unattributed")
_FAULT = re.compile(r"(\w+)([^:]*): (.*)", re.DOTALL)
# Before a column's name, makes the key of a feature.
_FEATURE = "context."
_EXAMPLE_ROWS = 100
# Left out in silence, a unit could never be erased, and the control's rows would be learned.
_IN_DOUBT: dict[str, Callable[[Any], bool]] = {
    "unit": lambda cell: True,
    "group": lambda cell: isinstance(cell, str) and cell.strip().lower() in ("control", "policy"),
}

# From a row's number, a key and a cell to the value as JSON would hold it.
_Converter = Callable[[int, str, Any], Any]


class Reader:
    """The rows of one file, with their numbers. Any fault is an `InvalidInput` that says where it is.

    Some faults only show at the end of the file, and the attributes are complete only then.

    Attributes:
        skipped: how many rows have no payoff to learn.
    """

    def __init__(
        self,
        stream: IO[bytes],
        options: ImportOptions,
        arms: Collection[str] = (),
        *,
        allocates: bool = False,
    ) -> None:
        """`arms` are the experiment's. If it `allocates`, each row is an `ImportedPeriod`."""
        self._validate = (ImportedPeriod if allocates else ImportedRow).__pydantic_validator__.validate_python
        self.skipped = 0
        self.warnings: list[ImportWarning] = []
        self._arms = arms
        self._allocates = allocates
        self._features = {_FEATURE + name: name for name in options.context_column}
        types = _feature_types(options)
        self._records = records = open_records(
            stream,
            options.format or "csv",
            _wanted(options, ("allocation",) if allocates else ("arm", "payoff")),
            options.decimal,
            options.sheet,
        )
        self._survey = Survey(records, types, options.first_slot)
        self._offers = OfferReader()
        self._examples: dict[str, Any] = {}
        # For each key: what its values are called, and how one is read.
        self._readers: dict[str, tuple[str, _Converter]] = {
            **dict.fromkeys(("decision_id", "arm", "unit"), ("text", records.identifier)),
            **dict.fromkeys(("status", "group"), ("text", lambda row, key, cell: text_of(cell).lower())),
            **dict.fromkeys(("probability", "control_share"), ("number", records.fraction)),
            **dict.fromkeys(("context", "metrics", "allocation"), ("JSON", self._object)),
            **dict.fromkeys(self._features, ("as in the file", self._feature)),
            "payoff": ("number", records.payoff),
            "weight": ("number", records.number),
            "slot": ("number", lambda *cell: self._whole(*cell) - self._survey.first_slot),
            "observation_number": ("number", self._whole),
            "decided_at": ("time", self._time),
        }

    def __iter__(self) -> Iterator[tuple[int, ImportedRow]]:
        totals, spellings = Totals(self._arms), Spellings(self._arms)
        for count, (number, values) in enumerate(self._survey):
            label = values and values.pop(SUMMARY, None)
            if label and values is not None and "arm" not in values:
                raise InvalidInput(f"row {number}: this looks like a row of totals; remove it")
            if values is None or (row := self._row(number, values, count < _EXAMPLE_ROWS)) is None:
                self.skipped += 1
                continue
            totals.see(number, row, label or None)
            spellings.see(number, row.arm)
            yield number, row
        self._records.settle()
        first_column = next(iter(self._records.header), "")
        self.warnings = [*totals.settle(first_column), *spellings.warnings(), *self._survey.warnings()]

    def located(self, number: int, message: str) -> InvalidInput:
        """The fault of a row, from a message that starts with the field it is about."""
        if parts := _FAULT.fullmatch(message):
            field, within, cause = parts.groups()
            field = "offered" if field == "arms" else field
            if field + within in self._features:
                return self._records.fault(number, field + within, cause)
            if field in FIELDS or field in LATER_FIELDS:
                return self._records.fault(number, field, f"{field}{within}: {cause}" if within else cause)
        return InvalidInput(f"row {number}: {message}")

    def columns(self) -> list[ColumnReading]:
        """How each of the file's columns was read."""
        found = self._records.found
        read = [
            ColumnReading(
                name=name,
                read_as=key,
                type=self._survey.types.get(key) or self._readers.get(key, ("JSON",))[0],
                example=self._examples.get(key),
            )
            for key, name in found.items()
        ]
        unread = [name for name in self._records.header if name and name not in found.values()]
        return read + [ColumnReading(name=name, read_as=None, type=None, example=None) for name in unread]

    def _row(self, number: int, values: dict[str, Any], is_example: bool) -> ImportedRow | None:
        offered = None
        if "offered" in values or "offered_id" in values:
            # Also of a row that is skipped, since later ones may refer to it.
            offered = self._offers.note(values.pop("offered", None), values.pop("offered_id", None))
        for key, cell in values.items():
            values[key] = self._readers[key][1](number, key, cell)
        status = values.get("status")
        if status == "void" or ("payoff" not in values and status in _NEVER_LEARNED):
            return None
        if is_example:
            self._examples = {key: _example(key, value) for key, value in values.items()} | self._examples
        if self._features:
            features = {name: values.pop(key) for key, name in self._features.items() if key in values}
            # A context that is no object is left for validation to refuse.
            if features and isinstance(context := values.get("context") or {}, dict):
                values["context"] = context | features
        try:
            if "allocation" in values and not self._allocates:
                raise InvalidInput(
                    "allocation: this experiment chooses arms; import the file into a portfolio"
                )
            row: ImportedRow = self._validate(values)
            if offered is not None:
                row.offered = self._offers.arms(offered)
        except ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)
            of_first_field = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
            raise self.located(number, invalid(of_first_field).detail) from None
        except InvalidInput as error:
            raise self.located(number, str(error)) from None
        return row

    def _whole(self, row: int, key: str, cell: Any) -> float:
        number = self._records.number(row, key, cell)
        return int(number) if number.is_integer() else number

    def _time(self, row: int, key: str, cell: Any) -> float:
        try:
            return epoch_seconds(cell)
        except InvalidInput as error:
            raise self.located(row, str(error)) from None

    def _object(self, row: int, key: str, cell: Any) -> Any:
        if isinstance(cell, dict):
            # A Parquet struct has every name in every row.
            return {name: value for name, value in cell.items() if value is not None}
        try:
            return parsed_json(cell) if isinstance(cell, str) else cell
        except ValueError as error:
            raise self._records.fault(row, key, f'must be JSON such as {{"name": 1}}: {error}') from None

    def _feature(self, row: int, key: str, cell: Any) -> Any:
        kind = self._survey.types.get(key)
        if kind == "number":
            return self._records.number(row, key, cell)
        if kind == "boolean":
            if (truth := truth_of(cell)) is None and text_of(cell) not in ("0", "1"):
                raise self._records.fault(row, key, f"{shown(text_of(cell))} is neither true nor false")
            return bool(truth) or text_of(cell) == "1"
        if kind is None and isinstance(cell, Decimal):
            return float(cell)
        return cell if kind is None and isinstance(cell, int | float | list | dict) else text_of(cell)


def _wanted(options: ImportOptions, required: tuple[str, ...]) -> Wanted:
    given = {field: getattr(options, field) for field in (*FIELDS, *LATER_FIELDS)}
    named = {field: name for field, name in given.items() if name}
    # A column that was named for one field is not also read under its own name.
    taken = set(map(column_key, [*named.values(), *options.context_column]))
    own = [
        field
        for field, name in given.items()
        if name is None and (field in required or column_key(field) not in taken)
    ]
    features = {_FEATURE + name: name for name in options.context_column}
    option_of = {field: field for field in (*required, *named)} | dict.fromkeys(features, "context_column")
    return Wanted(
        names={field: field for field in own if field in (*FIELDS, *required)} | named | features,
        required={key: f"name the column to read, as in `{each}=NAME`" for key, each in option_of.items()},
        in_exports={field: field for field in own if field in LATER_FIELDS},
        in_doubt={field: refuses for field, refuses in _IN_DOUBT.items() if field in own},
    )


def _feature_types(options: ImportOptions) -> dict[str, FeatureType | None]:
    types: dict[str, FeatureType | None] = {_FEATURE + name: None for name in options.context_column}
    keys = {column_key(name): _FEATURE + name for name in options.context_column}
    for name, _, kind in (each.rpartition(":") for each in options.context_type):
        if column_key(name) not in keys or kind not in ("text", "number", "boolean"):
            raise InvalidInput(
                f"context_type: must be NAME:text, NAME:number or NAME:boolean, where NAME is a "
                f"`context_column`; {shown(f'{name}:{kind}')} is not"
            )
        types[keys[column_key(name)]] = cast(FeatureType, kind)
    return types


def _example(key: str, value: Any) -> str:
    return (moment(value).isoformat() if key == "decided_at" else text_of(value))[:40]
