"""Reads a file as rows of an import, under the names that its columns have."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import chain
from math import inf, isclose
from time import time as now
from typing import IO, Any, cast

from pydantic import ValidationError

from hbalgo import InvalidInput
from hbandit.contract.faults import invalid
from hbandit.contract.fields import moment
from hbandit.contract.transfer import (
    FIELDS,
    LATER_FIELDS,
    RULED_FIELDS,
    ColumnReading,
    FeatureType,
    ImportedPeriod,
    ImportedRow,
    ImportOptions,
    ImportWarning,
)
from hbandit.files.read import times
from hbandit.files.read.asides import Aside, totals_fault
from hbandit.files.read.cells import arm_key, column_key, listed, shown, text_of
from hbandit.files.read.features import Features, unquoted
from hbandit.files.read.limits import parsed_json
from hbandit.files.read.offers import OfferReader
from hbandit.files.read.records import IDS, Record, Records, Wanted
from hbandit.files.read.repeats import agreeing, held_back

_NEVER_LEARNED = ("pending", "expired", "inactive", "unattributed")
_FAULT = re.compile(r"(\w+)([^:]*): (.*)", re.DOTALL)
# Before a feature's name, makes its key.
_FEATURE = "context."
_EXAMPLE_ROWS = 100
_MOST_ARMS = 100_000
_FUTURE_SECONDS = 366 * 86_400
# Left out in silence, a unit could never be erased, and the control's rows would be learned.
_IN_DOUBT: dict[str, Callable[[Any], bool]] = {
    "unit": lambda cell: True,
    "group": lambda cell: isinstance(cell, str) and cell.strip().lower() in ("control", "policy"),
}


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
        self._options = options
        self._allocates = allocates
        self._required = ("allocation",) if allocates else ("arm", "payoff")
        self._columns = [_FEATURE + name for name in options.context_column]
        self._records = records = Records(
            stream,
            options.format or "csv",
            _wanted(options, self._required),
            options.decimal,
            options.sheet,
            arms,
        )
        self._features = Features(records, _feature_types(options))
        self._offers = OfferReader()
        self._spellings = _Spellings(arms)
        self._examples: dict[str, Any] = {}
        # What the rows so far have shown.
        self._lowest_slot = inf if options.first_slot is None else 0
        self._orders = {options.date_order} if options.date_order else set(times.ORDERS)
        # For each key: what its values are called, and how one is read from its row, its key and its cell.
        self._readers: dict[str, tuple[str, Callable[[int, str, Any], Any]]] = {
            **dict.fromkeys(IDS, ("text", records.identifier)),
            **dict.fromkeys(("status", "group"), ("text", lambda row, key, cell: text_of(cell).lower())),
            **dict.fromkeys(("probability", "control_share"), ("number", records.fraction)),
            **dict.fromkeys(("context", "metrics", "allocation", "scores"), ("JSON", self._object)),
            **dict.fromkeys(RULED_FIELDS, ("JSON", self._object)),
            "payoff": ("number", records.payoff),
            "weight": ("number", records.number),
            "slot": ("number", self._slot),
            "observation_number": ("number", self._whole),
            "decided_at": ("time", self._time),
        }

    def __iter__(self) -> Iterator[tuple[int, ImportedRow]]:
        try:
            yield from agreeing(self._rows(), self._options.duplicates)
        except InvalidInput as error:
            # Or a large row would stay in memory for as long as the error does.
            error.__context__ = None
            raise error.with_traceback(None) from None
        finally:
            self._records.close()
        self._records.settle()
        if (unseen := self._features.unseen()) and self._examples:
            raise _wrong_type(unseen[0].removeprefix(_FEATURE))
        self.warnings += self._warnings()

    def located(self, number: int, message: str) -> InvalidInput:
        """The fault of a row, from a message that starts with the field it is about."""
        if parts := _FAULT.fullmatch(message):
            field, within, cause = parts.groups()
            field = "offered" if field == "arms" else field
            if field + within in self._columns:
                return self._records.fault(number, field + within, cause)
            if field in FIELDS or field in LATER_FIELDS:
                return self._records.fault(number, field, f"{field}{within}: {cause}" if within else cause)
        return InvalidInput(f"row {number}: {message}")

    def columns(self) -> list[ColumnReading]:
        """How each of the file's columns was read."""
        found = self._records.found
        types = {key: self._features.type_of(key) or "as in the file" for key in self._columns}
        read = [
            ColumnReading(
                name=name,
                read_as=key,
                type=types.get(key) or self._readers.get(key, ("JSON",))[0],
                example=self._examples.get(key),
            )
            for key, name in found.items()
        ]
        unread = [name for name in self._records.header if name and name not in found.values()]
        return read + [ColumnReading(name=name, read_as=None, type=None, example=None) for name in unread]

    def _rows(self) -> Iterator[tuple[int, ImportedRow, int]]:
        total, paid, sums_up = 0.0, 0, None
        for count, record in enumerate(self._settled()):
            if (row := self._row(record, count < _EXAMPLE_ROWS)) is None:
                self.skipped += 1
                continue
            is_new = self._spellings.see(record.number, row.arm)
            # In any language, a row of totals is the last, with no date and an arm that no other row has.
            is_odd = is_new and paid > 2 and row.decided_at is None and not record.is_exact
            sums_up = Aside(record.number, row.arm) if is_odd and isclose(row.payoff, total) else None
            total, paid = total + row.payoff, paid + (row.payoff != 0)
            yield record.number, row, record.digest
        if sums_up:
            raise totals_fault(sums_up)

    def _settled(self) -> Iterator[Record]:
        """From the first record whose reading a later one could change, all wait for the end of the file."""
        records = iter(self._records)
        for record in records:
            if self._survey(record):
                surveyed = ((later, self._survey(later)) for later in records)
                yield from held_back(chain([record], (later for later, _ in surveyed)))
            else:
                yield record
        self.warnings += self._features.settle()

    def _survey(self, record: Record) -> bool:
        """Note what a record shows of its columns, and say whether it leaves its own reading in doubt."""
        number, values, is_exact, _ = record
        if values is None:
            return False
        if not is_exact and "status" not in values:
            for key in self._required:
                if key not in values:
                    raise self._records.fault(number, key, "is required")
        is_in_doubt = bool(self._columns or "context" in values) and self._survey_features(record, values)
        if "decided_at" in values:
            found = values["decided_at"] = values["decided_at"], times.readings(values["decided_at"])
            # An order that fits no row at all is left for `_time` to refuse.
            self._orders = self._orders.intersection(found[1]) or self._orders
            is_in_doubt |= len({time for order, time in found[1].items() if order in self._orders}) > 1
        if self._lowest_slot:
            # An export may be a part of the log that has later slots only.
            with suppress(InvalidInput):
                slot = 0 if "observation_number" in values or is_exact else values.get("slot", 0)
                self._lowest_slot = max(0, min(self._lowest_slot, self._records.number(number, "slot", slot)))
        return is_in_doubt or self._lowest_slot > 0

    def _survey_features(self, record: Record, values: dict[str, Any]) -> bool:
        quotes_all = self._quotes_all(values)
        cells = [(key, values[key], self._records.typed) for key in self._columns if key in values]
        if "context" in values:
            context = values["context"] = self._object(record.number, "context", values["context"])
            if isinstance(context, dict) and (not record.is_exact or self._options.context_type):
                cells += [(_FEATURE + name, cell, True) for name, cell in context.items()]
        see = self._features.see
        return sum(see(record.number, key, cell, typed and not quotes_all) for key, cell, typed in cells) > 0

    def _quotes_all(self, values: dict[str, Any]) -> bool:
        """A file that has its payoffs in quotes has all of its numbers so."""
        return self._records.typed and type(values.get("payoff")) is str

    def _row(self, record: Record, is_example: bool) -> ImportedRow | None:
        number, values, is_exact, _ = record
        if values is None:
            return None
        # Under this name, anything but an object is some other thing.
        if "scores" in values and not self._options.scores and not text_of(values["scores"]).startswith("{"):
            del values["scores"]
        if self._quotes_all(values) and not is_exact:
            _unquote_nested(values)
        offered = None
        if "offered" in values or "offered_id" in values:
            # Also of a row that is skipped, since later ones may refer to it.
            offered = self._offers.note(values.pop("offered", None), values.pop("offered_id", None))
        columns = {}
        for key in self._columns:
            if key in values:
                columns[key] = self._features.read(number, key, values.pop(key))
        for key, cell in values.items():
            if type(cell) is not str or key not in IDS:
                values[key] = self._readers[key][1](number, key, cell)
        status = values.get("status")
        if status == "void" or ("payoff" not in values and status in _NEVER_LEARNED):
            return None
        shown_values = values | columns if is_example else {}
        # A context that is no object is left for validation to refuse.
        if (columns or values.get("context")) and isinstance(context := values.get("context", {}), dict):
            if not is_exact or self._options.context_type:
                context = {
                    name: self._features.read(number, _FEATURE + name, cell) for name, cell in context.items()
                }
            context |= {key.removeprefix(_FEATURE): value for key, value in columns.items()}
            values["context"] = {name: value for name, value in context.items() if value is not None}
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
        for key, value in shown_values.items():
            if key not in self._examples and value is not None:
                self._examples[key] = (moment(value).isoformat() if key == "decided_at" else text_of(value))[
                    :40
                ]
        return row

    def _whole(self, row: int, key: str, cell: Any) -> float:
        number = self._records.number(row, key, cell)
        return int(number) if number.is_integer() else number

    def _slot(self, row: int, key: str, cell: Any) -> float:
        return self._whole(row, key, cell) - (self._options.first_slot or self._lowest_slot == 1)

    def _time(self, row: int, key: str, surveyed: Any) -> float:
        cell, readings = surveyed
        found = {time for order, time in readings.items() if order in self._orders}
        remedy = (
            "write it as 2026-01-31T18:00:00Z or in seconds since 1970, or leave it out with `decided_at=`"
        )
        if len(found) > 1:
            cause, remedy = (
                "is not clear",
                "say which part is the day with `date_order=dmy` or `date_order=mdy`",
            )
        elif not found:
            cause = "is in another order than the other dates" if readings else "is not a time"
        elif 0 <= (seconds := float((time := found.pop()).timestamp())) < now() + _FUTURE_SECONDS:
            return seconds
        else:
            cause = f"would be in the year {time.year}"
        raise self._records.fault(row, key, f"{shown(text_of(cell))} {cause}; {remedy}")

    def _object(self, row: int, key: str, cell: Any) -> Any:
        if isinstance(cell, dict):
            # A Parquet struct has every name in every row.
            return {name: value for name, value in cell.items() if value is not None}
        try:
            return parsed_json(cell) if isinstance(cell, str) else cell
        except ValueError as error:
            raise self._records.fault(row, key, f'must be JSON such as {{"name": 1}}: {error}') from None

    def _warnings(self) -> Iterator[ImportWarning]:
        if notes := [f"row {number} ({shown(label)})" for number, label in self._records.asides.notes]:
            yield ImportWarning(code="notes_left_out", message=f"Left out, as notes: {listed(notes, 5)}.")
        if self._spellings.pairs:
            yield ImportWarning(
                code="similar_arms",
                message=f"These are kept as separate arms, though they are spelled alike: "
                f"{listed(self._spellings.pairs, 5)}. If they are one arm, spell it one way.",
            )
        if self._lowest_slot == 1:
            yield ImportWarning(
                code="slots_from_one",
                message="No row has the slot 0, so the slots are taken to count from 1, and are stored one "
                "lower. To say which is right, set the `first_slot` option to 1 or 0.",
            )
        elif 1 < self._lowest_slot < inf:
            yield ImportWarning(
                code="no_first_slot",
                message=f"The lowest slot is {self._lowest_slot:g}. Slots count from 0, and /evaluate uses "
                "only the first of each decision.",
            )


