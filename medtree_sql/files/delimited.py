"""CSV and its kin. Python looks at the first lines, and DuckDB parses the file."""

import csv
import io
import re
import shutil
from collections import Counter, deque
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from medtree_sql import limits
from medtree_sql.config import SourceOptions
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.files.cells import CELLS, TOP_ROWS, Cells, Connection, check_width, first_rowid, literal, path_literal
from medtree_sql.files.encoding import BLOCK, blocks, encoding_of, open_text
from medtree_sql.notes import note

# Commas come last, since they also turn up inside the numbers and words of the other kinds.
_SEPARATORS = "\t;|，,"
_END = "medtreeEndOfFile"
_NOT_QUOTE_OR_LINE_END = bytes(set(range(256)) - set(b'"\n'))


def read_delimited(connection: Connection, path: Path, scratch: Path, options: SourceOptions) -> Cells:
    _refuse_binary(path)
    encoding = encoding_of(path, options.encoding)
    with open_text(path, encoding) as file:
        head = file.read(BLOCK) + file.readline(limits.MAX_LINE_BYTES)
    separator = _stated_separator(options.separator) if options.separator else _find_separator(head)
    # The spare column shows up a line with too many fields.
    width = max(_field_counts(head, separator), default=0) + 1
    check_width(path.name, width - 1)

    readable = path
    if encoding != "utf-8" or _has_mixed_line_ends(path) or _has_multiline_cells(path):
        readable = scratch / "utf8.csv"
        with open_text(path, encoding) as file, readable.open("w", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(file, copy, BLOCK)
            copy.write(f"\n{_END}\n")
    multiline = readable != path and _has_multiline_cells(readable)
    _parse(connection, readable, path.name, separator, width, parallel=not multiline)
    first = first_rowid(connection)
    cells = Cells(
        path.name,
        width,
        lambda rowid: _place(readable, separator, rowid - first),
        separator,
        partial(_is_quoted, readable),
    )
    if readable != path:
        _remove_end_mark(connection, cells)
    if multiline and width > 3:
        _note_swallowed_rows(connection, cells, separator)
    if not options.encoding and not encoding.startswith("utf"):
        cells.notes.append(note("encoding", file=path.name, encoding=encoding))
    return cells


def _refuse_binary(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(4)
    if suffix := {b"PK\x03\x04": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls"}.get(start):
        raise MedtreeError(f"{path.name} is a workbook or an archive, not text. Rename it to {suffix}, or unpack it.")


def _stated_separator(separator: str) -> str:
    separator = {"\\t": "\t", "tab": "\t"}.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise UsageError(f"{separator!r} cannot be a separator. Give one character, such as ; or the word tab.")
    return separator


def _field_counts(head: str, separator: str) -> list[int]:
    counts = []
    rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=separator != " ")
    try:
        for row in islice(filter(None, rows), TOP_ROWS):
            counts.append(len(row))
    except csv.Error:
        pass  # An unclosed quote or a huge cell. DuckDB will name the line if it is a fault.
    return counts


def _find_separator(head: str) -> str:
    """The one that Excel's sep= line names, or else the one that splits most lines alike."""
    if declared := re.match(r'"?sep=([^"\n])"?\n', head, re.IGNORECASE):
        return declared[1]

    def lines_alike(separator: str) -> int:
        return max(Counter(count for count in _field_counts(head, separator) if count > 1).values(), default=0)

    best = max(_SEPARATORS, key=lines_alike)
    return best if lines_alike(best) else ","


def _has_mixed_line_ends(path: Path) -> bool:
    ends = set()
    for block in blocks(path):
        if b"\r" not in block:
            ends.add("\n" if b"\n" in block else "")
        elif block.count(b"\r\n") == block.count(b"\r") == block.count(b"\n"):
            ends.add("\r\n")
        else:
            return True
    return ends >= {"\n", "\r\n"}


def _has_multiline_cells(path: Path) -> bool:
    """Whether some line has an odd number of quotes."""
    quoted = (block.translate(None, _NOT_QUOTE_OR_LINE_END) for block in blocks(path) if b'"' in block)
    return any(b'"' in marks.replace(b'""', b"") for marks in quoted)


def _parse(connection: Connection, path: Path, source: str, separator: str, width: int, parallel: bool) -> None:
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    try:
        # DuckDB cannot pad short lines in parallel once a cell spans lines. No unquoted cell equals the nullstr.
        connection.execute(
            f"""CREATE TEMP TABLE {CELLS} AS FROM read_csv(
                {path_literal(path)}, columns = {{{columns}}}, delim = {literal(separator)}, quote = '"', escape = '"',
                auto_detect = false, header = false, hive_partitioning = false, strict_mode = true, null_padding = true,
                nullstr = chr(10), allow_quoted_nulls = false, max_line_size = {limits.MAX_LINE_BYTES},
                parallel = {parallel})"""
        )
    except duckdb.InvalidInputException as error:
        raise MedtreeError(_explain(str(error), source)) from None


def _remove_end_mark(connection: Connection, cells: Cells) -> None:
    """Reading serially, DuckDB drops all that follows an unclosed quote without a word, and the mark with it."""
    if connection.execute(f"DELETE FROM {CELLS} WHERE c0 = ?", [_END]).fetchall() != [(1,)]:
        ((last,),) = connection.execute(f"SELECT coalesce(max(rowid), 0) FROM {CELLS}").fetchall()
        raise MedtreeError(f"{cells.source} has a quote that is not closed, near {cells.place(last)}. Correct it.")


def _note_swallowed_rows(connection: Connection, cells: Cells, separator: str) -> None:
    """Two stray quotes in one column make a valid cell out of all the rows between them."""
    texts = ", ".join(f"c{index}" for index in range(cells.width))
    holds_a_row = f"lambda text: contains(text, chr(10)) AND len(string_split(text, ?)) >= {cells.width - 1}"
    query = f"SELECT rowid FROM {CELLS} WHERE len(list_filter([{texts}], {holds_a_row})) > 0 LIMIT 1"
    for (rowid,) in connection.execute(query, [separator]).fetchall():
        cells.notes.append(note("stray quotes", file=cells.source, place=cells.place(rowid)))


def _explain(message: str, source: str) -> str:
    line = re.search(r"Error on Line: (\d+)", message)
    place = f"Line {line[1]} of {source}" if line else f"A line of {source}"
    if "Expected Number of Columns" in message:
        return f"{place} has more fields than the header. Put quotes around cells that hold the separator."
    if "Invalid unicode" in message:
        return f"{place} is not UTF-8 text. Name the encoding with --encoding, or save the file as CSV UTF-8."
    if "Maximum line size" in message:
        return f"{place} is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes. Look for an unclosed quote."
    return f"{place} has a quote that is not closed, or text after a closing quote. Correct it, or export it again."


def _place(path: Path, separator: str, rowid: int) -> str:
    """DuckDB skips empty lines and lets a cell span several, so lines are counted only when a message needs one."""
    with open_text(path, "utf-8") as file:
        rows = csv.reader(file, delimiter=separator, skipinitialspace=separator != " ")
        try:
            deque(islice(filter(None, rows), rowid), maxlen=0)
            start = rows.line_num + 1
            while next(rows, None) == []:
                start += 1
        except csv.Error:
            return f"record {rowid + 1}"
        return note("line", number=start)


def _is_quoted(path: Path, text: str) -> bool:
    quoted = f'"{text}"'.encode()
    return any(quoted in block for block in blocks(path))
