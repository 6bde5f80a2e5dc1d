"""Formats that state their own types: Parquet, SPSS and ARFF."""

import re
from pathlib import Path
from typing import Any

lazy import arff
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyreadstat

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions, label
from medtree_sql.errors import MedtreeError
from medtree_sql.files.cells import CELLS, Cells, Connection, check_fits_memory, check_width, ident, path_literal
from medtree_sql.files.column_types import Typist, demanded_types
from medtree_sql.files.encoding import encoding_of, open_text
from medtree_sql.notes import note

# The notes, and the value labels by column and code.
Findings = tuple[list[str], dict[str, dict[str, str]]]

_FRACTIONAL = re.compile(r"FLOAT|DOUBLE|DECIMAL\(\d+,[1-9]\d*\)")
_HELD = "medtree_held"


def load_parquet(
    connection: Connection, path: Path, relation: str, options: SourceOptions, hints: ColumnHints
) -> Findings:
    rows = f"read_parquet({path_literal(path)}, hive_partitioning = false)"
    select, notes = _as_demanded(connection, rows, path.name, options, hints)
    connection.execute(f"CREATE TEMP VIEW {relation} AS {select}")
    return notes, {}


def load_spss(
    connection: Connection, path: Path, relation: str, options: SourceOptions, hints: ColumnHints
) -> Findings:
    check_fits_memory(path.name, size=path.stat().st_size)
    try:
        # An open file, since the library cannot open every Chinese path on Windows.
        with path.open("rb") as file:
            _, about = pyreadstat.read_sav(file, metadataonly=True, encoding=options.encoding)
            check_fits_memory(path.name, cells=(about.number_rows or 0) * (about.number_columns or 0))
            file.seek(0)
            columns, about = pyreadstat.read_sav(file, encoding=options.encoding, output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise MedtreeError(
            f"Cannot read {path.name} as an SPSS file: {error}. Save it again, or name its encoding with --encoding."
        ) from None
    value_labels = {
        name: {label(code): str(text) for code, text in labels.items()}
        for name, labels in about.variable_value_labels.items()
    }
    # A variable with a label on every value holds codes. One with a few, such as 0 = newborn, is still a quantity.
    demanded = demanded_types(hints, list(columns))
    codes = {
        name
        for name, labels in value_labels.items()
        if name not in demanded and {label(value) for value in set(columns[name]) if _is_present(value)} <= set(labels)
    }
    hints = ColumnHints(hints.needed, hints.codes | codes, hints.numbers, hints.types)
    return _store(connection, columns, relation, path.name, options, hints), value_labels


def load_arff(
    connection: Connection, path: Path, relation: str, options: SourceOptions, hints: ColumnHints
) -> Findings:
    check_fits_memory(path.name, size=path.stat().st_size)
    with open_text(path, encoding_of(path, options.encoding)) as file:
        text = file.read()
    # The library has no date type, and cuts an integer attribute's 1.5 to 1 where Weka keeps it.
    attribute = r"""(?im)^([ \t]*@attribute)\s+('[^'\n]*'|"[^"\n]*"|\S+)[ \t]+"""
    dates = {match[2].strip("'\"") for match in re.finditer(attribute + r"date\b", text)}
    text = re.sub(attribute + r"date\b.*", r"\1 \2 string", text)
    text = re.sub(attribute + r"integer\b", r"\1 \2 numeric", text)
    text = re.sub(attribute, r"\1 \2 ", text)
    try:
        content = arff.loads(text)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise MedtreeError(f"Cannot read {path.name} as an ARFF file: {_arff_fault(error)} Correct it.") from None
    columns = {name: [row[at] for row in content["data"]] for at, (name, _) in enumerate(content["attributes"])}
    dates -= demanded_types(hints, list(columns)).keys()
    hints = ColumnHints(hints.needed, hints.codes, hints.numbers, {**dict.fromkeys(dates, "date"), **hints.types})
    return _store(connection, columns, relation, path.name, options, hints), {}


def _arff_fault(error: Exception) -> str:
    try:
        return str(error)
    except TypeError, ValueError:
        # The library formats its message with %, and trips on a line that holds one.
        return f"bad data at line {getattr(error, 'line', '?')}."


def _is_present(value: Any) -> bool:
    return value is not None and value == value and value != ""


def _store(
    connection: Connection,
    columns: dict[str, Any],
    relation: str,
    source: str,
    options: SourceOptions,
    hints: ColumnHints,
) -> list[str]:
    arrays = {}
    for name, values in columns.items():
        array = pa.array(values, from_pandas=True)
        if pa.types.is_null(array.type):
            array = array.cast(pa.float64())
        if pa.types.is_string(array.type):
            array = pc.if_else(pc.equal(array, ""), None, array)
        elif pa.types.is_floating(array.type) and pc.all(pc.equal(pc.floor(array), array)).as_py():
            array = array.cast(pa.int64()) if pc.max(pc.abs(array)).as_py() < 9e15 else array
        arrays[name] = array
    connection.register(_HELD, pa.table(arrays))
    select, notes = _as_demanded(connection, _HELD, source, options, hints)
    connection.execute(f"CREATE TEMP TABLE {relation} AS {select}")
    connection.unregister(_HELD)
    return notes


def _as_demanded(
    connection: Connection, rows: str, source: str, options: SourceOptions, hints: ColumnHints
) -> tuple[str, list[str]]:
    """A SELECT that keeps the file's types, except where the command or the model needs another."""
    types = {name: type for name, type, *_ in connection.execute(f"DESCRIBE FROM {rows}").fetchall()}
    check_width(source, len(types))
    demanded = demanded_types(hints, list(types))
    values = {name: str(ident(name)) for name in types}
    unread: dict[int, str] = {}
    for index, (name, type) in enumerate(types.items()):
        wanted = demanded.get(name)
        if wanted == "text":
            values[name] = _as_text(ident(name), type)
        elif wanted and not _suits(type, wanted):
            unread[index] = name

    cells = Cells(source, len(types), lambda rowid: note("row", number=rowid + 1))
    texts = [f"{_as_text(ident(name), types[name])} AS c{index}" for index, name in unread.items()]
    if unread:
        numbered = f"SELECT row_number() OVER () - 1 AS rowid, {', '.join(texts)} FROM {rows}"
        connection.execute(f"CREATE TEMP VIEW {CELLS} AS {numbered}")
        read = Typist(connection, cells, options, hints).values(unread)
        connection.execute(f"DROP VIEW {CELLS}")
        values |= {name: read[index] for index, name in unread.items()}
    # The file's own columns are renamed, since one of them may be called c0.
    kept = [f"{values[name]} AS v{index}" for index, name in enumerate(types) if index not in unread]
    named = (f"{values[name] if index in unread else f'v{index}'} AS {ident(name)}" for index, name in enumerate(types))
    return f"SELECT {', '.join(named)} FROM (SELECT {', '.join(kept + texts)} FROM {rows})", cells.notes


def _suits(type: str, wanted: str) -> bool:
    patterns = {"real": r"U?\w*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*", "date": r"DATE|TIMESTAMP.*", "boolean": "BOOLEAN"}
    return bool(re.fullmatch(patterns[wanted], type))


def _as_text(column: str, type: str) -> str:
    """The code 3 is spelt 3 whether it is stored as an integer or a double."""
    text = f"CAST({column} AS VARCHAR)"
    return rf"nullif(regexp_replace({text}, '\.0+$', ''), 'nan')" if _FRACTIONAL.fullmatch(type) else text
