"""The few places where Postgres, Citus and SQLite need different SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import orjson
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Double,
    Integer,
    Select,
    Table,
    Text,
    any_,
    bindparam,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

Insert = postgresql.Insert | sqlite.Insert
Rows = Sequence[Mapping[str, Any]]


class Dialect(ABC):
    # The database's clock, read when the statement runs, not when the transaction began.
    now: ColumnElement[float]
    # Whether experiments lie on several machines, so that a transaction should keep to one experiment.
    is_sharded = False

    @property
    def now_once(self) -> ColumnElement[float]:
        """The clock, read once for all of a statement's rows, so that an index can use it."""
        return select(self.now).scalar_subquery()

    @abstractmethod
    def insert(self, table: Table) -> Insert:
        """An insert that can take ON CONFLICT."""

    @abstractmethod
    def insert_many(self, table: Table, names: Sequence[str], **computed: Any) -> Insert:
        """An insert of the rows given to `Transaction.execute_many`, in their order.

        Each row holds `names`. A computed column is a function from the row's values to an expression.
        """

    @abstractmethod
    def parameters(self, rows: Rows) -> Any:
        """The parameters of a statement made by `insert_many`."""

    @abstractmethod
    def look_up(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> Select[Any]:
        """`query`, for the rows whose `column` is among the parameter `keys`."""

    @abstractmethod
    def each_text(self, name: str = "keys") -> ColumnElement[str]:
        """A column with a row for each string of the parameter `name`, which `texts` makes."""

    @abstractmethod
    def texts(self, keys: Iterable[str]) -> Any: ...

    @abstractmethod
    def size(self, *columns: ColumnElement[Any]) -> ColumnElement[int]:
        """About how many bytes a row's text or binary columns hold."""

    @abstractmethod
    def number_in(self, column: ColumnElement[Any], name: str) -> ColumnElement[float]:
        """Of a column's JSON object, the member that the parameter `name` names."""


class Postgres(Dialect):
    """Passes lists as arrays, so that one prepared statement serves a group of any size."""

    now: ColumnElement[float] = literal_column("date_part('epoch', clock_timestamp())", Double)

    def insert(self, table: Table) -> Insert:
        return postgresql.insert(table)

    def insert_many(self, table: Table, names: Sequence[str], **computed: Any) -> Insert:
        arrays = [bindparam(f"each_{name}", type_=_array_of(table.c.get(name))) for name in names]
        rows = func.unnest(*arrays).table_valued(*names).render_derived()
        values = _values(table, {name: rows.c[name] for name in names}, computed)
        return postgresql.insert(table).from_select(list(values), select(*values.values()))

    def parameters(self, rows: Rows) -> Any:
        return {f"each_{name}": [row[name] for row in rows] for name in rows[0]}

    def look_up(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> Select[Any]:
        # One index probe for each key. Given `= ANY`, a planner with no statistics for a new experiment
        # scans all of its rows. The OFFSET keeps the subquery from being flattened.
        keys = func.unnest(bindparam("keys", type_=_array_of(column))).table_valued("key").render_derived()
        found = query.where(column == keys.c.key).offset(literal_column("0")).lateral()
        return select(found).select_from(keys.join(found, true()))

    def each_text(self, name: str = "keys") -> ColumnElement[str]:
        keys = bindparam(name, type_=ARRAY(Text(), dimensions=1))
        return func.unnest(keys).table_valued("key").render_derived().c.key

    def texts(self, keys: Iterable[str]) -> Any:
        return list(keys)

    def size(self, *columns: ColumnElement[Any]) -> ColumnElement[int]:
        # Unlike `length`, this does not fetch a large value.
        return _sum(func.octet_length(column) for column in columns)

    def number_in(self, column: ColumnElement[Any], name: str) -> ColumnElement[float]:
        return column.cast(postgresql.JSON).op("->>")(bindparam(name, type_=Text)).cast(Double)


class Citus(Postgres):
    """Postgres with the tables distributed by experiment. `CitusTransaction` supplies its parameters."""

    # The coordinator's, as the workers' clocks may differ.
    now: ColumnElement[float] = bindparam("clock", 0.0, Double)
    is_sharded = True

    @property
    def now_once(self) -> ColumnElement[float]:
        return self.now

    def insert_many(self, table: Table, names: Sequence[str], **computed: Any) -> Insert:
        # INSERT ... SELECT would go through the coordinator. VALUES goes straight to a shard, if the
        # experiment is a plain value and no `unnest` stands inside an expression.
        given = {
            name: func.unnest(bindparam(f"each_{name}", type_=_array_of(table.c[name])))
            if name in table.c and name != "experiment_id"
            else bindparam(f"same_{name}", 0, _type_of(table.c.get(name)))
            for name in names
        }
        return postgresql.insert(table).values(_values(table, given, computed))

    def look_up(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> Select[Any]:
        if column.key == "experiment_id":
            return query.where(column == any_(bindparam("keys", type_=_array_of(column))))
        return super().look_up(query, column)


class Sqlite(Dialect):
    now = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)

    def insert(self, table: Table) -> Insert:
        return sqlite.insert(table)

    def insert_many(self, table: Table, names: Sequence[str], **computed: Any) -> Insert:
        given = {name: bindparam(name, type_=_type_of(table.c.get(name))) for name in names}
        return sqlite.insert(table).values(_values(table, given, computed))

    def parameters(self, rows: Rows) -> Any:
        return rows

    def look_up(self, query: Select[*tuple[Any, ...]], column: ColumnElement[Any]) -> Select[Any]:
        return query.where(column.in_(bindparam("keys", expanding=True)))

    def each_text(self, name: str = "keys") -> ColumnElement[str]:
        return func.json_each(bindparam(name, type_=Text)).table_valued("value").c.value

    def texts(self, keys: Iterable[str]) -> Any:
        return orjson.dumps(list(keys)).decode()

    def size(self, *columns: ColumnElement[Any]) -> ColumnElement[int]:
        return _sum(func.length(column) for column in columns)

    def number_in(self, column: ColumnElement[Any], name: str) -> ColumnElement[float]:
        members = func.json_each(column).table_valued("key", "value")
        return select(members.c.value).where(members.c.key == bindparam(name, type_=Text)).scalar_subquery()


def _sum(sizes: Iterable[ColumnElement[Any]]) -> ColumnElement[int]:
    return reduce(add, (func.coalesce(size, literal_column("0", Integer)) for size in sizes))


def _type_of(column: ColumnElement[Any] | None) -> Any:
    """A value that is no column of the table is a number that a computed column uses."""
    return Double() if column is None else column.type


def _array_of(column: ColumnElement[Any] | None) -> Any:
    return ARRAY(type(_type_of(column))(), dimensions=1)


def _values(table: Table, given: Mapping[str, Any], computed: Mapping[str, Any]) -> dict[str, Any]:
    stored = {name: value for name, value in given.items() if name in table.c}
    return stored | {name: compute(given) for name, compute in computed.items()}
