"""One connection holding one snapshot. Every statement passes through here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Any, TextIO
from uuid import uuid4

import numpy as np

from medtree_sql.columns import Column, find_column
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql

Arrays = dict[str, np.ndarray]
# int32, int64 and float64 arrays (NaN is NULL), lists of bytes, or lists of str.
Upload = Mapping[str, np.ndarray | list[bytes] | list[str]]


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    sql: Sql  # goes after FROM, and takes an alias
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    row_number: Sql | None = None  # counts the rows from 0 in a fixed order, where the engine has one

    def column(self, name: str) -> Column:
        return find_column(name, self.columns, self.name)


@dataclass
class Usage:
    statements: int = 0
    rows_fetched: int = 0


class Session(ABC):
    dialect: Dialect
    # False without the right to make temporary tables: `store` then returns a subquery.
    can_store = True

    def __init__(self, log: TextIO | None) -> None:
        self.usage = Usage()
        self._log = log
        self._scratch_names = (Sql(f"medtree_{token}_{number}") for token in [uuid4().hex[:8]] for number in count(1))
        self._scratch: set[Sql] = set()

    def execute(self, statement: Sql) -> None:
        with self._traced(statement):
            self._execute(statement)

    def rows(self, query: Sql) -> list[tuple[Any, ...]]:
        """A small result, as Python values."""
        with self._traced(query):
            rows = self._rows(query)
        self.usage.rows_fetched += len(rows)
        return rows

    def arrays(self, query: Sql) -> Arrays:
        """A numeric result by column name. A column may come as integers or as floats; NULL is NaN."""
        with self._traced(query):
            columns = self._arrays(query)
        self.usage.rows_fetched += len(next(iter(columns.values())))
        return columns

    def store(self, query: Sql) -> Sql:
        """A relation with the query's rows: a temporary table if there may be one."""
        if not self.can_store:
            return self._subquery(query)
        return self._new_scratch(lambda name: self._store(name, query))

    def upload(self, columns: Upload) -> Sql:
        """A relation with these columns, for joining on the first, which is unique unless it is text or a float."""
        if not self.can_store:
            return self._subquery(self._values(columns))
        return self._new_scratch(lambda name: self._upload(name, columns))

    def drop(self, *relations: Sql) -> None:
        """Free relations from `store` and `upload` early; closing the session frees the rest."""
        for relation in self._scratch.intersection(relations):
            self._scratch.remove(relation)
            self._drop(relation)

    @abstractmethod
    def table(self, name: str | None) -> Table:
        """Describe a table or view; None means the only one."""

    def _new_scratch(self, create: Callable[[Sql], None]) -> Sql:
        name = next(self._scratch_names)
        self._scratch.add(name)
        create(name)
        return name

    @contextmanager
    def _traced(self, statement: Sql) -> Iterator[None]:
        self.usage.statements += 1
        if self._log:
            self._log.write(f"{statement};\n")
            self._log.flush()
        started = perf_counter()
        with self._explained(statement):
            yield
        if self._log:
            self._log.write(f"-- {perf_counter() - started:.3f} s\n\n")

    def _subquery(self, query: Sql) -> Sql:
        return Sql(f"({query})")

    def _store(self, name: Sql, query: Sql) -> None:
        self.execute(Sql(f"CREATE TEMPORARY TABLE {name} AS\n{query}"))

    def _upload(self, name: Sql, columns: Upload) -> None:
        self._store(name, self._values(columns))

    def _drop(self, name: Sql) -> None:
        self.execute(Sql(f"DROP TABLE IF EXISTS {name}"))

    def _values(self, columns: Upload) -> Sql:
        """A SELECT that spells the columns out."""
        raise NotImplementedError

    @abstractmethod
    @contextmanager
    def _explained(self, statement: Sql) -> Iterator[None]:
        """Turn the driver's failures into DatabaseError, and cancel the statement on Ctrl-C or timeout."""

    @abstractmethod
    def _execute(self, statement: Sql) -> None: ...

    @abstractmethod
    def _rows(self, query: Sql) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _arrays(self, query: Sql) -> Arrays: ...
