"""The dialects by name."""

from medtree_sql.errors import UsageError, suggest
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.dialects.duckdb import DuckDB
from medtree_sql.sql.dialects.mssql import SQLServer
from medtree_sql.sql.dialects.mysql import MariaDB, MySQL
from medtree_sql.sql.dialects.oracle import Oracle
from medtree_sql.sql.dialects.postgresql import PostgreSQL
from medtree_sql.sql.dialects.spark import Spark
from medtree_sql.sql.dialects.sqlite import SQLite

DIALECTS: dict[str, Dialect] = {
    kind.name: kind() for kind in (DuckDB, PostgreSQL, MariaDB, MySQL, SQLite, Spark, SQLServer, Oracle)
}


def dialect_named(name: str) -> Dialect:
    if name.lower() not in DIALECTS:
        raise UsageError(f"Unknown dialect {name!r}. {suggest(name, DIALECTS, 'dialect')}")
    return DIALECTS[name.lower()]
