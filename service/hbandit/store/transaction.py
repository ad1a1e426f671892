"""Running statements inside a transaction."""

from collections.abc import Collection, Mapping
from functools import cache
from itertools import groupby
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import ClauseElement, ColumnElement, Executable, Select, Table, select
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.sql.compiler import SQLCompiler

from hbandit.store.dialects import Dialect, Postgres, Rows

Parameters = Mapping[str, Any]
OnConflict = Literal["fail", "keep", "replace"]

_CLOCK = select(Postgres.now)


class Result(list[Any]):
    """A statement's rows, each of which reads as a tuple. `rowcount` is set if it returns none."""

    rowcount = 0

    def all(self) -> list[Any]:
        return self

    def first(self) -> Any:
        return self[0] if self else None

    def one(self) -> Any:
        (row,) = self
        return row

    def scalar(self) -> Any:
        return self[0][0] if self else None

    def scalars(self) -> list[Any]:
        return [row[0] for row in self]


class Transaction:
    """What the store's functions run their statements on."""

    def __init__(self, connection: AsyncConnection, dialect: Dialect) -> None:
        self.connection = connection
        self.dialect = dialect

    async def execute(self, statement: Executable, parameters: Parameters | None = None) -> Result:
        """Build a frequent statement once, and pass its values as `parameters`."""
        cursor = await self.connection.execute(statement, parameters)
        if cursor.returns_rows:
            return Result(cursor.all())
        result = Result()
        result.rowcount = cursor.rowcount
        return result

    async def execute_many(self, statement: Executable, rows: Rows) -> Result:
        """Run a statement made by `Dialect.insert_many` on at least one row."""
        return await self.execute(statement, self.dialect.parameters(rows))

    async def execute_each(self, statement: Executable, rows: Rows) -> None:
        """Run a statement once for each row of parameters, if there are any."""
        if rows:
            await self.connection.execute(statement, rows)

    async def insert(
        self, table: Table, experiment_id: int, rows: Rows, on_conflict: OnConflict = "fail"
    ) -> None:
        """Any number of one experiment's rows, all with the same names."""
        if rows := [{"experiment_id": experiment_id, **row} for row in rows]:
            await self.execute_many(_insert(self.dialect, table, tuple(rows[0]), on_conflict), rows)

    async def look_up(
        self,
        query: Select[*tuple[Any, ...]],
        column: ColumnElement[Any],
        keys: Collection[Any],
        **parameters: Any,
    ) -> Result:
        """The rows of a query that was built once, whose `column` is among the `keys`."""
        if not keys:
            return Result()
        return await self.execute(_look_up(self.dialect, query, column), {**parameters, "keys": list(keys)})


@cache
def _insert(dialect: Dialect, table: Table, names: tuple[str, ...], on_conflict: OnConflict) -> Executable:
    statement, key = dialect.insert_many(table, names), table.primary_key.columns.keys()
    if on_conflict == "replace":
        others = {name: statement.excluded[name] for name in names if name not in key}
        return statement.on_conflict_do_update(index_elements=key, set_=others)
    return statement.on_conflict_do_nothing() if on_conflict == "keep" else statement


@cache
def _look_up(dialect: Dialect, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> Executable:
    return dialect.look_up(query, column)


class Sql(NamedTuple):
    """A compiled statement, with the names of its parameters in order and the values that it holds itself."""

    text: str
    names: list[str]
    values: Parameters
    returns_rows: bool

    def arguments(self, parameters: Parameters) -> list[Any]:
        return [parameters[name] if name in parameters else self.values[name] for name in self.names]


# By statement, for as long as it lives, and by the parameters' names, which are the columns of an UPDATE.
Compiled = WeakKeyDictionary[Executable, dict[tuple[str, ...], Sql]]


class PostgresTransaction(Transaction):
    """Runs statements on the driver's connection, at half the cost of going through SQLAlchemy's."""

    def __init__(
        self, connection: AsyncConnection, dialect: Dialect, driver: Any, compiled: Compiled
    ) -> None:
        super().__init__(connection, dialect)
        self._driver = driver
        self._compiled = compiled

    async def execute(self, statement: Executable, parameters: Parameters | None = None) -> Result:
        parameters = parameters or {}
        return await self._run(self._sql(statement, tuple(parameters)), parameters)

    async def execute_each(self, statement: Executable, rows: Rows) -> None:
        if rows:
            sql = self._sql(statement, tuple(rows[0]))
            await self._driver.executemany(sql.text, map(sql.arguments, rows))

    async def _run(self, sql: Sql, parameters: Parameters) -> Result:
        arguments = sql.arguments(parameters)
        if sql.returns_rows:
            return Result(await self._driver.fetch(sql.text, *arguments))
        result = Result()
        result.rowcount = int((await self._driver.execute(sql.text, *arguments)).rpartition(" ")[2])
        return result

    def _sql(self, statement: Executable, names: tuple[str, ...]) -> Sql:
        known = self._compiled.setdefault(statement, {})
        if names not in known:
            assert isinstance(statement, ClauseElement)
            compiled = statement.compile(dialect=self.connection.dialect, column_keys=list(names))
            assert isinstance(compiled, SQLCompiler)
            whole = compiled.construct_expanded_state(dict.fromkeys(names))
            values = {name: value for name, value in whole.parameters.items() if name not in names}
            returns_rows = not statement.is_dml or bool(compiled.effective_returning)
            known[names] = Sql(whole.statement, list(whole.positiontup or ()), values, returns_rows)
        return known[names]


class CitusTransaction(PostgresTransaction):
    """Supplies the parameters that the dialect `Citus` adds to a statement."""

    async def _run(self, sql: Sql, parameters: Parameters) -> Result:
        if "clock" in sql.names:
            # Just before the statement, and so after any lock that the transaction has waited for.
            parameters = {**parameters, "clock": (await self.execute(_CLOCK)).scalar()}
        if not (same := [name for name in sql.names if name.startswith("same_")]):
            return await super()._run(sql, parameters)
        # An insert of many rows: once for each run of them that agree in those values.
        result, start = Result(), 0
        columns = (parameters[name.replace("same_", "each_", 1)] for name in same)
        for values, run in groupby(zip(*columns, strict=True)):
            end = start + len(list(run))
            part = {name: each[start:end] for name, each in parameters.items() if name.startswith("each_")}
            result += await super()._run(sql, {**parameters, **part, **dict(zip(same, values, strict=True))})
            start = end
        return result
