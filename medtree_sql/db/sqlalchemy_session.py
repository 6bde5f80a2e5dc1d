"""What the engines reached through SQLAlchemy share."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, TextIO

import numpy as np
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from medtree_sql.config import SourceOptions
from medtree_sql.db.failures import explain
from medtree_sql.db.session import Arrays, Batches, Session
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.render import Sql


class SQLAlchemySession(Session):
    def __init__(self, connection: Connection, options: SourceOptions, log: TextIO | None) -> None:
        super().__init__(options, log)
        # Without no_parameters, drivers take a % in a name or a value for a placeholder.
        self.connection = connection.execution_options(no_parameters=True)
        self._driver: Any = connection.connection.dbapi_connection

    def _failure(self, error: Exception) -> DatabaseError | None:
        known = isinstance(error, SQLAlchemyError | UnicodeError | self.connection.dialect.loaded_dbapi.Error)
        return explain(error, self.connection.engine) if known else None

    def _execute(self, statement: Sql) -> None:
        self.connection.exec_driver_sql(statement).close()

    def _fetch(self, query: Sql) -> tuple[list[str], list[tuple[Any, ...]]]:
        with closing(self.connection.exec_driver_sql(query)) as result:
            return list(result.keys()), list(result.cursor.fetchall())

    def _rows(self, query: Sql) -> list[tuple[Any, ...]]:
        return self._fetch(query)[1]

    def _arrays(self, query: Sql) -> Arrays:
        names, rows = self._fetch(query)
        return {name: _numbers([row[at] for row in rows]) for at, name in enumerate(names)}

    def _batches(self, query: Sql, size: int) -> Batches:
        yield from self.connection.exec_driver_sql(query, execution_options={"stream_results": True}).partitions(size)


def _numbers(values: Sequence[Any]) -> np.ndarray:
    array = np.array(values, dtype=None if values else np.int64)
    return array.astype(float) if array.dtype == object else array


def cells(values: Any) -> Iterator[Any]:
    """An uploaded column as Python values, with None for NaN."""
    return (None if value != value else value for value in (values.tolist() if hasattr(values, "tolist") else values))
