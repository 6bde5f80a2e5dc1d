"""Reading users' files into DuckDB, and writing results back out.

Text files and sheets flow one way: cells of text, then the table found among them, then a type for each column.
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.files.cells import CELLS, Connection, ident
from medtree_sql.files.column_types import Typist
from medtree_sql.files.delimited import read_delimited
from medtree_sql.files.layout import find_table
from medtree_sql.files.typed import load_arff, load_parquet, load_spss
from medtree_sql.files.workbook import read_workbook
from medtree_sql.files.writing import output_suffix, write_query

__all__ = ["SUFFIXES", "LoadedFile", "load_file", "output_suffix", "write_query"]

_RELATION = "medtree_file"
_TEXT = frozenset({".csv", ".tsv", ".txt"})
_WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".xlsb"})
_TYPED = {".parquet": load_parquet, ".sav": load_spss, ".zsav": load_spss, ".arff": load_arff}
SUFFIXES: frozenset[str] = _TEXT | _WORKBOOKS | frozenset(_TYPED)


@dataclass(frozen=True)
class LoadedFile:
    relation: str
    notes: tuple[str, ...]
    value_labels: dict[str, dict[str, str]]
    header: tuple[str, ...] = ()  # all the columns of a text file or sheet, whose relation has only the needed ones


def load_file(
    connection: duckdb.DuckDBPyConnection, path: Path, scratch: Path, options: SourceOptions, hints: ColumnHints
) -> LoadedFile:
    """Make a temporary table, or for Parquet a view, of the file's rows in their order."""
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise UsageError(f"{path.name} is not a workbook, so it has no sheets. Leave out --sheet.")
    try:
        if path.stat().st_size == 0:
            raise MedtreeError(f"{path.name} is empty. Export it again.")
        if suffix in _TYPED:
            notes, value_labels = _TYPED[suffix](connection, path, _RELATION, options, hints)
            return LoadedFile(_RELATION, tuple(notes), value_labels)
        if suffix in _TEXT:
            cells = read_delimited(connection, path, scratch, options)
        else:
            cells = read_workbook(connection, path, options, hints)
        names = find_table(connection, cells, hints)
        # Empty columns are text, and a filter that compares one with a number would be blamed.
        if hints.filtered and not connection.execute(f"FROM {CELLS} LIMIT 1").fetchall():
            raise MedtreeError(f"{path.name} has a header but no rows. Export it again.")
        _store_table(connection, names, Typist(connection, cells, options, hints).values(names))
        return LoadedFile(_RELATION, tuple(cells.notes), {}, tuple(names.values()))
    except OSError as error:
        raise MedtreeError(
            f"Cannot read {path}: {error.strerror or error}. Check that no other program has it locked, "
            "and that the scratch folder has room."
        ) from None
    except duckdb.OutOfMemoryException:
        raise MedtreeError(
            f"There is no room to read {path.name}. Raise --memory-limit or set --scratch-dir."
        ) from None
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise MedtreeError(f"Cannot read {path.name}: {str(error).splitlines()[0]}. Export it again.") from None


def _store_table(connection: Connection, names: dict[int, str], values: dict[int, str]) -> None:
    listed = ", ".join(f"{value} AS {ident(names[index])}" for index, value in values.items())
    connection.execute(f"CREATE TEMP TABLE {_RELATION} AS SELECT {listed} FROM {CELLS}")
    connection.execute(f"DROP TABLE {CELLS}")
