"""Two things that the workbook library does not tell: a sheet's size before it is loaded, and its failed formulas."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from medtree_sql.files.cells import check_fits_memory

_BLOCK = 1 << 20
_CELL = rb'<c r="([A-Z]{1,3})(\d{1,7})"'
_FILLED = re.compile(_CELL + rb"[^>]*(?<!/)>")
_ERROR = re.compile(_CELL + rb'[^>]* t="e"[^>]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(_CELL + rb'(?![^>]* t="str")[^>]*><f[^>]*>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>')


def check_xlsx_size(path: Path) -> None:
    """The library fills the whole rectangle around a sheet's cells, so one far-off cell could exhaust memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_fits_memory(path.name, size=sum(part.file_size for part in archive.infolist()))
        for part in _sheet_parts(archive).values():
            blocks = _blocks(archive, part)
            stated = re.search(rb'<dimension ref="(?:\w+:)?([A-Z]{1,2})(\d{1,5})"', first := next(blocks, b""))
            if stated:
                continue
            # Formatting alone widens the stated rectangle, so a large one is measured by its filled cells.
            rows = columns = 0
            for block in chain([first], blocks):
                if found := _FILLED.findall(block):
                    rows = max(rows, int(found[-1][1]))
                    columns = max(columns, *map(_column_number, {letters for letters, _ in found}))
                    check_fits_memory(path.name, cells=rows * columns)


def failed_cells(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Row, column and text of each error value and uncalculated formula, which would otherwise read as empty."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        part = _sheet_parts(archive).get(sheet)
        for block in _blocks(archive, part) if part else ():
            for sign, pattern, prefix in ((b't="e"', _ERROR, ""), (b"</f>", _UNCALCULATED, "=")):
                for letters, row, text in pattern.findall(block) if sign in block else ():
                    yield int(row) - 1, _column_number(letters) - 1, prefix + text.decode(errors="replace")


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Empty for a workbook that is not XLSX, or is too damaged; the library then has the last word."""
    try:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    except KeyError, ElementTree.ParseError, zlib.error:
        return {}
    targets = {link.get("Id"): str(PurePosixPath("/xl", link.get("Target", ""))).lstrip("/") for link in links}
    return {
        sheet.get("name", ""): targets[value]
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and targets.get(value) in archive.namelist()
    }


def _blocks(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """Pieces of a sheet's XML that split no cell."""
    rest = b""
    try:
        with archive.open(part) as file:
            while block := file.read(_BLOCK):
                whole, end, rest = (rest[-_BLOCK:] + block).rpartition(b"</c>")
                yield whole + end
    except zlib.error as error:
        raise zipfile.BadZipFile(str(error)) from None


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
