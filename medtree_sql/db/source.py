"""Opening whatever a user gives as a source."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import duckdb
import pandas as pd

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.duckdb_session import DuckDBSession, connect
from medtree_sql.db.session import Session, Table
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.sql.render import Sql


@dataclass(frozen=True)
class Source:
    """A table, and the session that reads it."""

    session: Session
    table: Table
    description: str  # safe to store and show
    notes: tuple[str, ...] = ()
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)


@contextmanager
def open_source(source: Any, table: str | None, options: SourceOptions, hints: ColumnHints) -> Iterator[Source]:
    """Everything read inside the block comes from one snapshot, and nothing is left behind."""
    with ExitStack() as stack:
        log = stack.enter_context(_open_log(options.log_sql)) if options.log_sql else None
        if isinstance(source, duckdb.DuckDBPyConnection):
            session = DuckDBSession(source, log)
            stack.enter_context(session.snapshot())
            yield Source(session, session.table(table), "DuckDB connection")
        elif isinstance(source, pd.DataFrame):
            session, _ = _embedded(None, options, log, stack)
            session.connection.register("frame", source)
            described = replace(session.table("frame"), row_number=Sql("ROW_NUMBER() OVER () - 1"))
            yield Source(session, replace(described, name="the DataFrame"), "DataFrame")
        elif isinstance(source, str | os.PathLike):
            yield _open_path(Path(source).expanduser(), table, options, hints, log, stack)
        else:
            raise UsageError(
                f"A {type(source).__name__} is not a source. Give a URL, a path, a connection or a DataFrame."
            )


def _open_log(path: Path) -> TextIO:
    try:
        return path.open("a", encoding="utf-8")
    except OSError as error:
        raise MedtreeError(f"Cannot write the SQL log {path}: {error.strerror}. Choose another path.") from None


def _embedded(
    path: Path | None, options: SourceOptions, log: TextIO | None, stack: ExitStack
) -> tuple[DuckDBSession, Path]:
    scratch = Path(stack.enter_context(TemporaryDirectory(prefix="medtree-", dir=options.scratch_dir)))
    session = DuckDBSession(stack.enter_context(connect(path, scratch, options)), log)
    return session, scratch


def _open_path(
    path: Path, table: str | None, options: SourceOptions, hints: ColumnHints, log: TextIO | None, stack: ExitStack
) -> Source:
    from medtree_sql.files import SUFFIXES, load_file

    if not path.is_file():
        raise MedtreeError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() not in SUFFIXES:
        session, _ = _embedded(path, options, log, stack)
        return Source(session, session.table(table), path.name)
    session, scratch = _embedded(None, options, log, stack)
    loaded = load_file(session.connection, path, scratch, options, hints)
    described = replace(session.table(loaded.relation), name=path.name)
    return Source(session, described, path.name, loaded.notes, loaded.value_labels)
