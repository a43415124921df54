"""Statements over many rows at once, built with SQLAlchemy and compiled a single time.

They run on the driver's own cursor, because SQLAlchemy's work per call and per row would cost
more than the rest of a select. Rows travel as one JSON text, to save round trips; only writes
to SQLite, which has none to save, are quicker with each value bound.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Dialect,
    LargeBinary,
    Select,
    Subquery,
    Table,
    Text,
    and_,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Expression = ColumnElement[Any]
Rows = Sequence[Sequence[Any]]
NUMBERED = re.compile(r"\?(\d+)")
ROWS_AT_ONCE = 64
FEWEST_ALIKE = 8  # on average, or grouping them gains nothing


class exact(FunctionElement[Any]):
    """A float for a packed answer. It comes as text from SQLite, whose JSON would round it."""

    inherit_cache = True


@compiles(exact)
def _exact(element: exact, compiler: SQLCompiler, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    return f"nullif(quote({value}), 'NULL')" if compiler.dialect.name == "sqlite" else value


class hexadecimal(FunctionElement[Any]):
    """Bytes for a packed answer. No bytes come as null or as empty text."""

    inherit_cache = True


@compiles(hexadecimal)
def _hexadecimal(element: hexadecimal, compiler: SQLCompiler, **options: Any) -> str:
    value = compiler.process(element.clauses, **options)
    return f"hex({value})" if compiler.dialect.name == "sqlite" else f"encode({value}, 'hex')"


class Statement:
    def __init__(self, build: Callable[[Dialect], ClauseElement]) -> None:
        self._build = build
        self._compiled: dict[str, str] = {}
        self._reorder: Callable[[Sequence[Any]], Any] | None = None

    def sql(self, dialect: Dialect) -> str:
        if dialect.name not in self._compiled:
            options = {"literal_binds": True}
            sql = str(self._build(dialect).compile(dialect=dialect, compile_kwargs=options))
            # The markers lose their numbers, so that `_Append` can repeat them for each row.
            order = [int(number) - 1 for number in NUMBERED.findall(sql)]
            if order != list(range(len(order))):
                self._reorder = itemgetter(*order)
            # Written as psycopg's marker from the start, $1 would have been escaped.
            self._compiled[dialect.name] = NUMBERED.sub("?", sql).replace("$1", "%s")
        return self._compiled[dialect.name]

    def given(self, dialect: Dialect, rows: Rows) -> Any:
        """What its JSON parameter holds."""
        return rows

    def run_on_sqlite(self, cursor: Any, dialect: Dialect, rows: Rows) -> None:
        cursor.executemany(self.sql(dialect), self._in_marker_order(rows))

    def _in_marker_order(self, rows: Rows) -> Iterator[Sequence[Any]]:
        """Once the statement is compiled."""
        return map(self._reorder, rows) if self._reorder else iter(rows)


class _Append(Statement):
    """SQLite takes half as long over a new row if it gets many in one statement."""

    def run_on_sqlite(self, cursor: Any, dialect: Dialect, rows: Rows) -> None:
        sql, left, remaining = self.sql(dialect), len(rows), self._in_marker_order(rows)
        while left:
            # Powers of two, so that there are few statements to prepare.
            count = min(2 ** (left.bit_length() - 1), ROWS_AT_ONCE)
            values = list(chain.from_iterable(islice(remaining, count)))
            cursor.execute(_for_rows(sql, count), values)
            left -= count


@cache
def _for_rows(sql: str, count: int) -> str:
    """With OR FAIL, SQLite copies no pages in order to undo the statement by itself."""
    start, _, row = sql.replace("INSERT", "INSERT OR FAIL", 1).partition(" VALUES ")
    return f"{start} VALUES {', '.join([row] * count)}"


class _UpdateAlike(Statement):
    """For a key of two columns. SQLite sets the rows that get the same values in one pass."""

    def run_on_sqlite(self, cursor: Any, dialect: Dialect, rows: Rows) -> None:
        alike = defaultdict(list)
        for row in rows:
            alike[row[0], row[2:]].append(row[1])
        sql = self.sql(dialect)
        if len(rows) >= FEWEST_ALIKE * len(alike):
            sql = sql.removesuffix("= ?") + "IN (SELECT value FROM json_each(?))"
            rows = [(of, to_json(keys).decode(), *values) for (of, values), keys in alike.items()]
        cursor.executemany(sql, self._in_marker_order(rows))


class _ByExperiment(Statement):
    """For rows of an experiment and one key. SQLite would parse each small array anew."""

    def given(self, dialect: Dialect, rows: Rows) -> Any:
        if dialect.name != "sqlite":
            return rows
        keys = defaultdict(list)
        for experiment, key in rows:
            keys[experiment].append(key)
        return keys


def _given_by_experiment(dialect: Dialect, columns: Sequence[Expression]) -> Subquery:
    if dialect.name != "sqlite":
        return _given(dialect, columns)
    lists = func.json_each(literal_column("?")).table_valued("key", "value")
    keys = func.json_each(lists.c.value).table_valued("key", "value")
    # If the experiment seemed to be known before the key, SQLite would scan all of its rows.
    experiment = lists.c.key + 0 * keys.c.key
    return _named([experiment, keys.c.value], columns).join_from(lists, keys, true()).subquery()


def _given(dialect: Dialect, columns: Sequence[Expression]) -> Subquery:
    """The statement's one parameter, a JSON array of arrays, as a table like `columns`."""
    values: list[Expression]
    if dialect.name == "sqlite":
        rows = func.json_each(literal_column("?")).table_valued("value")
        values = [func.json_extract(rows.c.value, f"$[{i}]") for i in range(len(columns))]
    else:
        parameter = cast(literal_column("$1"), postgresql.JSONB)
        rows = func.jsonb_array_elements(parameter).table_valued("value")
        values = [_from_text(rows.c.value.op("->>")(i), c) for i, c in enumerate(columns)]
    return _named(values, columns).subquery()


