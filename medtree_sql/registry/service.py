"""A database with its registry, as one command uses them."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.connecting import connect, writable_engine
from medtree_sql.db.kinds import is_spark
from medtree_sql.db.session import Session
from medtree_sql.db.source import Source, open_session, open_source
from medtree_sql.errors import UsageError
from medtree_sql.registry.link import Link
from medtree_sql.registry.options import RegistryOptions
from medtree_sql.registry.schema import REVISIONS, upgrade
from medtree_sql.registry.store import Registry
from medtree_sql.sql.render import Sql


@dataclass(frozen=True)
class Database:
    """Reading needs only SELECT, takes no lock and changes nothing."""

    source: Any
    options: RegistryOptions
    source_options: SourceOptions

    def __post_init__(self) -> None:
        if is_spark(self.source) and not self.options.registry:
            raise UsageError("Spark cannot keep a registry. Name a URL or a SQLite file for it with `registry`.")
        if self.options.registry and not is_spark(self.source):
            raise UsageError("Only Spark takes `registry`: other databases keep their own. Leave it out.")

    @property
    def home(self) -> Any:
        """Where the registry is."""
        return self.options.registry or self.source

    @contextmanager
    def reading(self) -> Iterator[Registry]:
        with ExitStack() as stack:
            home = data = stack.enter_context(open_session(self.home, self.source_options))
            if self.options.registry:
                data = stack.enter_context(self.session())
            yield Registry(home, data)

    def session(self) -> AbstractContextManager[Session]:
        """For what needs no registry. One that is there may be another account's, and unreadable."""
        return open_session(self.source, self.source_options)

    def open(self, table: str, hints: ColumnHints, *, scratch: bool = False) -> AbstractContextManager[Source]:
        return open_source(self.source, table, self.source_options, hints, scratch=scratch)

    @contextmanager
    def locked(self, name: str) -> Iterator[Service]:
        """The right to change what belongs to a name."""
        with writable_engine(self.home, self.options.password_env, create=bool(self.options.registry)) as engine:
            if self.options.registry:
                connect(engine).close()  # makes the file, if it is one
            link = Link(engine, self.options.wait, self.source_options.log_sql)
            with link.locked(name):
                yield Service(self, link, name)


@dataclass(frozen=True)
class Service:
    """A database while a name is locked. Close any reading before writing: DuckDB allows only one or the other."""

    db: Database
    link: Link
    name: str

    def prepare(self) -> None:
        """Create or upgrade the registry, and mend what a command that was cut short left."""
        with self.db.reading() as registry:
            revision, mending = registry.revision, registry.mending(self.name)
        if revision != REVISIONS[-1]:
            upgrade(self.link)
        if mending:
            self.link.write(mending)

    def write(self, before: Iterable[Sql], in_data: Iterable[Sql], after: Iterable[Sql] = ()) -> None:
        """Change the data between two changes of the registry: all at once, where the engine can."""
        if not self.db.options.registry:
            self.link.write([*before, *in_data, *after])
            return
        self.link.write(before)
        with self.db.session() as spark:
            for text in in_data:
                spark.execute(text)
        self.link.write(after)
