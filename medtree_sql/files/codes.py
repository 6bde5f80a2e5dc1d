"""Reading a column as codes: spelt as in the file, less its padding."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from medtree_sql import limits
from medtree_sql.errors import listed
from medtree_sql.files.cells import CELLS, PADDING, Cells, Connection, literal, shown, trimmed
from medtree_sql.files.spellings import fits
from medtree_sql.notes import note

# Each is looked for in the file's text, and a column with more is simply padded.
_MOST_QUOTED_SPELLINGS = 20


def code_value(connection: Connection, cells: Cells, index: int, name: str) -> str:
    """SQL for the column's levels. Those that look alike are noted."""
    cell = f"c{index}"
    as_written, cleaned = f"nullif({cell}, '')", f"nullif(nfc_normalize({trimmed(cell)}), '')"
    mostly_clean = f"CASE WHEN {fits(cell, '[!-~]([ -~]*[!-~])?')} THEN {cell} ELSE {cleaned} END"
    spellings = _spellings(connection, cell)
    if spellings is None:
        return mostly_clean

    by_level = _alike(spellings, _clean)
    twins = [text for alike in by_level.values() if len(alike) > 1 for text in alike if _may_be_meant(text, cells)]
    kept = [text for text in twins if cells.is_quoted(text)] if len(twins) <= _MOST_QUOTED_SPELLINGS else []
    if kept:
        cells.notes.append(note("spaces kept", name=repr(name), levels=listed(map(shown, kept), 4)))
    if cased := [alike for alike in _alike(by_level, str.casefold).values() if len(alike) > 1]:
        levels = listed((" and ".join(map(shown, alike)) for alike in cased), 3)
        cells.notes.append(note("letter case", name=repr(name), levels=levels))
    if kept:
        return f"CASE WHEN {cell} IN ({', '.join(map(literal, kept))}) THEN {cell} ELSE {cleaned} END"
    return as_written if all(text == _clean(text) for text in spellings) else mostly_clean


def _spellings(connection: Connection, cell: str) -> list[str] | None:
    """None for a column with too many to be a predictor, such as a key."""
    most = limits.MAX_LEVELS
    for rows in (f"(FROM {CELLS} LIMIT {2 * most})", CELLS):
        distinct = f"SELECT DISTINCT {cell} FROM {rows} WHERE {cell} <> '' LIMIT {most + 1}"
        found = connection.execute(distinct).fetchnumpy()[cell]
        if len(found) > most:
            return None
    return sorted(found)


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(PADDING))


def _alike(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        if shared := key(text):
            groups[shared].append(text)
    return groups


def _may_be_meant(text: str, cells: Cells) -> bool:
    """Whether text is padded, and quotes around it could have no other purpose than to keep that."""
    return text != text.strip(" ") and not set(text) & {cells.separator, '"', "\n", "\0"}
