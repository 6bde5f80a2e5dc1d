"""Finding out what already goes by a name."""

from dataclasses import dataclass
from typing import Any, Protocol

from medtree_sql.errors import UsageError
from medtree_sql.registry.engines import TRAITS, statement
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.names import split_table_name
from medtree_sql.sql.render import Sql


class Reader(Protocol):
    @property
    def dialect(self) -> Dialect: ...

    def rows(self, query: Sql) -> list[tuple[Any, ...]]: ...


@dataclass(frozen=True)
class Relation:
    path: tuple[str, ...]
    definition: str | None  # None: not a view. Empty: this account may not read it.
    settings: Sql | None = None


def new_path(name: str, dialect: Dialect) -> tuple[str, ...]:
    """The parts of the name of a view or table to be made, if the engine would keep them as they are."""
    path = split_table_name(name)
    most, unit = TRAITS[dialect.name].longest_name
    if not name.isprintable() or any(part != part.strip() for part in path):
        raise UsageError(f"The name {name!r} has padding or a control character. Choose another.")
    if len(name) > 200 or any(len(part.encode() if unit == "bytes" else part) > most for part in path):
        raise UsageError(f"The name {name!r} is too long: {dialect.name} keeps {most} {unit}. Choose a shorter one.")
    if len(path) > (1 if dialect.name == "sqlite" else 2):
        raise UsageError(f'The name {name!r} has too many parts for {dialect.name}. Put "quotes" around a dot.')
    if path[-1].lower().startswith("medtree_"):
        raise UsageError(f"Names that start with medtree_ are kept for the registry. Choose another than {name!r}.")
    return path


def find(reader: Reader, path: tuple[str, ...]) -> Relation | None:
    """The table or view that a statement would reach by this name."""
    dialect = reader.dialect
    if dialect.name == "spark":
        return _find_in_spark(reader, path)
    schema = dialect.text_literal(path[0]) if len(path) > 1 else None
    rows = reader.rows(statement("find", dialect, schema=schema, name=dialect.text_literal(path[-1])))
    if not rows:
        return None
    place, name, definition, settings = rows[0]
    return Relation((place, name) if place else (name,), definition, Sql(settings) if settings else None)


def _find_in_spark(reader: Reader, path: tuple[str, ...]) -> Relation | None:
    """Spark has no catalog tables, only SHOW commands."""
    within = f" IN {reader.dialect.path(path[:-1])}" if path[:-1] else ""
    for kind in ("VIEWS", "TABLES"):
        for schema, name, temporary in reader.rows(Sql(f"SHOW {kind}{within}")):
            if name.lower() == path[-1].lower():
                if kind == "TABLES" or temporary:
                    return Relation((name,) if temporary else (schema, name), None)
                shown = reader.rows(Sql(f"SHOW CREATE TABLE {reader.dialect.path((schema, name))}"))
                return Relation((schema, name), shown[0][0])
    return None


def join_table_name(path: tuple[str, ...]) -> str:
    """The inverse of `split_table_name`."""
    return ".".join('"' + part.replace('"', '""') + '"' if "." in part or '"' in part else part for part in path)
