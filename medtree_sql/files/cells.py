"""A file's cells as text, before anything is known of its header or types."""

import glob
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from medtree_sql import limits
from medtree_sql.columns import ColumnHints, match_name
from medtree_sql.errors import MedtreeError
from medtree_sql.sql.dialects import dialect_named

Connection = duckdb.DuckDBPyConnection
ident = dialect_named("duckdb").ident
literal = dialect_named("duckdb").text_literal

# Its columns are c0, c1, ... in rowid order. An empty cell is '', and NULL is past the end of a short line.
CELLS = "medtree_cells"
PADDING = " \t\r\n\0\x1a\xa0\u2007\u200b\u202f\u3000\ufeff"
TOP_ROWS = 200


@dataclass
class Cells:
    """What a reader knows of the cells that it has put in the table CELLS."""

    source: str
    width: int
    place: Callable[[int], str]  # where the user will find a rowid, such as "line 7"
    separator: str | None = None
    is_quoted: Callable[[str], bool] = lambda text: False
    stored_numbers: frozenset[int] = frozenset()  # columns whose decimal points we wrote, from a sheet's numbers
    notes: list[str] = field(default_factory=list)


def first_rowid(connection: Connection) -> int:
    """Not 0 inside a transaction."""
    found = connection.execute(f"SELECT rowid FROM {CELLS} LIMIT 1").fetchall()
    return int(found[0][0]) if found else 0


def trimmed(text: str) -> str:
    """SQL for text without its padding."""
    padding = literal(PADDING.replace("\0", ""))
    return f"trim({text}, {padding} || chr(0))"


def path_literal(path: Path) -> str:
    """DuckDB takes every path for a pattern, so claims[1].csv would open claims1.csv."""
    return literal(glob.escape(str(path.absolute())))


def hinted_names(hints: ColumnHints) -> set[str]:
    return {*(hints.needed or ()), *hints.codes, *hints.numbers, *hints.types}


def matched(wanted: Iterable[str], names: Iterable[str]) -> set[str]:
    known = list(names)
    return {match for name in wanted if (match := match_name(name, known)) is not None}


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def check_width(source: str, columns: int) -> None:
    if columns > limits.MAX_FILE_COLUMNS:
        raise MedtreeError(
            f"{source} has {columns:,} columns, and the limit is {limits.MAX_FILE_COLUMNS:,}. Export fewer of them."
        )


def check_fits_memory(source: str, *, size: int = 0, cells: int = 0) -> None:
    if size > limits.MAX_IN_MEMORY_BYTES or cells > limits.MAX_IN_MEMORY_CELLS:
        raise MedtreeError(
            f"{source} spans more than {limits.MAX_IN_MEMORY_CELLS:,} cells or {limits.MAX_IN_MEMORY_BYTES >> 30} GB, "
            "the limit for this format. Delete any cells far outside the table, or save it as CSV or Parquet."
        )
