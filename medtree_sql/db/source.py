"""Opening whatever a user gives as a source."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TextIO

import duckdb
import pandas as pd

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.copying import copy_rows
from medtree_sql.db.duckdb_session import DuckDBSession, connect
from medtree_sql.db.frames import frame_table
from medtree_sql.db.kinds import existing_file, is_engine, is_spark, is_sqlite_file, is_url
from medtree_sql.db.session import Batches, Session, Table
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.sql.render import Sql, joined

if TYPE_CHECKING:
    from sqlalchemy import Engine


@dataclass(frozen=True)
class Source:
    """A table, and the session that reads it."""

    session: Session
    table: Table
    description: str  # safe to store and show
    notes: tuple[str, ...] = ()
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)


@contextmanager
def open_source(
    source: Any, table: str | None, options: SourceOptions, hints: ColumnHints, *, scratch: bool = True
) -> Iterator[Source]:
    """Everything read inside the block comes from one snapshot, and nothing is left behind.

    Only the columns that the hints need are sure to be there. A caller that stores nothing passes `scratch=False`,
    which spares MariaDB and MySQL a copy of them.
    """
    with ExitStack() as stack:
        log = stack.enter_context(_open_log(options.log_sql)) if options.log_sql else None
        yield _Opener(table, options, hints, scratch, log, stack).open(source)


@contextmanager
def fetched(
    source: Source, query: Sql, columns: Sequence[Column], options: SourceOptions
) -> Iterator[tuple[DuckDBSession, Sql]]:
    """A DuckDB query with the rows of a query over any source. From a server, they are streamed to a private file."""
    if isinstance(source.session, DuckDBSession):
        yield source.session, query
        return
    with ExitStack() as stack:
        opener = _Opener(None, options, ColumnHints(), False, None, stack)
        session, table = opener.copy(source.session.batches(query, len(columns)), columns)
        yield session, Sql(f"SELECT * FROM {table}")


def write_rows(source: Source, query: Sql, columns: Sequence[Column], path: Path, options: SourceOptions) -> None:
    """Write the rows of a query, which has these columns, to a CSV, TSV, XLSX or Parquet file."""
    from medtree_sql.files import write_query

    with fetched(source, query, columns, options) as (session, local):
        session.run(local, lambda _: write_query(session.connection, local, path))


def _open_log(path: Path) -> TextIO:
    try:
        return path.open("a", encoding="utf-8")
    except OSError as error:
        raise MedtreeError(f"Cannot write the SQL log {path}: {error.strerror}. Choose another path.") from None


@dataclass
class _Opener:
    """SQLAlchemy, Spark and the file readers are imported only for a source that needs them."""

    table: str | None
    options: SourceOptions
    hints: ColumnHints
    scratch: bool
    log: TextIO | None
    stack: ExitStack

    def open(self, source: Any) -> Source:
        if isinstance(source, pd.DataFrame):
            session, _ = self._embedded()
            return Source(session, frame_table(session, source, self.hints), "DataFrame")
        if isinstance(source, duckdb.DuckDBPyConnection):
            session = self.stack.enter_context(closing(DuckDBSession(source, self.options, self.log)))
            return self._read(session, "DuckDB connection")
        if is_spark(source):
            return self._spark(source)
        if is_engine(source):
            return self._engine(source)
        if is_url(source):
            return self._url(source)
        if isinstance(source, str | os.PathLike):
            return self._path(existing_file(source))
        raise UsageError(
            f"A {type(source).__name__} is not a source. "
            "Give a URL, a path, a SQLAlchemy Engine, a DuckDB connection, a SparkSession or a pandas DataFrame."
        )

    def copy(self, batches: Batches, columns: Sequence[Column]) -> tuple[DuckDBSession, Sql]:
        session, folder = self._embedded()
        session.execute(Sql(f"ATTACH {session.dialect.text_literal(str(folder / 'copy.duckdb'))} AS copied"))
        copy_rows(batches, columns, session, Sql("copied.source"))
        return session, Sql("copied.source")

    def _embedded(self, path: Path | None = None) -> tuple[DuckDBSession, Path]:
        try:
            folder = Path(self.stack.enter_context(TemporaryDirectory(prefix="medtree-", dir=self.options.scratch_dir)))
        except OSError as error:
            raise MedtreeError(f"Cannot make a scratch folder: {error}. Set scratch_dir to one that exists.") from None
        connection = self.stack.enter_context(connect(path, folder, self.options))
        return self.stack.enter_context(closing(DuckDBSession(connection, self.options, self.log))), folder

    def _path(self, path: Path) -> Source:
        from medtree_sql.files import SUFFIXES, load_file

        if path.suffix.lower() in SUFFIXES:
            session, folder = self._embedded()
            loaded = load_file(session.connection, path, folder, self.options, self.hints)
            described = replace(session.table(loaded.relation), name=path.name)
            return Source(session, described, path.name, loaded.notes, loaded.value_labels)
        if path.suffix.lower() != ".duckdb" and is_sqlite_file(path):
            from medtree_sql.db.servers import sqlite_engine

            return self._engine(sqlite_engine(path))
        session, _ = self._embedded(path)
        return Source(session, session.table(self.table), path.name)

    def _url(self, source: Any) -> Source:
        from medtree_sql.db.connecting import engine_for, parse_url

        url = parse_url(source, self.options.password_env)
        if url.get_backend_name() in ("duckdb", "sqlite") and "uri" not in url.query:
            return self._path(existing_file(url.database or ":memory:"))
        return self._engine(self.stack.enter_context(engine_for(url)))

    def _engine(self, engine: "Engine") -> Source:
        from medtree_sql.db import reflected
        from medtree_sql.db.failures import describe
        from medtree_sql.db.servers import connected, session_on

        held = self.stack.enter_context(ExitStack())
        connection = connected(engine, held)
        if session := session_on(connection, self.options, self.log, held):
            return self._read(session, describe(engine.url), held)
        if not self.options.copy_rows:
            raise MedtreeError(
                f"medtree runs no SQL inside {engine.dialect.name}. Add --copy (copy=True) to stream the needed "
                "columns into a private temporary file on this computer, which is removed afterwards."
            )
        table = reflected.reflect(connection, self.table)
        batches = reflected.read(connection, table, table.needed(self.hints))
        return self._copied(table, batches, describe(engine.url), held)

    def _spark(self, source: Any) -> Source:
        from medtree_sql.db.spark_session import SparkSession, spark_for

        held = self.stack.enter_context(ExitStack())
        spark, name = held.enter_context(spark_for(source))
        return self._read(held.enter_context(closing(SparkSession(spark, name, self.options, self.log))), name, held)

    def _read(self, session: Session, description: str, held: ExitStack | None = None) -> Source:
        held = held or self.stack
        copies = self.options.copy_rows and not isinstance(session, DuckDBSession)
        table = held.enter_context(session.reading(self.table, self.hints, self.scratch and not copies))
        if not copies:
            return Source(session, table, description)
        d, columns = session.dialect, table.needed(self.hints)
        # A driver would round a FLOAT to a nearby decimal, which the view would then compare otherwise.
        listed = joined(d.number(d.ident(c.name)) if c.type == "real" else d.ident(c.name) for c in columns)
        batches = session.batches(Sql(f"SELECT {listed} FROM {table.sql}"), len(columns))
        return self._copied(table, batches, description, held)

    def _copied(self, table: Table, batches: Batches, description: str, held: ExitStack) -> Source:
        session, copy = self.copy(batches, table.needed(self.hints))
        held.close()  # the server is not needed any more
        has_rowid = all(column.name.lower() != "rowid" for column in table.columns)
        return Source(session, replace(table, sql=copy, row_number=Sql("rowid") if has_rowid else None), description)
