"""Inserts many rows with little work for each."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from sqlalchemy import Executable, Table, bindparam

from hbandit.store.database import Transaction
from hbandit.store.dialects import Dialect, Postgres

# SQLite runs one statement for so many rows without coming back to Python.
_ROWS_AT_ONCE = 250
_STATEMENTS = 128


async def insert_rows(
    transaction: Transaction, table: Table, names: Sequence[str], rows: Sequence[Sequence[Any]], **shared: Any
) -> None:
    """Each row starts with the values of `names`, and has the `shared` ones too. No two are alike."""
    if not (count := len(rows)):
        return
    columns = {}
    for name, values in zip(names, zip(*rows, strict=True), strict=False):
        # Each value costs time, and a null most. A few rows are not worth a statement of their own.
        if (values[0] is None or count >= _ROWS_AT_ONCE) and values.count(values[0]) == count:
            shared[name] = values[0]
        else:
            columns[name] = values
    shared = {name: value for name, value in shared.items() if value is not None}
    if isinstance(transaction.dialect, Postgres):
        statement = _from_arrays(transaction.dialect, table, tuple(shared), tuple(columns))
        await transaction.execute(
            statement,
            {f"all_{name}": value for name, value in shared.items()}
            | {f"each_{name}": values for name, values in columns.items()},
        )
        return
    flat, width = tuple(chain.from_iterable(zip(*columns.values(), strict=True))), len(columns)
    whole = (count - count % _ROWS_AT_ONCE) * width
    for at_once, start, end in ((_ROWS_AT_ONCE, 0, whole), (1, whole, len(flat))):
        step = at_once * width
        if groups := [(*shared.values(), *flat[at : at + step]) for at in range(start, end, step)]:
            text = _from_values(table, tuple(shared), tuple(columns), at_once)
            await transaction.connection.exec_driver_sql(text, groups)


@lru_cache(_STATEMENTS)
def _from_arrays(dialect: Dialect, table: Table, shared: tuple[str, ...], own: tuple[str, ...]) -> Executable:
    def parameter(name: str, _: object) -> Any:
        return bindparam(f"all_{name}", type_=table.c[name].type)

    return dialect.insert_many(table, own, **{name: partial(parameter, name) for name in shared})


@lru_cache(_STATEMENTS)
def _from_values(table: Table, shared: tuple[str, ...], own: tuple[str, ...], rows: int) -> str:
    names, row = ", ".join(f'"{name}"' for name in shared + own), f"({','.join('?' * len(own))})"
    values = ",".join([row] * rows)
    return f"INSERT INTO {table.name} ({names}) SELECT {'?, ' * len(shared)}* FROM (VALUES {values})"
