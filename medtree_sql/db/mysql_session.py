"""MariaDB and MySQL.

Filling a temporary table ignores a snapshot and locks the rows read, except under READ COMMITTED. So an account that
may make one copies the needed columns in a single statement. Any other holds a snapshot and uses subqueries.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TextIO

import numpy as np
from sqlalchemy import Connection

from medtree_sql.columns import Column, ColumnHints, ColumnType
from medtree_sql.config import SourceOptions
from medtree_sql.db.catalog import find_table
from medtree_sql.db.connecting import dialect_of
from medtree_sql.db.session import Batches, Table, Upload, upload_kind
from medtree_sql.db.sqlalchemy_session import SQLAlchemySession, cells
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.render import Sql, joined, render

_TYPES: dict[ColumnType, set[str]] = {
    "integer": {"tinyint", "smallint", "mediumint", "int", "bigint", "year"},
    "real": {"float", "double", "decimal"},
    "text": {"char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "uuid"},
    "date": {"date", "datetime", "timestamp"},
}
_UPLOAD_TYPES = {"int32": "INT", "int64": "BIGINT", "float64": "DOUBLE"}
# Modes that change how a caller's `where` is read are kept. The rest would turn warnings into errors.
_KEPT_MODES = {"ANSI_QUOTES", "PIPES_AS_CONCAT", "NO_BACKSLASH_ESCAPES"}
# For stored rows and for small uploads. The first pair is several times faster, but a hosted server may forbid it.
_ENGINES = (("MyISAM", "MEMORY"), ("InnoDB", "InnoDB"))
_SCRATCH_NAME = re.compile(r"medtree_[0-9a-f]{8}_\d+")
_SMALL_BYTES = 64 << 20
_STATEMENT_CHARACTERS = 1_000_000
_KEY_CHARACTERS = 240


class MySQLSession(SQLAlchemySession):
    def __init__(self, connection: Connection, options: SourceOptions, log: TextIO | None) -> None:
        super().__init__(connection, options, log)
        dialect = dialect_of(connection.engine)
        assert dialect
        self.dialect = dialect
        self._id = 0
        self._named: dict[Sql, Sql] = {}

    @contextmanager
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> Iterator[Table]:
        self.connection.execution_options(isolation_level="AUTOCOMMIT")
        # Our settings must not go back into a caller's pool, and closing for good drops the temporary tables.
        self.connection.detach()
        ((self._id, modes),) = self.rows(Sql("SELECT CONNECTION_ID(), @@sql_mode"))
        kept = ",".join(sorted(_KEPT_MODES.intersection(modes.split(",")) | {"NO_UNSIGNED_SUBTRACTION"}))
        self.execute(render("engines/mysql/settings", self.dialect, modes=kept))
        table = self.table(name)
        self.can_store = scratch and self._may_store(table)
        if self.can_store:
            needed = table.needed(hints)
            listed = joined(self.dialect.ident(column.name) for column in needed)
            copy = self.store(Sql(f"SELECT {listed} FROM {table.sql}"))
            yield self._with_flags(table.narrowed(copy, hints), hints)
            return
        self.execute(Sql("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        self.execute(Sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"))
        # Only InnoDB keeps old rows, and a view may read anything.
        with nullcontext() if self._storage == "InnoDB" else self._unchanged(table, hints):
            yield self._with_flags(table, hints)

    def table(self, name: str | None) -> Table:
        found = self.rows(render("engines/mysql/tables", self.dialect))
        path = find_table(name, [row[:2] for row in found], [row[:2] for row in found if row[2]])
        self._storage = next(row[3] for row in found if row[:2] == path)
        described = self.rows(Sql(f"SHOW COLUMNS FROM {self.dialect.path(path)}"))
        columns = tuple(Column(row[0], _column_type(row[1])) for row in described)
        key = tuple(row[0] for row in described if row[3] == "PRI")
        return Table(name or path[-1], self.dialect.path(path), columns, key, path=path)

    def _may_store(self, table: Table) -> bool:
        self.execute(Sql("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"))
        for engines in _ENGINES:
            self._engine, self._small_engine = engines
            try:
                self.execute(Sql(f"USE {self.dialect.ident(table.path[0])}"))
                # This also fails where the binary log records statements, which READ COMMITTED cannot serve.
                self.drop(self.store(Sql(f"SELECT 1 AS one FROM {table.sql} LIMIT 1")), self.upload({"one": ["1"]}))
                return True
            except DatabaseError:
                if self.connection.invalidated or self._stopped:
                    raise
        return False

    def _with_flags(self, table: Table, hints: ColumnHints) -> Table:
        """BOOLEAN is only another name for TINYINT(1), which may hold any small number."""
        flags = [column for column in table.needed(hints) if column.type == "boolean"]
        if not flags:
            return table
        tests = (f"MAX({self.dialect.flag(self.dialect.ident(column.name))} NOT IN (0, 1))" for column in flags)
        (found,) = self.rows(Sql(f"SELECT {', '.join(tests)} FROM {table.sql}"))
        return table.retyped({column.name: "integer" for column, other in zip(flags, found, strict=True) if other})

    def _fingerprint(self, columns: list[Sql]) -> Sql:
        return Sql(f"SUM(CRC32(CONCAT_WS(',', {', '.join(f'QUOTE(CAST({c} AS BINARY))' for c in columns)})))")

    def _cancel(self) -> None:
        with self.connection.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {self._id}")

    def subquery(self, query: Sql) -> Sql:
        """Without temporary tables, a WITH query: planning nested subqueries takes exponential time."""
        if self.can_store:
            return super().subquery(query)
        name = next(self._scratch_names)
        # A LIMIT has it built once. Merged into its reader, a chain of joins is run again for each pack of predictors.
        self._named[name] = query if re.search(r"\bLIMIT \d+$", query) else Sql(f"{query}\n{self.dialect.fence}")
        return name

    def run[Result](self, statement: Sql, work: Callable[[Sql], Result]) -> Result:
        return super().run(self._with_named(statement), work)

    def _batches(self, query: Sql, size: int) -> Batches:
        return super()._batches(self._with_named(query), size)

    def _with_named(self, query: Sql) -> Sql:
        used, definitions = set(_SCRATCH_NAME.findall(query)), []
        for name, definition in reversed(self._named.items()):
            if name in used:
                used.update(_SCRATCH_NAME.findall(definition))
                definitions.append(f"{name} AS (\n{definition}\n)")
        if not definitions:
            return query
        rest = f",\n{query.removeprefix('WITH ')}" if query.startswith("WITH ") else f"\n{query}"
        return Sql(f"WITH {', '.join(reversed(definitions))}{rest}")

    def _store(self, name: Sql, query: Sql) -> None:
        self._create(name, f"ENGINE = {self._engine} AS\n{query}")

    def _upload(self, name: Sql, columns: Upload) -> None:
        types = {column: self._upload_type(values) for column, values in columns.items()}
        first = next(iter(columns))
        key = f"{first}({_KEY_CHARACTERS})" if types[first].startswith("MEDIUM") else first
        # A row in memory is as wide as its widest values, and cannot hold a blob.
        width = sum(8 if isinstance(values, np.ndarray) else 4 * _longest(values) for values in columns.values())
        is_small = width * len(columns[first]) < _SMALL_BYTES and not any("MEDIUM" in type for type in types.values())
        listed = ", ".join(f"{column} {type}" for column, type in types.items())
        self._create(name, f"({listed}, KEY ({key})) ENGINE = {self._small_engine if is_small else self._engine}")
        waiting: list[str] = []
        size = 0
        for row in self._spelt_rows(columns):
            if size + len(row) > _STATEMENT_CHARACTERS and waiting:
                self.execute(Sql(f"INSERT INTO {name} VALUES {', '.join(waiting)}"))
                waiting, size = [], 0
            waiting.append(row)
            size += len(row)
        if waiting:
            self.execute(Sql(f"INSERT INTO {name} VALUES {', '.join(waiting)}"))

    def _create(self, name: Sql, definition: str) -> None:
        self.execute(Sql(f"CREATE TEMPORARY TABLE {name} {definition}"))

    def _drop(self, name: Sql) -> None:
        self.execute(Sql(f"DROP TEMPORARY TABLE IF EXISTS {name}"))

    def _upload_type(self, values: Any) -> str:
        kind = upload_kind(values)
        if kind in _UPLOAD_TYPES:
            return _UPLOAD_TYPES[kind]
        longest = _longest(values)
        short = longest <= _KEY_CHARACTERS
        if kind == "bytes":
            return f"VARBINARY({longest})" if short else "MEDIUMBLOB"
        return f"{f'VARCHAR({longest})' if short else 'MEDIUMTEXT'} COLLATE {self.dialect.exact_collation}"

    def _values(self, columns: Upload) -> Sql:
        rows = self._spelt_rows(columns)
        casts = {"str": self.dialect.text, "float64": self.dialect.double}
        typed = {Sql(name): casts.get(upload_kind(values), Sql)(Sql(name)) for name, values in columns.items()}
        if self.dialect.name == "mysql":
            rows = [Sql(f"ROW{row}") for row in rows]
        return render("engines/mysql/values", self.dialect, columns=typed, rows=rows)

    def _spelt_rows(self, columns: Upload) -> list[Sql]:
        return [Sql(f"({','.join(map(self._spelt, row))})") for row in zip(*map(cells, columns.values()), strict=True)]

    def _spelt(self, value: Any) -> str:
        if isinstance(value, bytes):
            return f"x'{value.hex()}'"
        if isinstance(value, str):
            return f"_utf8mb4 x'{value.encode().hex()}'"
        if isinstance(value, float):
            # The servers have no infinity, and no column can hold more than this.
            return self.dialect.double_literal(max(-1.7976931348623157e308, min(value, 1.7976931348623157e308)))
        return "NULL" if value is None else str(value)


def _longest(values: Any) -> int:
    return max(map(len, cells(values)), default=1)


def _column_type(declared: str) -> ColumnType:
    if declared.startswith(("bit(1)", "tinyint(1)")):
        return "boolean"
    name = declared.replace("(", " ").split()[0]
    if name == "decimal" and ",0)" in declared:
        return "integer"
    return next((type for type, names in _TYPES.items() if name in names), "other")
