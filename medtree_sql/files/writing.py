"""Writing a query's result as CSV, TSV, Parquet or XLSX."""

import csv
import io
import math
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import duckdb
lazy import pyarrow.parquet
lazy import xlsxwriter

from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.files.cells import Connection, literal
from medtree_sql.files.spellings import fits
from medtree_sql.output import FORMULA_STARTS, replacing, spreadsheet_text

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_EXACT_IN_EXCEL = 10**15
_HEADER_BYTES = 1 << 20


def output_suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".xlsx"):
        raise UsageError(f"Cannot tell what format to give {path.name}. End it in .csv, .tsv, .parquet or .xlsx.")
    return suffix


def has_heading(path: Path, name: str) -> bool:
    """Whether a file looks like one from `write_query` with this column, judged from its start alone."""
    suffix = output_suffix(path)
    try:
        if suffix == ".parquet":
            return name in pyarrow.parquet.read_schema(path).names
        if suffix == ".xlsx":
            with ZipFile(path) as book, book.open("xl/worksheets/sheet1.xml") as sheet:
                return name.encode() in sheet.read(_HEADER_BYTES)
        with path.open("rb") as file:
            return name.encode() in file.readline(_HEADER_BYTES)
    except OSError, ValueError, KeyError, BadZipFile:
        return False


def write_query(connection: Connection, query: str, path: Path) -> None:
    """The file appears whole or not at all."""
    suffix = output_suffix(path)
    with replacing(path) as draft:
        try:
            if suffix == ".xlsx":
                _write_workbook(connection, query, draft)
            elif suffix == ".parquet":
                connection.execute(f"COPY ({query}) TO {literal(str(draft.absolute()))} (FORMAT parquet)")
            else:
                _write_delimited(connection, query, draft, _SEPARATORS[suffix])
        except duckdb.IOException as error:
            raise OSError(str(error).splitlines()[0]) from None
        except duckdb.Error as error:
            raise MedtreeError(f"Cannot write {path}, since DuckDB refused the query: {error}") from None


def _write_delimited(connection: Connection, query: str, draft: Path, separator: str) -> None:
    columns = connection.execute(f"DESCRIBE {query}").fetchall()
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(spreadsheet_text(row[0]) for row in columns)
    aliases = [f"c{index}" for index in range(len(columns))]
    values = (
        _never_a_formula(f"CAST({alias} AS VARCHAR)") if type.startswith(("VARCHAR", "ENUM")) else alias
        for alias, (_, type, *_) in zip(aliases, columns, strict=True)
    )
    # Without the byte-order mark, Excel reads the file in the system's code page.
    prefix = literal("\ufeff" + header.getvalue())
    connection.execute(
        f"COPY (SELECT {', '.join(values)} FROM ({query}) AS result({', '.join(aliases)})) "
        f"TO {literal(str(draft.absolute()))} "
        f"(FORMAT csv, HEADER false, DELIMITER {literal(separator)}, PREFIX {prefix}, SUFFIX {literal(chr(10))})"
    )


def _never_a_formula(text: str) -> str:
    """As output.spreadsheet_text, but a negative amount that was carried along as text stays an amount."""
    starts = ", ".join(str(ord(start)) for start in FORMULA_STARTS)
    amount = fits(text, r"[+-][0-9.,]*([eE][+-]?[0-9]+|%)?")
    return f"CASE WHEN unicode({text}) IN ({starts}) AND NOT {amount} THEN '''' || {text} ELSE {text} END"


def _write_workbook(connection: Connection, query: str, draft: Path) -> None:
    ((rows,),) = connection.execute(f"SELECT count(*) FROM ({query})").fetchall()
    result = connection.execute(query)
    names = [column[0] for column in result.description]
    if rows >= _SHEET_ROWS or len(names) > _SHEET_COLUMNS:
        raise MedtreeError(
            f"A sheet holds {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns, and the result has {rows:,} and "
            f"{len(names):,}. Write a .csv or .parquet file."
        )
    try:
        with (
            TemporaryDirectory(prefix=".medtree-", dir=draft.parent, ignore_cleanup_errors=True) as parts,
            xlsxwriter.Workbook(draft, {"constant_memory": True, "tmpdir": parts, "use_zip64": True}) as book,
        ):
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(names) - 1, 18)
            bold = book.add_format({"bold": True})
            formats = {
                date: book.add_format({"num_format": "yyyy-mm-dd"}),
                datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            }
            for column, name in enumerate(names):
                sheet.write_string(0, column, name, bold)
            for row, values in enumerate(iter(result.fetchone, None), start=1):
                for column, value in enumerate(values):
                    if value is not None:
                        _write_cell(sheet, row, column, value, formats)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from None


def _write_cell(sheet: Any, row: int, column: int, value: Any, formats: dict[Any, Any]) -> None:
    """Whatever Excel would round or misread is written as text."""
    kind = type(value)
    if (kind is float and math.isfinite(value)) or (kind in (int, Decimal) and abs(value) < _EXACT_IN_EXCEL):
        sheet.write_number(row, column, value)
    elif kind is bool:
        sheet.write_boolean(row, column, value)
    elif kind in formats and value.year > 1900:
        sheet.write_datetime(row, column, value.replace(tzinfo=None) if kind is datetime else value, formats[kind])
    elif len(text := str(value)) > _CELL_CHARACTERS:
        raise MedtreeError(
            f"Row {row:,}, column {column + 1} has more than the {_CELL_CHARACTERS:,} characters that a cell holds. "
            "Write a .csv or .parquet file."
        )
    else:
        sheet.write_string(row, column, text)
