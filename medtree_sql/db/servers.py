"""A session for each engine that SQLAlchemy reaches."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TextIO

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine

from medtree_sql.config import SourceOptions
from medtree_sql.db.connecting import connect, dialect_of
from medtree_sql.db.duckdb_session import DuckDBSession
from medtree_sql.db.kinds import open_sqlite
from medtree_sql.db.mysql_session import MySQLSession
from medtree_sql.db.postgresql_session import PostgreSQLSession
from medtree_sql.db.session import Session
from medtree_sql.db.sqlite_session import SQLiteSession

_SESSIONS: dict[str, Callable[..., Session]] = {
    "postgresql": PostgreSQLSession,
    "mariadb": MySQLSession,
    "mysql": MySQLSession,
    "sqlite": SQLiteSession,
}


def sqlite_engine(path: Path) -> Engine:
    return create_engine(
        URL.create("sqlite", database=str(path)), creator=lambda: open_sqlite(path), poolclass=NullPool
    )


def connected(engine: Engine, stack: ExitStack) -> Connection:
    connection = connect(engine)

    @stack.callback
    def close() -> None:
        with suppress(Exception):  # the server may be gone, which a statement has reported already
            connection.close()

    return connection


def session_on(connection: Connection, options: SourceOptions, log: TextIO | None, stack: ExitStack) -> Session | None:
    """None for a database in which the product runs no SQL of its own."""
    dialect = dialect_of(connection.engine)
    if dialect is None:
        return None
    if dialect.name == "duckdb":
        return stack.enter_context(closing(DuckDBSession(connection.connection.driver_connection, options, log)))  # type: ignore[arg-type]
    return stack.enter_context(closing(_SESSIONS[dialect.name](connection, options, log)))
