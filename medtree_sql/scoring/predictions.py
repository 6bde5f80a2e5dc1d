"""Scoring an open source or a DataFrame. Both run the view's own SQL, so they cannot disagree with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from medtree_sql.columns import Column, ColumnHints, ColumnType, match_name
from medtree_sql.config import SourceOptions, label
from medtree_sql.db.duckdb_session import DuckDBSession
from medtree_sql.db.source import Source, open_source
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.scoring.outputs import LeafValue
from medtree_sql.scoring.view import LEAF, PREDICTION, STATUS, output_names, scoring_select
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest

# For a column of each type in the model, the types from which its SQL reads the same values.
_READS: dict[ColumnType, tuple[ColumnType, ...]] = {
    "integer": ("integer", "real", "boolean"),
    "real": ("integer", "real", "boolean"),
    "boolean": ("boolean", "integer"),
    "text": ("text", "integer"),
    "date": ("date",),
}
_NULLABLE = {pa.int32(): pd.Int64Dtype(), pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def scoring_hints(forest: Forest) -> ColumnHints:
    types = {column.name: column.type for column in forest.scoring_columns()}
    return ColumnHints(needed=frozenset(types), types=types)


def scored(
    forest: Forest,
    source: Source,
    outputs: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    values: Mapping[str, LeafValue] | None = None,
) -> Sql:
    """`scoring_select` over an open source, once its columns are known to suit the model.

    An output takes the place of any column of that name. Cleaning rules that read an absent column are left out.
    """
    table, dialect = source.table, source.session.dialect
    forest = forest.for_columns(column.name for column in table.columns)
    read: dict[str, Column] = {}
    for wanted in forest.scoring_columns():
        found = read[wanted.name] = table.column(wanted.name)
        if found.type not in _READS.get(wanted.type, (found.type,)):
            raise MedtreeError(
                f"The column {found.name!r} of {table.name} holds {found.type} values, but the model was fitted on "
                f"{wanted.type} ones. Cast it in a view, or fit the model on this table."
            )
    if columns is None and len(kept := kept_columns(forest, source, values or {})) < len(table.present):
        columns = [column.name for column in kept]
    return scoring_select(forest, dialect, table.sql, columns, outputs, values, read)


def kept_columns(forest: Forest, source: Source, values: Mapping[str, LeafValue]) -> list[Column]:
    replaced = {name.lower() for name in [*output_names(forest), *values]}
    return [column for column in source.table.present if column.name.lower() not in replaced]


def output_columns(forest: Forest) -> list[Column]:
    types: dict[str, ColumnType] = {LEAF: "integer", STATUS: "text"}
    types[PREDICTION] = forest.target.type if forest.classes else "real"
    return [Column(name, types.get(name, "real")) for name in output_names(forest)]


def score_frame(forest: Forest, frame: pd.DataFrame, outputs: list[str] | None = None) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"Give a DataFrame, not a {type(frame).__name__}. medtree_sql.predict scores any source.")
    readable = _with_codes_spelt(forest, frame) if frame.shape[1] else frame.assign(row=0)
    with open_source(readable, None, SourceOptions.build({}), scoring_hints(forest)) as source:
        assert isinstance(source.session, DuckDBSession)
        result = source.session.arrow(scored(forest, source, outputs, columns=()))
    return as_frame(result.select(outputs) if outputs else result).set_axis(frame.index)


def as_frame(result: pa.Table) -> pd.DataFrame:
    """Integers and booleans keep their type where some are NULL."""
    columns = {}
    for name, column in zip(result.column_names, result.columns, strict=True):
        column = column.cast(pa.int64()) if column.type == pa.int32() else column
        columns[name] = column.to_pandas(types_mapper=_NULLABLE.get if column.null_count else None)
    return pd.DataFrame(columns, copy=True)  # Arrow's own buffers are read-only


def _with_codes_spelt(forest: Forest, frame: pd.DataFrame) -> pd.DataFrame:
    """pandas reads the codes 0389 and 250.10 as numbers. Give them back the model's spelling."""
    frame = frame.copy(deep=False)
    names = [str(name) for name in frame.columns]
    for column in forest.tree_columns():
        if column.type != "text" or (name := match_name(column.name, names)) is None:
            continue
        values = frame.iloc[:, names.index(name)]
        if (values.cat.categories if values.dtype == "category" else values).dtype.kind not in "iuf":
            continue
        spellings: dict[float, list[str]] = {}
        for level in sorted(_levels(forest, column)):
            with suppress(ValueError):
                spellings.setdefault(int(level) if level.isdecimal() else float(level), []).append(level)
        positions, distinct = pd.factorize(values)
        spelt = [spellings.get(value, [label(value)]) for value in distinct.tolist()]
        if several := next((levels for levels in spelt if len(levels) > 1), None):
            raise MedtreeError(
                f"The column {name!r} holds numbers, so the codes {' and '.join(several)} cannot be told apart. "
                "Read it as text, with dtype=str."
            )
        codes = pd.Categorical.from_codes(positions, pd.Index([levels[0] for levels in spelt], dtype=str))
        frame.isetitem(names.index(name), codes)
    return frame


def _levels(forest: Forest, column: Column) -> set[str]:
    nodes = [node for tree in forest.trees for node in tree.inner_nodes()]
    splits = [split for node in nodes for split in (node.split, *(other.split for other in node.surrogates)) if split]
    levels = {level for split in splits if split.feature == column.name for named in split.levels for level in named}
    return levels | ({str(tree.group) for tree in forest.trees} if column == forest.by else set())
