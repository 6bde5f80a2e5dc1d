"""PostgreSQL: one REPEATABLE READ transaction, whose rollback also removes every temporary table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.db.catalog import find_table
from medtree_sql.db.session import Table, Upload, upload_kind
from medtree_sql.db.sqlalchemy_session import SQLAlchemySession, cells
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.render import Sql, render

_SETTINGS = {
    "application_name": "medtree",
    "client_encoding": "UTF8",
    "extra_float_digits": "3",
    "jit": "off",
    "work_mem": "128MB",
    # The planner cannot guess how few groups there are, and would sort, or loop over uploaded rules.
    "enable_sort": "off",
    "enable_mergejoin": "off",
    "enable_nestloop": "off",
    "parallel_tuple_cost": "0.005",
    "default_statistics_target": "10",
    "synchronize_seqscans": "off",
    "cursor_tuple_fraction": "1",
}
_TYPES = {"int32": "int4", "int64": "int8", "float64": "float8", "bytes": "bytea", "str": "text"}


class PostgreSQLSession(SQLAlchemySession):
    dialect = dialect_named("postgresql")
    _loops = False

    @contextmanager
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> Iterator[Table]:
        self.connection.execution_options(isolation_level="REPEATABLE READ")
        # Our settings must not go back into a caller's pool.
        self.connection.detach()
        table = self.table(name)
        ((may_store, may_lock),) = self.rows(render("engines/postgresql/rights", self.dialect, table=table.sql))
        self.can_store = may_store and scratch
        self.connection.rollback()
        if may_lock:
            # The lock that any SELECT takes, but before the snapshot: TRUNCATE would empty the table even for us.
            self.execute(Sql(f"LOCK TABLE {table.sql} IN ACCESS SHARE MODE"))
        self.execute(render("engines/postgresql/settings", self.dialect, settings=_SETTINGS))
        yield table

    def table(self, name: str | None) -> Table:
        found = self.rows(render("engines/postgresql/tables", self.dialect))
        path = find_table(name, [row[:3] for row in found], [row[:3] for row in found if row[3]])[1:]
        relation = self.dialect.path(path)
        described = self.rows(render("engines/postgresql/columns", self.dialect, table=relation))
        readable = [row for row in described if row[3]]
        if not readable:
            raise DatabaseError(f"This account may not read {'.'.join(path)}. Ask for SELECT on it.")
        key = [row for row in described if row[2]]
        return Table(
            name or path[-1],
            relation,
            tuple(Column(*row[:2]) for row in readable),
            tuple(row[0] for row in key) if all(row[3] for row in key) else (),
            path=path,
        )

    def run[Result](self, statement: Sql, work: Callable[[Sql], Result]) -> Result:
        # Scoring needs nested loops. Forbidding them there adds a cost per row that swamps every other choice.
        if (scores := "CROSS JOIN LATERAL" in statement) != self._loops:
            self._loops = scores
            super().run(Sql(f"SET LOCAL enable_nestloop = {scores}"), self._execute)
        return super().run(statement, work)

    def store_summed(self, query: Sql) -> Sql:
        # Only this statement repays compiling. The others are short, and their costs are much overestimated.
        self.execute(Sql("SET LOCAL jit TO DEFAULT"))
        relation = self.store(query)
        self.execute(Sql("SET LOCAL jit = off"))
        return relation

    def _cancel(self) -> None:
        self._driver.cancel()

    def _store(self, name: Sql, query: Sql) -> None:
        super()._store(name, query)
        self.execute(Sql(f"ANALYZE {name}"))

    def _values(self, columns: Upload) -> Sql:
        arrays = (
            f"{self.dialect.text_literal('{' + ','.join(map(_element, cells(values))) + '}')}"
            f"::{_TYPES[upload_kind(values)]}[]"
            for values in columns.values()
        )
        return Sql(f"SELECT * FROM unnest({', '.join(arrays)}) AS v({', '.join(columns)})")


def _element(value: Any) -> str:
    if isinstance(value, bytes):
        return f"\\\\x{value.hex()}"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else repr(value)