def _named(values: Sequence[Expression], like: Sequence[Expression]) -> Select[*tuple[Any, ...]]:
    return select(*(value.label(column.name) for value, column in zip(values, like, strict=True)))


def _from_text(text: Expression, like: Expression) -> Expression:
    return func.decode(text, "hex") if isinstance(like.type, LargeBinary) else cast(text, like.type)


def _inputs(dialect: Dialect, columns: Sequence[Expression]) -> dict[str, Expression]:
    if dialect.name == "sqlite":
        return {c.name: literal_column(f"?{i}") for i, c in enumerate(columns, start=1)}
    return dict(_given(dialect, columns).c.items())


def scalars(given: Subquery) -> list[Expression]:
    """The values of the one row that is passed in. A planner can use these as bounds of a key."""
    return [select(column).scalar_subquery() for column in select(given).cte().c]


def lookup(
    given: Sequence[Expression], build: Callable[[Subquery], Any], *, pack: bool = False
) -> Statement:
    """A query that `build` makes from a table of the rows passed in."""

    def whole(dialect: Dialect) -> ClauseElement:
        query = build(_given(dialect, given))
        return _packed(dialect, query) if pack else query

    return Statement(whole)


def matching(
    keys: Sequence[Expression], wanted: Sequence[Expression], *only: Expression, pack: bool = False
) -> Statement:
    """The `wanted` columns of the rows whose `keys` equal those of a row passed in."""
    is_pair = len(keys) == 2 and keys[0].name == "experiment"

    def build(dialect: Dialect) -> ClauseElement:
        given = (_given_by_experiment if is_pair else _given)(dialect, keys)
        same = and_(*(key == given.c[key.name] for key in keys))
        query = select(*wanted).join_from(given, keys[0].table, same).where(*only)
        return _packed(dialect, query) if pack else query

    return _ByExperiment(build) if is_pair else Statement(build)


def delete(keys: Sequence[Expression]) -> Statement:
    """Delete the rows whose `keys` equal those of a row passed in."""

    def build(dialect: Dialect) -> ClauseElement:
        inputs = _inputs(dialect, keys)
        table: Table = keys[0].table
        return table.delete().where(*(key == inputs[key.name] for key in keys))

    return Statement(build)


def insert(
    table: Table, names: Sequence[str], *, add: Sequence[str] = (), replace: Sequence[str] = ()
) -> Statement:
    """Insert rows. If any columns are named to `add` or `replace`, update rows that exist."""

    def build(dialect: Dialect) -> ClauseElement:
        inputs = _inputs(dialect, [table.c[name] for name in names])
        statement: sqlite.Insert | postgresql.Insert
        if dialect.name == "sqlite":
            statement = sqlite.insert(table).inline().values(inputs)
        else:
            statement = (
                postgresql.insert(table).inline().from_select(names, select(*inputs.values()))
            )
        changes: dict[str, Expression] = {name: statement.excluded[name] for name in replace}
        changes |= {name: table.c[name] + statement.excluded[name] for name in add}
        if not changes:
            return statement
        return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)

    return Statement(build) if add or replace else _Append(build)


def update(table: Table, names: Sequence[str], *, often_alike: bool = False) -> Statement:
    """Set the columns `names`. Each row passed in is the primary key, then their values."""

    def build(dialect: Dialect) -> ClauseElement:
        inputs = _inputs(dialect, [*table.primary_key, *(table.c[name] for name in names)])
        same_key = (key == inputs[key.name] for key in table.primary_key)
        return table.update().where(*same_key).values({name: inputs[name] for name in names})

    return _UpdateAlike(build) if often_alike else Statement(build)


def _packed(dialect: Dialect, query: Select[*tuple[Any, ...]]) -> Select[str]:
    """`query`'s rows, in no set order, as one JSON text.

    A thread that fetches row by row waits for the GIL after each, for seconds on a busy server.
    """
    columns = query.subquery().c
    if dialect.name == "sqlite":
        return select(func.json_group_array(func.json_array(*columns)))
    return select(func.coalesce(cast(func.json_agg(func.json_build_array(*columns)), Text), "[]"))
