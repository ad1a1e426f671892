"""A file of corrections: the payoff that each decision should have."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportFormat
from hbandit.files.formats import format_of, opened
from hbandit.files.numbers import DecimalMark
from hbandit.files.records import SUMMARY, Wanted, open_records


def read_payoffs(
    path: Path,
    *,
    names: Mapping[str, str] | None = None,
    decimal: DecimalMark | None = None,
    format: ImportFormat | None = None,
    sheet: str | None = None,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's number, with its `decision_id`, `payoff` (None if blank) and perhaps `arm`.

    `names` holds the file's own names for these. An ambiguous number is refused only after the last row.
    """
    named = dict(names or {})
    spelled = {key: named.get(key, key) for key in ("decision_id", "payoff", "arm")}
    required = {
        key: f"name the column to read, as in `{key}=NAME`"
        for key in spelled
        if key != "arm" or named.get(key)
    }
    wanted = Wanted({key: name for key, name in spelled.items() if name or key in required}, required)
    with opened(path) as stream:
        records = open_records(stream, format or format_of(path) or "csv", wanted, decimal, sheet)
        for number, values in records:
            if values is None:
                continue
            if SUMMARY in values and values[SUMMARY] != values.get("arm"):
                raise InvalidInput(f"row {number}: this looks like a row of totals; remove it")
            if "decision_id" not in values:
                raise records.fault(number, "decision_id", "is required")
            row = {
                key: records.identifier(number, key, values[key])
                for key in ("decision_id", "arm")
                if key in values
            }
            payoff = records.payoff(number, "payoff", values["payoff"]) if "payoff" in values else None
            yield number, row | {"payoff": payoff}
        records.settle()
