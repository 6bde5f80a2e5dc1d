"""Opening whatever a user gives as a source."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import duckdb
import pandas as pd
lazy from sqlalchemy import Connection

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.copying import copy_rows
from medtree_sql.db.duckdb_session import DuckDBSession, connect
from medtree_sql.db.frames import frame_table
from medtree_sql.db.kinds import existing_file, is_engine, is_spark, is_sqlite_file, is_url
from medtree_sql.db.session import Batches, Session, Table
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.output import refuse_overwriting
from medtree_sql.sql.render import Sql, joined
lazy from medtree_sql.db import reflected
lazy from medtree_sql.db.connecting import engine_for, parse_url
lazy from medtree_sql.db.failures import describe
lazy from medtree_sql.db.servers import connected, session_on, sqlite_engine
lazy from medtree_sql.db.spark_session import SparkSession, spark_for
lazy from medtree_sql.files import SUFFIXES, load_file, output_suffix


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
        log = stack.enter_context(_open_log(options.log_sql, source)) if options.log_sql else None
        yield _Opener(table, options, hints, scratch, log, stack).open(source)


@contextmanager
def open_session(source: Any, options: SourceOptions) -> Iterator[Session]:
    """For reading a database's own tables, with no scratch relations."""
    with ExitStack() as stack:
        log = stack.enter_context(_open_log(options.log_sql, source)) if options.log_sql else None
        yield _Opener(None, options, ColumnHints(), False, log, stack).database(source)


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
    output_suffix(path)
    with fetched(source, query, columns, options) as (session, local):
        session.write(local, path)


def _is_data_file(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike) or is_url(source) or Path(source).suffix == ".duckdb":
        return False
    return Path(source).suffix.lower() in SUFFIXES


def _open_log(path: Path, source: Any) -> TextIO:
    refuse_overwriting(source, path)
    if path.suffix.lower() not in (".sql", ".log") and path.is_file():
        raise MedtreeError(
            f"The SQL log would be added to {path}, which is not a .sql or .log file. Choose another name."
        )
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
        if _is_data_file(source):
            return self._file(existing_file(source))
        held = self.stack.enter_context(ExitStack())
        reader, description = self._connect(source, held)
        if isinstance(reader, Session):
            return self._read(reader, description, held)
        if not self.options.copy_rows:
            raise MedtreeError(
                f"medtree runs no SQL inside {reader.dialect.name}. Add --copy (copy=True) to stream the needed "
                "columns into a private temporary file on this computer, which is removed afterwards."
            )
        table = reflected.reflect(reader, self.table)
        return self._copied(table, reflected.read(reader, table, table.needed(self.hints)), description, held)

    def database(self, source: Any) -> Session:
        is_table = isinstance(source, pd.DataFrame) or _is_data_file(source)
        session = None if is_table else self._connect(source, self.stack)[0]
        if not isinstance(session, Session):
            raise UsageError("This needs a DuckDB, PostgreSQL, MariaDB, MySQL, SQLite or Spark database.")
        return session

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
        session = DuckDBSession(connection, self.options, self.log, private=True)
        return self.stack.enter_context(closing(session)), folder

    def _file(self, path: Path) -> Source:
        session, folder = self._embedded()
        loaded = load_file(session.connection, path, folder, self.options, self.hints)
        described = replace(session.table(loaded.relation), name=path.name)
        if loaded.header:
            stored = {column.name: column for column in described.columns}
            columns = tuple(stored.get(name, Column(name, "text")) for name in loaded.header)
            described = _numbered(replace(described, columns=columns, absent=frozenset(loaded.header) - stored.keys()))
        return Source(session, described, path.name, loaded.notes, loaded.value_labels)

    def _connect(self, source: Any, held: ExitStack) -> tuple[Session | Connection, str]:
        """A session, or a bare connection to a database that has none; and a description."""
        if isinstance(source, duckdb.DuckDBPyConnection):
            return held.enter_context(closing(DuckDBSession(source, self.options, self.log))), "DuckDB connection"
        if is_spark(source):
            spark, name = held.enter_context(spark_for(source))
            return held.enter_context(closing(SparkSession(spark, name, self.options, self.log))), name
        if is_url(source):
            url = parse_url(source, self.options.password_env)
            is_file = url.get_backend_name() in ("duckdb", "sqlite") and "uri" not in url.query
            source = Path(url.database or ":memory:") if is_file else held.enter_context(engine_for(url))
        if isinstance(source, str | os.PathLike):
            path = existing_file(source)
            if path.suffix.lower() == ".duckdb" or not is_sqlite_file(path):
                return self._embedded(path)[0], path.name
            source = sqlite_engine(path)
        if not is_engine(source):
            raise UsageError(
                f"A {type(source).__name__} is not a source. "
                "Give a URL, a path, a SQLAlchemy Engine, a DuckDB connection, a SparkSession or a pandas DataFrame."
            )
        connection = connected(source, held)
        return session_on(connection, self.options, self.log, held) or connection, describe(source.url)

    def _read(self, session: Session, description: str, held: ExitStack) -> Source:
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
        return Source(session, _numbered(table.narrowed(copy, self.hints)), description)


def _numbered(copy: Table) -> Table:
    """A column called rowid hides DuckDB's own. The folds must not depend on whether that column was needed."""
    has_rowid = all(column.name.lower() != "rowid" for column in copy.columns)
    return replace(copy, row_number=Sql("rowid") if has_rowid else None)
