"""SQLite, where a column may hold any type, whatever it was declared as."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from math import inf
from time import monotonic

from medtree_sql.columns import Column, ColumnHints, ColumnType
from medtree_sql.db.catalog import find_table
from medtree_sql.db.session import Table, Upload, upload_kind
from medtree_sql.db.sqlalchemy_session import SQLAlchemySession, cells
from medtree_sql.errors import DatabaseError, MedtreeError
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.render import Sql, render

_DECLARED: dict[ColumnType, tuple[str, ...]] = {
    "boolean": ("BOOL", "BIT"),
    "date": ("DATE", "TIMESTAMP"),
    "text": ("CHAR", "CLOB", "TEXT"),
    "real": ("REAL", "FLOA", "DOUB", "DEC", "NUMERIC"),
    "integer": ("INT",),
}
# What a column's values may be, narrowest first, by its declared type. Views' expressions declare none.
_CANDIDATES: dict[ColumnType, tuple[ColumnType, ...]] = {
    "boolean": ("boolean", "integer", "real", "text"),
    "date": ("date", "integer", "real", "text"),
    "integer": ("integer", "real"),
    "real": ("real",),
    "other": ("integer", "real", "text"),
}
_UPLOAD_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "float64": "REAL", "bytes": "BLOB", "str": "TEXT"}
_SETTINGS = {
    "query_only": 0,
    "threads": min(os.cpu_count() or 1, 8),
    "cache_size": -8_000,
    "temp.cache_size": -200_000,
}


class SQLiteSession(SQLAlchemySession):
    dialect = dialect_named("sqlite")
    tied_to_thread = True

    @contextmanager
    def reading(self, name: str | None, hints: ColumnHints, scratch: bool) -> Iterator[Table]:
        self._driver.create_function("medtree_text_hash", 1, _text_hash, deterministic=True)
        before = {setting: self.rows(Sql(f"PRAGMA {setting}"))[0][0] for setting in _SETTINGS}
        self._set(_SETTINGS)
        # Unlike BEGIN, this also works within a caller's transaction.
        self.execute(Sql("SAVEPOINT medtree"))
        try:
            yield self._as_found(self.table(name), hints)
        finally:
            with suppress(DatabaseError):
                self.execute(Sql("ROLLBACK TO medtree"))
                self.execute(Sql("RELEASE medtree"))
            with suppress(DatabaseError):
                self._set(before)

    def table(self, name: str | None) -> Table:
        listed = self.rows(render("engines/sqlite/tables", self.dialect))
        (found,) = find_table(name and name.removeprefix("main."), listed, listed)
        described = self.rows(Sql(f"PRAGMA table_xinfo({self.dialect.ident(found)})"))
        columns = tuple(Column(row[1], _declared_type(row[2].upper())) for row in described if row[6] != 1)
        key = tuple(row[1] for row in described if row[5])
        return Table(name or found, self.dialect.ident(found), columns, key, path=(found,))

    def _set(self, settings: dict[str, int]) -> None:
        for setting, value in settings.items():
            self.execute(Sql(f"PRAGMA {setting} = {value}"))

    def _as_found(self, table: Table, hints: ColumnHints) -> Table:
        """Widen each column's type until all its values fit. A clean table takes one scan."""
        table = table.retyped({name: type for name, type in hints.types.items() if type == "date"})
        open_types = {c.name: list(_CANDIDATES[c.type]) for c in table.needed(hints) if c.type != "text"}
        types: dict[str, ColumnType] = {}
        while open_types:
            types |= {name: candidates[0] for name, candidates in open_types.items()}
            tested = {name: types[name] for name in open_types}
            found = self.rows(render("engines/sqlite/strays", self.dialect, table=table.sql, types=tested))
            if not found:
                break
            for name, stray in zip(tested, found[0], strict=True):
                if stray is None:
                    continue
                del open_types[name][0]
                if not open_types[name]:
                    if isinstance(stray, str) and name not in hints.codes:
                        raise MedtreeError(
                            f"The numeric column {name!r} holds the text {stray[:40]!r}. "
                            "Correct it, name the column as categorical, or list the predictors without it."
                        )
                    del open_types[name]
                    types[name] = "text" if isinstance(stray, str) else "other"
        return table.retyped(types)

    def _wait[Result](self, work: Callable[[], Result]) -> Result:
        """A caller's connection may be tied to this thread, so the statement runs here and checks in."""
        deadline = monotonic() + (self._timeout or inf)
        self._driver.set_progress_handler(lambda: monotonic() > deadline, 100_000)
        try:
            return work()
        except Exception as error:
            if str(getattr(error, "orig", error)) != "interrupted":
                raise
            # Ctrl-C is raised inside the handler, where the driver swallows it.
            raise self._timed_out() if monotonic() > deadline else KeyboardInterrupt from None
        finally:
            self._driver.set_progress_handler(None, 0)

    def _cancel(self) -> None:
        self._driver.interrupt()

    def _upload(self, name: Sql, columns: Upload) -> None:
        first, *others = (f"{column} {_UPLOAD_TYPES[upload_kind(values)]}" for column, values in columns.items())
        keys = next(iter(columns.values()))
        is_rowid = first.endswith(" INTEGER") and len(set(cells(keys))) == len(keys)
        self.execute(Sql(f"CREATE TEMPORARY TABLE {name} ({', '.join([first + ' PRIMARY KEY' * is_rowid, *others])})"))
        insert = Sql(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})")
        rows = zip(*map(cells, columns.values()), strict=True)
        self.run(insert, lambda _: self._driver.executemany(insert, rows))
        if not is_rowid:
            self.execute(Sql(f"CREATE INDEX {name}_key ON {name} ({next(iter(columns))})"))


def _declared_type(declared: str) -> ColumnType:
    if re.fullmatch(r"(DEC|DECIMAL|NUMERIC)\(\d+(,0)?\)", declared.replace(" ", "")):
        return "integer"  # as doubles, long codes would run together
    return next((type for type, signs in _DECLARED.items() if any(sign in declared for sign in signs)), "other")


def _text_hash(text: str | None) -> int | None:
    return None if text is None else int.from_bytes(sha256(text.encode()).digest()[:4])
