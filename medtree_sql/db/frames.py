"""A DataFrame as a table of the embedded DuckDB."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from medtree_sql.columns import Column, ColumnHints, ColumnType, match_name
from medtree_sql.config import label
from medtree_sql.db.duckdb_session import DuckDBSession
from medtree_sql.db.session import Table
from medtree_sql.errors import MedtreeError
from medtree_sql.sql.render import Sql

NAME = "the DataFrame"
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_NOUNS = {"integer": "a number", "real": "a number", "boolean": "true or false", "date": "a date such as 2024-01-31"}


def frame_table(session: DuckDBSession, frame: pd.DataFrame, hints: ColumnHints) -> Table:
    """Only the needed columns are converted, each to the type that the hints give it."""
    names = [str(name) for name in frame.columns]
    listed = Table(NAME, Sql(), tuple(Column(name, "other") for name in names))
    needed = [column.name for column in listed.needed(hints)]
    if not needed:
        raise MedtreeError("The DataFrame has no columns.")
    if twice := [name for name, same in zip(needed, pd.Index(needed).str.lower().duplicated(), strict=True) if same]:
        raise MedtreeError(f"The DataFrame has two columns called {twice[0]!r}, letter case aside. Rename one.")
    wanted = {match_name(name, names): type for name, type in hints.types.items()}
    series = {name: frame.iloc[:, names.index(name)] for name in needed}
    arrays = {name: _as_type(_array(values), name, wanted.get(name)) for name, values in series.items()}
    session.connection.register("frame", pa.table(arrays))
    return replace(
        listed.retyped({name: _type_of(array.type) for name, array in arrays.items()}).narrowed(Sql("frame"), hints),
        row_number=Sql("ROW_NUMBER() OVER () - 1"),
        codes=frozenset(name for name, values in series.items() if isinstance(values.dtype, pd.CategoricalDtype)),
    )


def _array(values: pd.Series) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # values of several types
        return pa.array(values.astype(object).map(label).where(values.notna()), pa.string(), from_pandas=True)
    if pa.types.is_dictionary(array.type) and _type_of(array.type) != "text":
        array = array.cast(array.type.value_type)
    if pa.types.is_timestamp(array.type) and array.type.tz:
        return pc.local_timestamp(array)
    return array.cast(pa.float64()) if pa.types.is_null(array.type) or pa.types.is_float16(array.type) else array


def _type_of(type: pa.DataType) -> ColumnType:
    if pa.types.is_dictionary(type):
        return _type_of(type.value_type)
    kinds: dict[ColumnType, bool] = {
        "integer": pa.types.is_integer(type) or (pa.types.is_decimal(type) and not type.scale),
        "real": pa.types.is_floating(type) or pa.types.is_decimal(type),
        "text": type in (pa.string(), pa.large_string(), pa.string_view()),
        "boolean": pa.types.is_boolean(type),
        "date": pa.types.is_date(type) or pa.types.is_timestamp(type),
    }
    return next((kind for kind, holds in kinds.items() if holds), "other")


def _as_type(array: pa.Array, name: str, wanted: ColumnType | None) -> pa.Array:
    found = _type_of(array.type)
    if wanted in (None, found, "other") or found == "other" or {wanted, found} == {"integer", "real"}:
        return array
    read, type = _READERS[wanted]

    def converted(value: Any) -> Any:
        text = label(value)
        try:
            return read(text) if wanted == "text" or text.strip() else None
        except ValueError, KeyError:
            raise MedtreeError(
                f"The column {name!r} holds {text[:40]!r}, where the model needs {_NOUNS[wanted]}. Correct it."
            ) from None

    positions, distinct = pd.factorize(array.to_pandas())
    values = [converted(value) for value in distinct]
    if wanted == "integer" and not any(isinstance(value, float) for value in values):
        type = pa.int64()
    return pa.array(values, type, from_pandas=True).take(pa.array(positions, mask=positions < 0))


def _number(text: str) -> float | int:
    if text in ("true", "false"):
        return int(_FLAGS[text])
    return int(text) if text.strip().lstrip("-").isdecimal() and len(text) < 19 else float(text)


def _moment(text: str) -> pd.Timestamp:
    return pd.to_datetime(text.strip(), format="ISO8601").tz_localize(None)


_READERS: dict[ColumnType | None, tuple[Callable[[str], Any], pa.DataType]] = {
    "text": (str, pa.string()),
    "integer": (_number, pa.float64()),
    "real": (lambda text: float(_number(text)), pa.float64()),
    "boolean": (lambda text: _FLAGS[text.strip().lower()], pa.bool_()),
    "date": (_moment, pa.timestamp("us")),
}
