"""The embedded engine, which also serves DataFrames and files."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TextIO

import duckdb
import numpy as np
import pyarrow as pa

from medtree_sql.columns import Column, ColumnHints, ColumnType
from medtree_sql.config import SourceOptions
from medtree_sql.db.catalog import find_table
from medtree_sql.db.session import Arrays, Session, Table, Upload, arrow_table, upload_kind
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.render import Sql, render
lazy from medtree_sql.files import write_query

_SMALL_UPLOAD = 100_000  # bytes
_FEW_STATEMENTS = 200
_TYPES: dict[str, ColumnType] = {
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,0\)": "integer",
    r"FLOAT|DOUBLE|DECIMAL.*": "real",
    r"VARCHAR.*|ENUM.*|UUID": "text",
    r"BOOLEAN|BIT": "boolean",
    r"DATE|TIMESTAMP.*": "date",
}


def connect(path: Path | None, scratch: Path, options: SourceOptions) -> duckdb.DuckDBPyConnection:
    """A private in-memory database, with the file attached read-only as its default catalog."""
    # Never set block_allocator_memory: in DuckDB 2.0.1, a thread that ends as the database closes corrupts the heap.
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": str(scratch)}
    config |= options.model_dump(include={"threads", "memory_limit"}, exclude_none=True)
    try:
        connection = duckdb.connect(config=config)
    except duckdb.Error as error:
        raise DatabaseError(f"DuckDB refused its settings: {error}. Write a memory limit such as 2GB.") from None
    try:
        connection.execute("SET enable_progress_bar = false")
        if path:
            connection.execute(f"ATTACH {DuckDBSession.dialect.text_literal(str(path))} AS source (READ_ONLY)")
            connection.execute("USE source")
    except duckdb.Error as error:
        connection.close()
        locked = "lock" in str(error).lower() or "another process" in str(error)
        remedy = (
            "Close the program that is writing to it, or read a copy" if locked else "Check that it is a DuckDB file"
        )
        raise DatabaseError(f"Cannot open {path}{', which is locked' if locked else ''}: {error}\n{remedy}.") from None
    return connection


class DuckDBSession(Session):
    dialect = dialect_named("duckdb")

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        options: SourceOptions,
        log: TextIO | None,
        *,
        private: bool = False,
    ) -> None:
        super().__init__(options, log)
        self.connection = connection
        self._options, self._cursors, self._cores_shared = options, ExitStack(), False
        self._private = private  # nothing can write to what it reads, and it is closed afterwards
        if private:
            # Unlike temporary tables, those of the in-memory database can be read by a companion.
            self._scratch_names = (Sql(f"memory.{name}") for name in self._scratch_names)

    @contextmanager
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> Iterator[Table]:
        """On a caller's connection, hold a transaction, or work within theirs, which a failed BEGIN would abort."""
        if self._private:
            yield self.table(name)
            return
        (first,), (second,) = (self.rows(Sql("SELECT txid_current()"))[0] for _ in range(2))
        if first != second:
            self.execute(Sql("BEGIN"))
        try:
            yield self.table(name)
        finally:
            with suppress(DatabaseError):
                self.execute(Sql("ROLLBACK")) if first != second else self.drop(*self._scratch)

    def table(self, name: str | None) -> Table:
        found = self.rows(render("engines/duckdb/tables", self.dialect))
        path = find_table(name, [row[:3] for row in found], [row[:3] for row in found if row[4]])
        relation = self.dialect.path(path)
        described = self.rows(Sql(f"DESCRIBE {relation}"))
        columns = tuple(Column(row[0], _column_type(row[1])) for row in described)
        has_rowid = not any(row[3] for row in found if row[:3] == path)
        has_rowid &= "rowid" not in (column.name.lower() for column in columns)
        key = tuple(row[0] for row in described if row[3] == "PRI")
        table = Table(name or path[-1], relation, columns, key, Sql("rowid") if has_rowid else None, path[1:])
        return replace(table, in_dictionaries=self._private and path[0] == "source")

    @cached_property
    def _threads(self) -> int:
        return int(self.rows(Sql("SELECT current_setting('threads')"))[0][0])

    @property
    def _has_companions(self) -> bool:
        return self._private and not self._log and self._threads > 1

    def _share_cores(self, shared: bool) -> None:
        # Each sender works on its own statement, so the second takes the place of one of DuckDB's threads.
        if self._has_companions and shared != self._cores_shared:
            self._cores_shared = shared
            self.execute(Sql(f"SET threads = {self._threads - shared}"))

    def _companion(self) -> Self:
        if not self._has_companions:
            return self
        with self._turn:
            cursor = self._cursors.enter_context(self.connection.cursor())
            companion = self._cursors.enter_context(closing(type(self)(cursor, self._options, None, private=True)))
        cursor.execute("SET enable_progress_bar = false")
        companion.usage, companion._abandoned = self.usage, self._abandoned
        companion._threads, companion._unwatched = self._threads, not self._timeout
        return companion

    def close(self) -> None:
        super().close()
        self._cursors.close()

    def _store(self, name: Sql, query: Sql) -> None:
        self.execute(Sql(f"CREATE {'TABLE' if self._private else 'TEMPORARY TABLE'} {name} AS\n{query}"))

    def for_branches(self, relation: Sql, count: int) -> Sql:
        # An OFFSET keeps a scan on one thread, so its GROUP BY has no partial results to merge: a quarter less work.
        return Sql(f"(SELECT * FROM {relation} OFFSET 0)") if count >= self._threads else relation

    def arrow(self, query: Sql) -> pa.Table:
        """A result of any size and types."""
        return self.run(query, lambda _: self.connection.sql(query).to_arrow_table())

    def write(self, query: Sql, path: Path) -> None:
        self.run(query, lambda _: write_query(self.connection, query, path))

    def _failure(self, error: Exception) -> DatabaseError | None:
        if isinstance(error, duckdb.OutOfMemoryException):
            cause = str(error).splitlines()[0]
            return DatabaseError(f"DuckDB ran out of room: {cause} Raise memory_limit, or set scratch_dir.")
        return DatabaseError(f"DuckDB refused a statement: {error}") if isinstance(error, duckdb.Error) else None

    def _cancel(self) -> None:
        self.connection.interrupt()

    def _execute(self, statement: Sql) -> None:
        self.connection.execute(statement)

    def _rows(self, query: Sql) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def _arrays(self, query: Sql) -> Arrays:
        columns = self.connection.execute(query).fetchnumpy()
        return {
            name: np.ma.filled(column.astype(float), np.nan)
            if isinstance(column, np.ma.MaskedArray)
            else np.asarray(column)
            for name, column in columns.items()
        }

    def _upload(self, name: Sql, columns: Upload) -> None:
        # Joins to a real table use its statistics, and are three times faster than joins to Arrow data.
        arrow = arrow_table(columns)
        listed = ", ".join(f"CAST({c} AS BIT) AS {c}" if upload_kind(columns[c]) == "bytes" else c for c in columns)
        view = f"{name.removeprefix('memory.')}_arrow"
        # DuckDB finds a variable by name in half the time of registering it, but a caller may have turned that off.
        if self._private:
            globals()[view] = arrow
        else:
            self.connection.register(view, arrow)
        try:
            self._store(name, Sql(f"SELECT {listed} FROM {view}"))
        finally:
            with suppress(duckdb.Error):
                globals().pop(view) if self._private else self.connection.unregister(view)
        if self._private and arrow.nbytes < _SMALL_UPLOAD and self.usage.statements < _FEW_STATEMENTS:
            self._scratch.remove(name)  # closing frees it for nothing, while a DROP takes as long as a small query


def _column_type(name: str) -> ColumnType:
    if name.endswith("]"):
        return "other"
    return next((type for pattern, type in _TYPES.items() if re.fullmatch(pattern, name, re.DOTALL)), "other")
