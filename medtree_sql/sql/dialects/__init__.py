"""The dialects by name."""

from medtree_sql.errors import UsageError, suggest
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.dialects.duckdb import DuckDB
from medtree_sql.sql.dialects.postgresql import PostgreSQL

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (DuckDB(), PostgreSQL())}


def dialect_named(name: str) -> Dialect:
    if name.lower() not in DIALECTS:
        raise UsageError(f"Unknown dialect {name!r}. {suggest(name, DIALECTS, 'dialect')}")
    return DIALECTS[name.lower()]
