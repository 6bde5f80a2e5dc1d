"""From a URL, an Engine or a database file to a SQLAlchemy Engine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError
lazy from duckdb_sqlalchemy import ConnectionWrapper

from medtree_sql.db.failures import describe, explain
from medtree_sql.db.kinds import existing_file, is_spark, is_sqlite_file, is_url
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.dialects import DIALECTS
lazy from medtree_sql.files import SUFFIXES

__all__ = ["connect", "describe", "dialect_of", "engine_for", "is_spark", "parse_url", "writable_engine"]

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_CONNECT_SECONDS = 15
_NATIVE = ("duckdb", "postgresql", "mariadb", "mysql", "sqlite")


def parse_url(source: str | URL, password_env: str | None = None) -> URL:
    """Errors never repeat the text, which may hold a password."""
    try:
        url = make_url(source)
    except ArgumentError, ValueError:
        url = None
    # Part of a password with a bare @ would be taken for the host, and then shown.
    if url is None or "@" in (url.host or "") or (url.password and "@" in f"{url.database}{''.join(url.query)}"):
        raise UsageError(
            "That is not a database URL. Write postgresql://user@host:5432/database, and give the password "
            "with password_env. Within a URL, a password's @ is written %40."
        )
    if password_env:
        if password_env not in os.environ:
            raise UsageError("The environment variable that password_env names is not set. Give its name, and set it.")
        url = url.set(password=os.environ[password_env])
    return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


@contextmanager
def engine_for(source: Engine | URL) -> Iterator[Engine]:
    """The caller's own Engine, or one that keeps no connection open."""
    if isinstance(source, Engine):
        yield source
        return
    waits = source.drivername in _DRIVERS.values() and "connect_timeout" not in source.query
    backend = source.get_backend_name()
    try:
        engine = create_engine(
            source, poolclass=NullPool, connect_args={"connect_timeout": _CONNECT_SECONDS} if waits else {}
        )
    except ImportError as error:
        package = f'"medtree-sql[{backend}]"' if source.drivername in _DRIVERS.values() else error.name
        raise MedtreeError(f"The driver for {backend} is not installed. Run: pip install {package}") from None
    except NoSuchModuleError:
        raise MedtreeError(
            f"SQLAlchemy has no dialect {source.drivername!r}. Use one of {', '.join(_NATIVE)}, or install it."
        ) from None
    except ArgumentError, ValueError, TypeError:
        raise UsageError(f"The URL is not valid for {backend}. Check its form and its parameters.") from None
    try:
        yield engine
    finally:
        engine.dispose()


def connect(engine: Engine) -> Connection:
    try:
        return engine.connect()
    except Exception as error:  # for a bad parameter, drivers also raise TypeError, OSError and others
        raise explain(error, engine) from None


@contextmanager
def writable_engine(source: Any, password_env: str | None = None, *, create: bool = False) -> Iterator[Engine]:
    """An Engine; a server's has connected once. With `create`, a missing file is made: SQLite unless named *.duckdb."""
    if isinstance(source, duckdb.DuckDBPyConnection):
        theirs = source
        source = create_engine("duckdb://", creator=lambda: ConnectionWrapper(theirs.cursor()), poolclass=NullPool)
    if is_spark(source) or not isinstance(source, Engine | URL | str | os.PathLike):
        raise UsageError("This needs a database to write to. Give a URL, an Engine, or a DuckDB or SQLite file.")
    if isinstance(source, str | URL) and is_url(source):
        source = parse_url(source, password_env)
        if source.get_backend_name() in ("sqlite", "duckdb") and not create:
            existing_file(source.database or "")
    elif not isinstance(source, Engine | URL):
        source = _file_url(Path(source).expanduser(), create)
    with engine_for(source) as engine:
        if engine.dialect.name not in ("duckdb", "sqlite"):  # a file may be locked for a moment
            connect(engine).close()
        yield engine


def dialect_of(engine: Engine) -> Dialect | None:
    """Of an Engine that has connected; None for a database in which the product runs no SQL of its own."""
    name = "mariadb" if getattr(engine.dialect, "is_mariadb", False) else engine.dialect.name
    return DIALECTS[name] if name in _NATIVE else None


def _file_url(path: Path, create: bool) -> URL:
    if create and not path.exists():
        return URL.create("duckdb" if path.suffix.lower() in (".duckdb", ".ddb") else "sqlite", database=str(path))
    if existing_file(path).suffix.lower() != ".duckdb" and is_sqlite_file(path):
        return URL.create("sqlite", database=str(path))
    if path.suffix.lower() in SUFFIXES:
        raise UsageError(f"{path} is a data file, not a database. Give a URL, or a DuckDB or SQLite file.")
    return URL.create("duckdb", database=str(path))
