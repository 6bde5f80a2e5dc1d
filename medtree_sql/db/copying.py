"""Streaming rows out of a server into the embedded DuckDB. Only --copy and files of rows come this way."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from medtree_sql.columns import Column, ColumnType
from medtree_sql.db.duckdb_session import DuckDBSession
from medtree_sql.db.session import Batches
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.render import Sql, joined

_SQL_TYPES = {"integer": "BIGINT", "real": "DOUBLE", "boolean": "BOOLEAN", "date": "DATE"}
_PLAIN = {"integer": int, "real": float, "boolean": bool, "date": date}
# A column starts in its narrow type, and is widened when a value needs it.
_WIDER = {pa.decimal128(38): "DECIMAL(38,0)", pa.timestamp("us"): "TIMESTAMP"}


def copy_rows(batches: Batches, columns: Sequence[Column], into: DuckDBSession, table: Sql) -> None:
    names = [into.dialect.ident(column.name) for column in columns]
    types = [_SQL_TYPES.get(column.type, "VARCHAR") for column in columns]
    into.execute(Sql(f"CREATE TABLE {table} ({joined(Sql(f'{n} {t}') for n, t in zip(names, types, strict=True))})"))
    for batch in batches:
        arrays = [_array(values, column) for values, column in zip(zip(*batch, strict=True), columns, strict=True)]
        for at, array in enumerate(arrays):
            if _WIDER.get(array.type, types[at]) != types[at]:
                types[at] = _WIDER[array.type]
                into.execute(Sql(f"ALTER TABLE {table} ALTER {names[at]} TYPE {types[at]}"))
        into.connection.register("medtree_batch", pa.table(arrays, [f"c{at}" for at in range(len(arrays))]))
        into.execute(Sql(f"INSERT INTO {table} SELECT * FROM medtree_batch"))
        into.connection.unregister("medtree_batch")


def _array(values: Sequence[Any], column: Column) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    try:
        if column.type == "date" and kinds == {str} and all(len(text or "") in (0, 10) for text in values):
            return pa.array(
                [day and day.date() for day in (_plain(text or "", "date") for text in values)], pa.date32()
            )
        if not kinds <= {_PLAIN.get(column.type, str)}:
            values = [None if value is None else _plain(value, column.type) for value in values]
        try:
            return pa.array(values)
        except OverflowError:
            return pa.array(values, pa.decimal128(38))
    except ValueError, TypeError, OverflowError:
        raise DatabaseError(
            f"The column {column.name!r} holds a value that cannot be copied as {column.type}. Cast it in a view."
        ) from None


def _plain(value: Any, type: ColumnType) -> Any:
    if type == "boolean":
        return bool(int.from_bytes(value) if isinstance(value, bytes) else int(value))
    if type == "integer":
        return int(value)
    if type == "real":
        return None if value == "" else float(value)
    if type == "date":
        text = str(value)
        # SQLite's empty text and MySQL's zero date both mean no date.
        if not text.strip("0-:. "):
            return None
        return datetime.fromisoformat(text).replace(tzinfo=None)
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
