"""Inserts many rows with little work for each."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Executable, Table

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect, Postgres

# SQLite runs one statement for so many rows without coming back to Python.
_ROWS_AT_ONCE = 250


async def insert_rows(
    transaction: Transaction, table: Table, names: Sequence[str], rows: Sequence[Sequence[Any]], **shared: Any
) -> None:
    """Each row starts with the values of `names`, and has the `shared` ones too."""
    if not (count := len(rows)):
        return
    columns = {name: (value,) * count for name, value in shared.items()}
    # Most rows leave most optional columns out, and sending a null costs more than sending a value.
    for name, values in zip(names, zip(*rows, strict=True), strict=False):
        if values[0] is not None or values.count(None) < count:
            columns[name] = values
    if isinstance(transaction.dialect, Postgres):
        arrays = {f"each_{name}": values for name, values in columns.items()}
        await transaction.execute(_from_arrays(transaction.dialect, table, tuple(columns)), arrays)
        return
    values, width = tuple(chain.from_iterable(zip(*columns.values(), strict=True))), len(columns)
    whole = (count - count % _ROWS_AT_ONCE) * width
    for at_once, start, end in ((_ROWS_AT_ONCE, 0, whole), (1, whole, len(values))):
        if groups := [values[at : at + at_once * width] for at in range(start, end, at_once * width)]:
            await transaction.connection.exec_driver_sql(_from_values(table, tuple(columns), at_once), groups)


@cache
def _from_arrays(dialect: Dialect, table: Table, names: tuple[str, ...]) -> Executable:
    return dialect.insert_many(table, names)


@cache
def _from_values(table: Table, names: tuple[str, ...], rows: int) -> str:
    quoted, row = ", ".join(f'"{name}"' for name in names), f"({','.join('?' * len(names))})"
    return f"INSERT INTO {table.name} ({quoted}) VALUES {','.join([row] * rows)}"
