"""The one connection that changes a database, and the locks that keep two commands apart."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import filelock
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from medtree_sql.db.connecting import connect, dialect_of
from medtree_sql.db.failures import explain
from medtree_sql.errors import DatabaseError, MedtreeError
from medtree_sql.registry.engines import TRAITS, statement
from medtree_sql.sql.render import Sql


class BusyError(MedtreeError):
    """Another command holds the lock."""


class Link:
    """On a server, locks and writes share one session, so a write cannot outlive its lock.

    A file is open only while it is written, so that readers can use it during a long job.
    """

    def __init__(self, engine: Engine, wait: int, log: Path | None = None) -> None:
        if not (dialect := dialect_of(engine)):
            raise MedtreeError(
                f"medtree keeps no registry in {engine.dialect.name}. Write the view with `medtree export` instead."
            )
        self.engine, self.dialect, self.wait, self._log = engine, dialect, wait, log
        self.traits = TRAITS[self.dialect.name]
        self._connection: Connection | None = None
        self._file_lock: filelock.BaseFileLock | None = None
        if self.traits.embedded and (file := Path(engine.url.database or "")).is_file():
            # Whoever may write the database may also take its lock.
            mode = file.stat().st_mode & 0o666 | 0o600
            self._file_lock = filelock.FileLock(f"{file.resolve()}.medtree-lock", mode=mode)

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        if self._connection is not None:
            yield self._connection
            return
        try:
            with self._connect() as connection:
                self._connection = connection.execution_options(isolation_level="AUTOCOMMIT")
                try:
                    for setting in self.traits.settings:
                        self._send(Sql(setting.format(seconds=max(self.wait, 1))))
                    yield connection
                finally:
                    self._connection = None
                    if not self.traits.embedded:
                        # The caller's pool must not get back a session with our settings.
                        connection.invalidate()
        except SQLAlchemyError as error:
            raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connected() as connection:
            self._send(Sql(self.traits.begin))
            try:
                yield connection
                self._send(Sql("COMMIT"))
            except BaseException:
                with suppress(MedtreeError):
                    self._send(Sql("ROLLBACK"))
                raise

    def write(self, statements: Iterable[Sql]) -> None:
        """Run statements in one transaction."""
        with self.transaction():
            for text in statements:
                self._send(text)

    def rows(self, query: Sql) -> list[tuple[Any, ...]]:
        with self.connected():
            return self._send(query)

    def locked(self, name: str) -> AbstractContextManager[None]:
        """Keep other commands off a name; in a file, off every name. The lock ends with the process."""
        if not self.traits.embedded:
            return self._server_lock(name)
        return self._lock_file(self._file_lock) if self._file_lock else nullcontext()

    def _connect(self) -> Connection:
        """DuckDB does not wait for a program that has the file open, so this does."""
        deadline = monotonic() + self.wait
        while True:
            try:
                return connect(self.engine)
            except DatabaseError as error:
                if "locked" not in str(error) or not self.traits.embedded or monotonic() >= deadline:
                    raise
            sleep(0.1)

    @contextmanager
    def _server_lock(self, name: str) -> Iterator[None]:
        key = self.dialect.text_literal(f"medtree {name}")
        with self.connected():
            deadline = monotonic() + self.wait
            while not self._send(statement("lock", self.dialect, name=key, release=False))[0][0]:
                if monotonic() >= deadline:
                    raise self._busy(repr(name) if name else "the registry")
                sleep(0.1)
            try:
                yield
            finally:
                with suppress(MedtreeError):
                    self._send(statement("lock", self.dialect, name=key, release=True))

    @contextmanager
    def _lock_file(self, lock: filelock.BaseFileLock) -> Iterator[None]:
        try:
            held = lock.acquire(timeout=self.wait)
        except filelock.Timeout:
            raise self._busy(Path(self.engine.url.database or "").name) from None
        except OSError as error:
            raise MedtreeError(f"Cannot make {lock.lock_file}: {error.strerror}. Check the folder's rights.") from None
        with held:
            yield

    def _busy(self, what: str) -> BusyError:
        return BusyError(
            f"Another medtree command is working on {what}, and did not finish in {self.wait} s. "
            "Nothing was changed. Try again later, or raise `wait`."
        )

    def _explained(self, error: SQLAlchemyError) -> DatabaseError:
        failure = explain(error, self.engine)
        if re.search("lock (wait )?timeout", str(failure), re.IGNORECASE):
            return DatabaseError(f"{failure}\nAnother session's query is in the way. Try later, or raise `wait`.")
        return failure

    def _send(self, text: Sql) -> list[tuple[Any, ...]]:
        assert self._connection is not None
        if self._connection.invalidated:
            # Reconnecting would carry on without the lock.
            raise MedtreeError("The connection to the database was lost. Run the command again.")
        if self._log:
            with suppress(OSError), self._log.open("a", encoding="utf-8") as log:  # the reads report a bad log
                log.write(f"{text};\n\n")
        try:
            result = self._connection.exec_driver_sql(text, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else []
        except SQLAlchemyError as error:
            raise self._explained(error) from None
