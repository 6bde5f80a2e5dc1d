"""Finding the table among a file's cells: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from medtree_sql.columns import ColumnHints
from medtree_sql.errors import MedtreeError, listed
from medtree_sql.files.cells import (
    CELLS,
    PADDING,
    TOP_ROWS,
    Cells,
    Connection,
    hinted_names,
    matched,
    shown,
    trimmed,
)
from medtree_sql.files.spellings import Kind, digits, fits, number_kind
from medtree_sql.notes import note

_HEADER_ROWS = 50
_FOOTER_ROWS = 10
_SUBTOTAL = r"(?i) *(sub-?total|grand total|[合总總小共][ 　]*[计計]|.* 汇总)[:： ]*"
# These can be levels too, as in a total hip replacement, so they count only once, at the foot.
_TOTAL = r"(?i)(totals?|sum|汇总)[:：]?"
_REMARK = r"\D+[:：].*|\(.*\)|```|\d+ rows? .*"


@dataclass(frozen=True)
class Row:
    id: int
    texts: list[str]  # without padding, and as many as the line has fields

    @property
    def filled(self) -> list[str]:
        return [text for text in self.texts if text]

    @property
    def numbers(self) -> int:
        return sum(number_kind(text) is not None for text in self.filled)


def find_table(connection: Connection, cells: Cells, hints: ColumnHints) -> dict[int, str]:
    """Delete every row that is not data, with a note unless it is empty, and name the columns by position."""
    blank = _blank(range(cells.width))
    connection.execute(f"DELETE FROM {CELLS} WHERE {blank}")
    top = _rows(connection, f"ORDER BY rowid LIMIT {TOP_ROWS}")
    if not top:
        raise MedtreeError(f"{cells.source} is empty. Export it again.")
    header = _find_header(top[:_HEADER_ROWS], hinted_names(hints))
    if header.numbers * 2 > len(header.filled) and not matched(hinted_names(hints), header.filled):
        raise MedtreeError(
            f"{cells.source} seems to have no header: {cells.place(header.id)} holds {listed(header.filled, 4)}. "
            "Add a row of column names."
        )
    if above := [row for row in top if row.id < header.id]:
        cells.notes.append(
            note("header", place=cells.place(header.id), file=cells.source, text=shown(above[0].filled[0]))
        )
    connection.execute(f"DELETE FROM {CELLS} WHERE rowid <= {header.id}")
    _drop_repeated_headers(connection, cells, header)
    _drop_footer(connection, cells, header)
    _drop_subtotals(connection, cells, header)
    if cells.separator:
        _refuse_ragged_lines(connection, cells, header, [row for row in top if row.id > header.id])
    names = _column_names(connection, cells, header, hints)
    needed = names.values() if hints.needed is None else matched(hints.needed, names.values())
    _refuse_unlabelled_totals(connection, cells, names, [index for index, name in names.items() if name in needed])
    return names


def _rows(connection: Connection, clauses: str) -> list[Row]:
    found = connection.execute(f"SELECT rowid, * FROM {CELLS} {clauses}").fetchall()
    return [Row(rowid, [text.strip(PADDING) for text in texts if text is not None]) for rowid, *texts in found]


def _blank(indexes: Sequence[int]) -> str:
    """SQL that looks past the first of these cells only where that one is blank."""
    first, together = f"c{indexes[0]}", f"concat({', '.join(f'c{index}' for index in indexes)})"
    ascii_or_chinese = f"{first} BETWEEN '!' AND '~' OR {first} BETWEEN '一' AND '龥'"
    padding = "[" + "".join(f"\\x{{{ord(character):x}}}" for character in PADDING) + "]*"
    return f"(NOT coalesce({ascii_or_chinese}, false) AND {fits(together, padding)})"


def _find_header(top: list[Row], wanted: set[str]) -> Row:
    """The first well-filled row, unless a later one has more of the names asked for, or is a fuller row of words."""
    fullest = max(len(row.filled) for row in top)
    candidates = [row for row in top if len(row.filled) * 2 > fullest or len(matched(wanted, row.filled)) > 1]
    header = candidates[0]
    for row in candidates[1:]:
        gain = len(matched(wanted, row.filled)) - len(matched(wanted, header.filled))
        # pandas and R leave the first name out, above their row labels.
        fuller = len(row.filled) > len(header.filled) + (not header.texts[0] and bool(row.texts[0]))
        if gain > 0 or (gain == 0 and fuller and not row.numbers):
            header = row
        elif row.numbers and len(row.filled) == fullest:
            break
    return header


def _drop(connection: Connection, cells: Cells, rows: list[Row], what: str) -> None:
    if rows:
        place = cells.place(rows[0].id)
        places = note("and more", place=place, count=f"{len(rows) - 1:,}") if len(rows) > 1 else place
        cells.notes.append(
            note("skipped", place=places, file=cells.source, what=note(what), text=shown(rows[0].filled[0]))
        )
        connection.execute(f"DELETE FROM {CELLS} WHERE rowid IN ({', '.join(str(row.id) for row in rows)})")


def _drop_repeated_headers(connection: Connection, cells: Cells, header: Row) -> None:
    """Files joined end to end, and paged reports, repeat the header."""
    named = [(index, text) for index, text in enumerate(header.texts) if text]
    if len(named) > 1:
        test = " AND ".join(f"contains(c{index}, ?)" for index, _ in named[:2])
        found = connection.execute(f"SELECT rowid, * FROM {CELLS} WHERE {test} LIMIT 100000", [t for _, t in named[:2]])
        rows = [Row(rowid, [(text or "").strip(PADDING) for text in texts]) for rowid, *texts in found.fetchall()]
        _drop(connection, cells, [row for row in rows if row.filled == header.filled], "header again")


def _is_sum(row: Row, label: str) -> bool:
    first, *others = row.filled
    return bool(re.fullmatch(label, first)) and all(number_kind(text) or not text.strip("-—/") for text in others)


def _drop_footer(connection: Connection, cells: Cells, header: Row) -> None:
    last = _rows(connection, f"ORDER BY rowid DESC LIMIT {_FOOTER_ROWS}")
    remarks: list[Row] = []
    for row in last:
        if len(row.filled) * 2 > len(header.filled) or row.numbers or not re.fullmatch(_REMARK, row.filled[0]):
            break
        remarks.insert(0, row)
    _drop(connection, cells, remarks, "remark")
    for row in last[len(remarks) :][:1]:
        if _is_sum(row, _TOTAL):
            column = f"c{row.texts.index(row.filled[0])}"
            test = f"contains({column}, $1) AND {trimmed(column)} = $1"
            if connection.execute(f"SELECT count(*) FROM {CELLS} WHERE {test}", row.filled[:1]).fetchall() == [(1,)]:
                _drop(connection, cells, [row], "totals")


def _drop_subtotals(connection: Connection, cells: Cells, header: Row) -> None:
    leading = [f"c{index}" for index, text in enumerate(header.texts) if text][:3]
    labelled = " OR ".join(
        f"CASE WHEN {column} NOT BETWEEN '0' AND ':' AND strlen({column}) >= 6 THEN {fits(column, _SUBTOTAL)} END"
        for column in leading
    )
    # Finding the rows first spares reading the other columns.
    if not connection.execute(f"SELECT 1 FROM {CELLS} WHERE {labelled} LIMIT 1").fetchall():
        return
    rows = _rows(connection, f"WHERE {labelled} ORDER BY rowid")
    # The label may follow the name of the group that is summed.
    sums = [row for row in rows if any(_is_sum(Row(0, rest), _SUBTOTAL) for rest in _tails(row.filled))]
    _drop(connection, cells, sums, "totals")


def _tails(texts: list[str]) -> list[list[str]]:
    return [texts[start:] for start in range(min(3, len(texts)))]


def _refuse_unlabelled_totals(connection: Connection, cells: Cells, names: dict[int, str], used: list[int]) -> None:
    """A last row with gaps, and an amount equal to all those above it, would count every payment twice."""
    for last in _rows(connection, "ORDER BY rowid DESC LIMIT 1"):
        if len(last.filled) == len(names):
            return
        for index in (index for index in used if index < len(last.texts) and number_kind(last.texts[index])):
            mark = "," if number_kind(last.texts[index]) == Kind.COMMA else "."
            amount = f"TRY_CAST({digits(f'c{index}', mark)} AS DOUBLE)"
            sums = f"""SELECT abs(sum(amount) - 2 * max(amount)) < 0.005 AND arg_max(id, amount) = {last.id}
                AND count(*) > 3 FROM (SELECT rowid AS id, {amount} AS amount FROM {CELLS}) WHERE amount <> 0"""
            # A total outweighs the first rows, which spares nearly every column the full sum.
            outweighs = f"""SELECT (SELECT {amount} FROM {CELLS} WHERE rowid = {last.id}) + 0.005 >= sum({amount})
                FROM (FROM {CELLS} WHERE rowid < {last.id} LIMIT {TOP_ROWS})"""
            if all(connection.execute(test).fetchall() == [(True,)] for test in (outweighs, sums)):
                raise MedtreeError(
                    f"In {cells.source}, {cells.place(last.id)} looks like a row of totals: its {names[index]!r} is "
                    "the sum of the rows above. Delete the row, or move it up if it is a case."
                )


def _refuse_ragged_lines(connection: Connection, cells: Cells, header: Row, first_rows: list[Row]) -> None:
    """A line with a field too few or too many has probably shifted its cells into the wrong columns."""
    fields = len(header.texts)
    last_named = max(index for index, text in enumerate(header.texts) if text)
    usual = Counter(len(row.texts) for row in first_rows).most_common(1)[0][0] if first_rows else fields
    spare = min(max(usual, fields), cells.width - 1)
    beyond = f"c{fields} IS NOT NULL AND NOT {_blank(range(fields, cells.width))}" if fields < cells.width else "false"
    ragged = f"c{last_named} IS NULL OR c{spare} IS NOT NULL OR ({beyond})"
    for row in _rows(connection, f"WHERE {ragged} ORDER BY rowid LIMIT 1"):
        remedy = (
            "Complete or delete the line"
            if len(row.texts) < fields
            else f"Put quotes around cells that hold {cells.separator!r}"
        )
        raise MedtreeError(
            f"In {cells.source}, the header has {fields} fields and {cells.place(row.id)} has {len(row.texts)}: "
            f"{shown((cells.separator or '').join(row.texts))}. {remedy}, or set --separator if that is wrong."
        )


def _column_names(connection: Connection, cells: Cells, header: Row, hints: ColumnHints) -> dict[int, str]:
    texts = [re.sub(r"\s*[\r\n\0]\s*", " ", text) for text in header.texts]
    texts += [""] * (cells.width - len(texts))
    wanted = {name.strip().casefold() for name in hinted_names(hints)}
    taken = {text.casefold() for text in texts}
    names: dict[int, str] = {}
    seen: set[str] = set()
    for index, text in enumerate(texts):
        name = text
        if text.casefold() in seen and text.casefold() in wanted:
            raise MedtreeError(f"{cells.source} has two columns named {text!r}. Rename one of them.")
        if not text and not _rows(connection, f"WHERE c{index} <> '' AND NOT {_blank([index])} LIMIT 1"):
            continue
        if not text or text.casefold() in seen:
            name = f"{text or 'column'}_{index + 1}"
            while name.casefold() in taken:
                name += "_"
            fault = "named twice" if text else "unnamed"
            cells.notes.append(note(fault, number=index + 1, file=cells.source, text=repr(text), name=repr(name)))
        seen.add(name.casefold())
        names[index] = name
    return names
