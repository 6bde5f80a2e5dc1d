"""Reading a table of any other database that SQLAlchemy knows, for --copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from medtree_sql.columns import Column, ColumnType
from medtree_sql.db.catalog import find_table
from medtree_sql.db.failures import explain
from medtree_sql.db.session import BATCH_CELLS, Batches, Table
from medtree_sql.sql.names import split_table_name
from medtree_sql.sql.render import Sql

_TYPES: dict[ColumnType, Any] = {
    "boolean": sa.Boolean,
    "real": sa.Numeric | sa.Float,
    "integer": sa.Integer,
    "date": sa.Date | sa.DateTime,
    "text": sa.String | sa.Uuid,
}


def reflect(connection: sa.Connection, name: str | None) -> Table:
    schema = ".".join(split_table_name(name)[:-1]) or None if name else None
    with _explained(connection):
        inspector = sa.inspect(connection)
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        paths = [(*(schema.split(".") if schema else ()), table) for table in names]
        path = find_table(name, paths, paths)
        columns = tuple(Column(c["name"], _column_type(c["type"])) for c in inspector.get_columns(path[-1], schema))
        key = inspector.get_pk_constraint(path[-1], schema)["constrained_columns"]
    return Table(name or path[-1], Sql(), columns, tuple(key), path=path)


def read(connection: sa.Connection, table: Table, columns: tuple[Column, ...]) -> Batches:
    relation = sa.table(table.path[-1], schema=".".join(table.path[:-1]) or None)
    query: Any = sa.select(*(sa.column(column.name) for column in columns)).select_from(relation)
    with _explained(connection):
        result = connection.execute(query, execution_options={"stream_results": True})
        yield from result.partitions(BATCH_CELLS // len(columns))


@contextmanager
def _explained(connection: sa.Connection) -> Iterator[None]:
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        raise explain(error, connection.engine) from None


def _column_type(type: Any) -> ColumnType:
    if isinstance(type, sa.Numeric) and type.scale == 0:
        return "integer"
    return next((name for name, kinds in _TYPES.items() if isinstance(type, kinds)), "other")
