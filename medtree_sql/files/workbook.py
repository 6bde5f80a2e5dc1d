"""Excel workbooks: choosing the sheet, and writing its cells as text."""

from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

lazy import pyarrow as pa
lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from medtree_sql.columns import ColumnHints, match_name
from medtree_sql.config import SourceOptions
from medtree_sql.errors import MedtreeError, listed, suggest
from medtree_sql.files.cells import (
    CELLS,
    Cells,
    Connection,
    check_fits_memory,
    check_width,
    first_rowid,
    hinted_names,
    matched,
)
from medtree_sql.files.spellings import number_kind
from medtree_sql.files.xlsx_parts import check_xlsx_size, failed_cells
from medtree_sql.notes import note

_ROWS_COMPARED = 50


def read_workbook(connection: Connection, path: Path, options: SourceOptions, hints: ColumnHints) -> Cells:
    check_fits_memory(path.name, size=path.stat().st_size)
    try:
        check_xlsx_size(path)
        # From its content, since exports often call an .xlsx file .xls.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, notes = _choose_sheet(book, path.name, options.sheet, hinted_names(hints))
            source = f"{path.name} (sheet {sheet.name!r})" if len(book.sheet_names) > 1 else path.name
        if sheet.end is None:
            raise MedtreeError(f"{source} is empty. Export it again, or choose another sheet with --sheet.")
        check_width(source, sheet.end[1] + 1)
        check_fits_memory(source, cells=(sheet.end[0] + 1) * (sheet.end[1] + 1))
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        for row, column, text in failed_cells(path, sheet.name):
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = text
    except (CalamineError, BadZipFile) as error:
        raise MedtreeError(
            f"Cannot read {path.name} as a workbook: {error}. It may be damaged, protected by a password, or a web "
            "page or text under a workbook's name. Open it in Excel and save it as .xlsx with no password."
        ) from None
    if filled := _fill_merged(rows, sheet.merged_cell_ranges or []):
        notes.append(note("merged", file=source, rows=f"{filled:,}"))

    columns = list(zip(*rows, strict=True))
    texts = {f"c{index}": pa.array(map(_text, column), pa.string()) for index, column in enumerate(columns)}
    connection.register("medtree_sheet", pa.table(texts))
    connection.execute(f"CREATE TEMP TABLE {CELLS} AS FROM medtree_sheet")
    connection.unregister("medtree_sheet")
    fractional = frozenset(
        index for index, column in enumerate(columns) if any(type(value) is float and value % 1 for value in column)
    )
    first = first_rowid(connection)
    return Cells(
        source,
        len(columns),
        lambda rowid: note("row", number=rowid - first + 1),
        stored_numbers=fractional,
        notes=notes,
    )


def _choose_sheet(
    book: CalamineWorkbook, source: str, stated: str | None, wanted: set[str]
) -> tuple[CalamineSheet, list[str]]:
    """The stated sheet, or the only visible one that has the columns asked for."""
    if stated is not None:
        if (name := match_name(stated, book.sheet_names)) is None:
            raise MedtreeError(f"{source} has no sheet {stated!r}. {suggest(stated, book.sheet_names, 'sheet')}")
        return book.get_sheet_by_name(name, load_merged_cells=True), []
    visible = [
        book.get_sheet_by_name(about.name, load_merged_cells=True)
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
    ]
    filled = [sheet for sheet in visible if sheet.end is not None]
    if not filled:
        raise MedtreeError(f"{source} is empty, or its sheets are hidden. Export it again, or name one with --sheet.")
    scores = [_likeness(sheet, wanted) for sheet in filled]
    best = [sheet for sheet, score in zip(filled, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        names = listed(repr(sheet.name) for sheet in best)
        raise MedtreeError(f"{source} has several sheets that could be the table: {names}. Choose one with --sheet.")
    others = listed(repr(sheet.name) for sheet in filled if sheet is not best[0])
    return best[0], [note("sheet", sheet=repr(best[0].name), file=source, others=others)] if others else []


def _likeness(sheet: CalamineSheet, wanted: set[str]) -> tuple[bool, int]:
    top = sheet.to_python(nrows=_ROWS_COMPARED)
    names = max(len(matched(wanted, [value for value in row if isinstance(value, str)])) for row in top)
    return sheet.width > 1 and sheet.height > 1, names


def _fill_merged(rows: list[list[Any]], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> int:
    """A name merged over several rows belongs to each. An amount does not: repeating it would multiply money."""
    filled = 0
    for (top, left), (bottom, right) in ranges:
        text = rows[top][left] if left == right and top < len(rows) and left < len(rows[top]) else None
        if text and isinstance(text, str) and number_kind(text) is None:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = text
                filled += 1
    return filled


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is float:
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value)
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).upper() if isinstance(value, bool) else str(value)
