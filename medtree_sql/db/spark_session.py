"""Spark SQL, through a SparkSession or Spark Connect. It has no snapshots, so a change is detected instead."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TextIO
from uuid import uuid4

import pyarrow as pa
lazy from pyspark.sql.connect.client.retries import DefaultPolicy

from medtree_sql.columns import Column, ColumnHints, ColumnType
from medtree_sql.config import SourceOptions
from medtree_sql.db.catalog import find_table
from medtree_sql.db.failures import worded
from medtree_sql.db.session import Arrays, Batches, Session, Table, Upload, arrow_table
from medtree_sql.errors import DatabaseError, MedtreeError, UsageError
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.names import split_table_name
from medtree_sql.sql.render import Sql, joined

_TYPES: dict[str, ColumnType] = {
    r"(tiny|small|big)?int|decimal\(\d+,0\)": "integer",
    r"float|double|decimal.*": "real",
    r"string.*|(var)?char.*": "text",
    r"boolean": "boolean",
    r"date|timestamp.*": "date",
}


@contextmanager
def spark_for(source: Any) -> Iterator[tuple[Any, str]]:
    """The caller's SparkSession, or a new one at a Connect URL; and a name for it that holds no token."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas.*")
        if not isinstance(source, str):
            yield source, "Spark"
            return
        try:
            from pyspark.sql.connect.session import SparkSession
        except ImportError:
            raise MedtreeError('The driver for Spark is not installed. Run: pip install "medtree-sql[spark]"') from None
        address = re.match(r"sc://[^/;@]+(?=/|$)", source)
        try:
            spark = SparkSession.builder.remote(source).create() if address else None
        except ValueError, TypeError:
            spark = None
        if not spark or not address:
            raise UsageError("That is not a Spark Connect URL. Write sc://host:15002, or sc://host:15002/;token=...")
        # By default an unreachable server is tried for ten minutes.
        spark.client.set_retry_policies([DefaultPolicy(max_retries=3)])
        try:
            yield spark, address[0]
        finally:
            with suppress(Exception):
                spark.stop()


class SparkSession(Session):
    dialect = dialect_named("spark")

    def __init__(self, spark: Any, name: str, options: SourceOptions, log: TextIO | None) -> None:
        super().__init__(options, log)
        self._spark, self._name = spark, name
        self._tag = f"medtree-{uuid4().hex}"
        # A classic session's own tags cannot be cancelled from another thread, but its context's can.
        context = vars(spark).get("_sc")
        self._add_tag = context.addJobTag if context else spark.addTag
        self._cancel_tag = context.cancelJobsWithTag if context else spark.interruptTag
        self._frames: dict[Sql, Any] = {}

    @contextmanager
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> Iterator[Table]:
        # A tag belongs to the thread that runs the statements, so cancelling by it spares the caller's other jobs.
        self._wait(lambda: self._add_tag(self._tag))
        table = self.table(name)
        try:
            with self._unchanged(table, hints):
                yield table
        finally:
            with suppress(DatabaseError):
                self.drop(*self._scratch)

    def table(self, name: str | None) -> Table:
        schema = split_table_name(name)[:-1] if name else ()
        found = self.rows(Sql(f"SHOW TABLES IN {self.dialect.path(schema)}" if schema else "SHOW TABLES"))
        paths = [(table,) if temporary else (*(schema or (home,)), table) for home, table, temporary in found]
        path = find_table(name, paths, sorted(paths, key=len))
        relation = self.dialect.path(path)
        types = self.run(Sql(f"SELECT * FROM {relation} LIMIT 0"), lambda query: self._spark.sql(query).dtypes)
        return Table(name or path[-1], relation, tuple(Column(c, _column_type(type)) for c, type in types), path=path)

    def _fingerprint(self, columns: list[Sql]) -> Sql:
        return Sql(f"SUM(CAST(hash({joined(columns)}) AS BIGINT))")

    def _failure(self, error: Exception) -> DatabaseError | None:
        if not type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            return None
        text = str(error).split("\n\tat ")[0].split("JVM stacktrace")[0].split(";\n")[0]
        return worded(text, self._name, [])

    def _cancel(self) -> None:
        self._cancel_tag(self._tag)

    def _execute(self, statement: Sql) -> None:
        self._spark.sql(statement)

    def _rows(self, query: Sql) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._spark.sql(query).collect()]

    def _arrays(self, query: Sql) -> Arrays:
        result = self._spark.sql(query).toArrow()
        return {
            name: (column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column).to_numpy().copy()
            for name, column in zip(result.column_names, result.columns, strict=True)
        }

    def _batches(self, query: Sql, size: int) -> Batches:
        rows = self._spark.sql(query).toLocalIterator()
        while batch := list(islice(rows, size)):
            yield batch

    def _store(self, name: Sql, query: Sql) -> None:
        # Unlike CACHE TABLE, a checkpoint forgets how it was made, so plans do not grow with each level.
        self._frames[name] = self.run(query, lambda _: self._spark.sql(query).localCheckpoint())
        self.run(Sql(f"-- kept as {name}"), lambda _: self._frames[name].createTempView(name))

    def _upload(self, name: Sql, columns: Upload) -> None:
        rows = arrow_table(columns)
        note = Sql(f"-- {len(rows)} rows uploaded as {name}")
        self.run(note, lambda _: self._spark.createDataFrame(rows).hint("broadcast").createTempView(name))

    def _drop(self, name: Sql) -> None:
        self.execute(Sql(f"DROP VIEW IF EXISTS {name}"))
        # Connect frees a checkpoint with its last reference. A classic session would wait for Java's collector.
        frame = self._frames.pop(name, None)
        if frame is not None and "_jdf" in vars(frame):
            self._wait(lambda: frame._jdf.queryExecution().logical().rdd().unpersist(False))


def _column_type(name: str) -> ColumnType:
    return next((type for pattern, type in _TYPES.items() if re.fullmatch(pattern, name)), "other")