class _Spellings:
    """Watches for arms that are spelled alike."""

    def __init__(self, arms: Collection[str]) -> None:
        self.pairs: list[str] = []
        self._seen = set(arms)
        self._first = {arm_key(arm): (arm, "the experiment") for arm in arms}

    def see(self, number: int, arm: str) -> bool:
        """Whether the arm is new."""
        if arm in self._seen or len(self._seen) >= _MOST_ARMS:
            return False
        self._seen.add(arm)
        other, place = self._first.setdefault(arm_key(arm), (arm, f"row {number}"))
        if other != arm:
            # Two ways to compose an accent look the same on a screen.
            spelled = (
                ascii if unicodedata.normalize("NFC", arm) == unicodedata.normalize("NFC", other) else shown
            )
            self.pairs.append(f"{spelled(other)} ({place}) and {spelled(arm)} (row {number})")
        return True


def _unquote_nested(values: dict[str, Any]) -> None:
    """A context's single values are left to `Features`, which judges each by its whole column."""
    for key in values.keys() & {"metrics", "scores"}:
        values[key] = unquoted(values[key])
    if isinstance(arms := values.get("offered"), list):
        values["offered"] = [unquoted(arm) if isinstance(arm, dict) else arm for arm in arms]
    if isinstance(context := values.get("context"), dict):
        for name, cell in context.items():
            if isinstance(cell, list) and all(type(each) is float for each in unquoted(cell)):
                context[name] = unquoted(cell)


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
        names={field: field for field in own if field in (*FIELDS, "scores", *required)} | named | features,
        required={key: f"name the column to read, as in `{each}=NAME`" for key, each in option_of.items()},
        in_exports={field: field for field in own if field in LATER_FIELDS},
        in_doubt={field: refuses for field, refuses in _IN_DOUBT.items() if field in own},
    )


def _feature_types(options: ImportOptions) -> dict[str, FeatureType]:
    types = {}
    spelled = {column_key(name): name for name in options.context_column}
    for name, _, kind in (each.rpartition(":") for each in options.context_type):
        if kind not in ("text", "number", "boolean"):
            raise _wrong_type(f"{name}:{kind}")
        types[_FEATURE + spelled.get(column_key(name), name)] = cast(FeatureType, kind)
    return types


def _wrong_type(text: str) -> InvalidInput:
    return InvalidInput(
        "context_type: must be NAME:text, NAME:number or NAME:boolean, where NAME is a `context_column` or a "
        f"feature in `context`; {shown(text)} is not"
    )
