"""One connection holding one snapshot. Every statement passes through here."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from math import inf
from threading import RLock
from time import monotonic
from typing import Any, TextIO
from uuid import uuid4

import numpy as np
import pyarrow as pa

from medtree_sql.columns import Column, ColumnHints, ColumnType, find_column, match_name
from medtree_sql.config import SourceOptions
from medtree_sql.db.threads import Threaded
from medtree_sql.errors import DatabaseError, MedtreeError
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql

Arrays = dict[str, np.ndarray]
Batches = Iterator[Sequence[Sequence[Any]]]
# int32, int64 and float64 arrays (NaN is NULL), Arrow arrays of bytes, or lists of str.
Upload = Mapping[str, np.ndarray | pa.Array | list[str]]

BATCH_CELLS = 500_000
_CANCEL_TRIES = 20


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    sql: Sql  # goes after FROM, and takes an alias
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    row_number: Sql | None = None  # counts the rows from 0 in a fixed order, where the engine has one
    path: tuple[str, ...] = ()  # as a stored view should name it
    codes: frozenset[str] = frozenset()  # columns that the source itself marks as codes, whatever their type
    absent: frozenset[str] = frozenset()  # columns that were not needed, and that `sql` lacks
    in_dictionaries: bool = False  # as a DuckDB file stores text that repeats

    @property
    def present(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.name not in self.absent)

    def narrowed(self, sql: Sql, hints: ColumnHints) -> Table:
        """As a relation that holds only the needed columns."""
        absent = {column.name for column in self.columns} - {column.name for column in self.needed(hints)}
        return replace(self, sql=sql, absent=frozenset(absent))

    def column(self, name: str) -> Column:
        return find_column(name, self.columns, self.name)

    def needed(self, hints: ColumnHints) -> tuple[Column, ...]:
        """The columns that a command may read, and never none."""
        if hints.needed is None:
            return self.columns
        names = [column.name for column in self.columns]
        wanted = {match_name(name, names) for name in hints.needed}.union(self.primary_key)
        return tuple(column for column in self.columns if column.name in wanted) or self.columns[:1]

    def retyped(self, types: Mapping[str, ColumnType]) -> Table:
        return replace(self, columns=tuple(Column(c.name, types.get(c.name, c.type)) for c in self.columns))


@dataclass
class Usage:
    statements: int = 0
    rows_fetched: int = 0


def upload_kind(values: Any) -> str:
    """int32, int64, float64, bytes or str."""
    if isinstance(values, np.ndarray):
        return str(values.dtype)
    return "bytes" if isinstance(values, pa.Array) else "str"


def arrow_table(columns: Upload) -> pa.Table:
    def array(values: Any) -> pa.Array:
        kind = upload_kind(values)
        return values if kind == "bytes" else pa.array(values, pa.string() if kind == "str" else None, from_pandas=True)

    return pa.table({name: array(values) for name, values in columns.items()})


class Session(Threaded):
    dialect: Dialect
    # False without the right to make temporary tables: `store` then returns a subquery.
    can_store = True

    def __init__(self, options: SourceOptions, log: TextIO | None) -> None:
        super().__init__(options.timeout)
        self.usage = Usage()
        self._log = log
        self._scratch_names = (Sql(f"medtree_{token}_{number}") for token in [uuid4().hex[:8]] for number in count(1))
        self._scratch: set[Sql] = set()
        self._stopped = False  # a statement was cancelled
        self._turn = RLock()  # threads of `overlapped` take turns at the connection

    @abstractmethod
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> AbstractContextManager[Table]:
        """Hold one state of a table. `scratch` says whether temporary tables would be of use."""

    @abstractmethod
    def table(self, name: str | None) -> Table:
        """Describe a table or view; None means the only one."""

    def version(self) -> str:
        return str(self.rows(Sql(f"SELECT {self.dialect.version}"))[0][0]).split()[0].removeprefix("v")

    def execute(self, statement: Sql) -> None:
        self.run(statement, self._execute)

    def rows(self, query: Sql) -> list[tuple[Any, ...]]:
        """A small result, as Python values."""
        rows = self.run(query, self._rows)
        self.usage.rows_fetched += len(rows)
        return rows

    def arrays(self, query: Sql) -> Arrays:
        """A numeric result by column name. A column may come as integers or as floats; NULL is NaN."""
        columns = self.run(query, self._arrays)
        self.usage.rows_fetched += len(next(iter(columns.values())))
        return columns

    def batches(self, query: Sql, width: int) -> Batches:
        """A large result of `width` columns, a part at a time."""
        parts = self._batches(query, BATCH_CELLS // width)
        part = self.run(query, lambda _: next(parts, None))
        while part is not None:
            self.usage.rows_fetched += len(part)
            yield part
            part = self._explained(lambda: next(parts, None))

    def store(self, query: Sql) -> Sql:
        """A relation with the query's rows: a temporary table if there may be one."""
        if not self.can_store:
            return self.subquery(query)
        return self._new_scratch(lambda name: self._store(name, query))

    def store_summed(self, query: Sql) -> Sql:
        """As `store`, for the one long GROUP BY of the whole source."""
        return self.store(query)

    def subquery(self, query: Sql) -> Sql:
        """A relation that is worked out where it is read. With `can_store`, it is the query in parentheses."""
        return Sql(f"({query})")

    def for_branches(self, relation: Sql, count: int) -> Sql:
        """The relation as best read by each of so many aggregating branches of one query."""
        return relation

    def upload(self, columns: Upload) -> Sql:
        """A relation with these columns, for joining on the first."""
        if not self.can_store:
            return Sql(f"({self._values(columns)})")
        return self._new_scratch(lambda name: self._upload(name, columns))

    def drop(self, *relations: Sql) -> None:
        """Free relations from `store` and `upload` early; closing the session frees the rest."""
        with self._turn:
            for relation in self._scratch.intersection(relations):
                self._scratch.remove(relation)
                self._drop(relation)

    # Running one statement

    def run[Result](self, statement: Sql, work: Callable[[Sql], Result]) -> Result:
        """Hand a statement to the driver, with the log, the timeout, Ctrl-C and errors seen to."""
        with self._turn:
            if self._abandoned.is_set():
                raise CancelledError
            self.usage.statements += 1
            self._record(f"{statement};\n")
            started = monotonic()
            result = self._explained(lambda: work(statement))
            self._record(f"-- {monotonic() - started:.3f} s\n\n")
        return result

    def _record(self, text: str) -> None:
        if self._log:
            try:
                self._log.write(text)
                self._log.flush()
            except OSError as error:
                log, self._log = self._log, None
                with suppress(OSError):
                    log.close()
                raise MedtreeError(f"Cannot write the SQL log: {error.strerror}. Choose another path.") from None

    def _explained[Result](self, work: Callable[[], Result]) -> Result:
        try:
            return self._wait(work)
        except Exception as error:
            if not (failure := self._failure(error)):
                raise
        raise failure  # outside the handler, so that it keeps no link to the driver's error

    def _wait[Result](self, work: Callable[[], Result]) -> Result:
        """Drivers block where Ctrl-C cannot reach, so another thread runs them while this one watches."""
        if self._unwatched:
            return work()
        deadline = monotonic() + (self._timeout or inf)
        running = self._worker.submit(work)
        try:
            while not wait([running], min(0.1, deadline - monotonic())).done:
                if self._abandoned.is_set():
                    raise CancelledError
                if monotonic() >= deadline:
                    raise self._timed_out()
        except BaseException:
            self._stop(running)
            raise
        return running.result()

    def _stop(self, running: Future[Any]) -> None:
        self._stopped = True
        # A request that arrives before its statement has started is lost, so it is repeated.
        for _ in range(_CANCEL_TRIES):
            with suppress(Exception):
                self._cancel()
            if wait([running], 0.5).done:
                return

    def _timed_out(self) -> DatabaseError:
        self._stopped = True
        return DatabaseError(f"A statement ran for over {self._timeout:g} s and was cancelled. Raise the timeout.")

    # Where the engine has no snapshot

    @contextmanager
    def _unchanged(self, table: Table, hints: ColumnHints) -> Iterator[None]:
        columns = [self.dialect.ident(column.name) for column in table.needed(hints) if column.type != "other"]
        query = Sql(f"SELECT COUNT(*), {self._fingerprint(columns or [Sql(1)])} FROM {table.sql}")
        before = self.rows(query)
        changed = DatabaseError(
            f"{table.name} changed while it was being read, and it has no snapshots. "
            "Try again when nothing is writing to it, or read a copy."
        )
        try:
            yield
        except Exception:
            # Two mixed states can make anything fail, and then the change is the cause to report.
            after = before
            if not self._stopped:
                with suppress(DatabaseError):
                    after = self.rows(query)
            if after != before:
                raise changed from None
            raise
        if self.rows(query) != before:
            raise changed

    def _fingerprint(self, columns: list[Sql]) -> Sql:
        """An aggregate that changes with any value."""
        raise NotImplementedError

    # Scratch relations

    def _new_scratch(self, create: Callable[[Sql], None]) -> Sql:
        with self._turn:
            name = next(self._scratch_names)
            self._scratch.add(name)
            create(name)
        return name

    def _store(self, name: Sql, query: Sql) -> None:
        self.execute(Sql(f"CREATE TEMPORARY TABLE {name} AS\n{query}"))

    def _upload(self, name: Sql, columns: Upload) -> None:
        self._store(name, self._values(columns))

    def _drop(self, name: Sql) -> None:
        self.execute(Sql(f"DROP TABLE IF EXISTS {name}"))

    def _values(self, columns: Upload) -> Sql:
        """A SELECT that spells the columns out."""
        raise NotImplementedError

    # The driver

    @abstractmethod
    def _failure(self, error: Exception) -> DatabaseError | None:
        """The error in words, if it is the driver's."""

    @abstractmethod
    def _execute(self, statement: Sql) -> None: ...

    @abstractmethod
    def _rows(self, query: Sql) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _arrays(self, query: Sql) -> Arrays: ...

    def _batches(self, query: Sql, size: int) -> Batches:
        raise NotImplementedError
