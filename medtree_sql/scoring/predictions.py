"""Scoring in Python. It runs the view's own SQL, so the two cannot disagree."""

import pandas as pd

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.duckdb_session import DuckDBSession
from medtree_sql.db.source import Source, open_source
from medtree_sql.scoring.view import scoring_select
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest


def scoring_hints(forest: Forest) -> ColumnHints:
    types = {column.name: column.type for column in forest.scoring_columns()}
    return ColumnHints(needed=frozenset(types), types=types)


def scored(forest: Forest, source: Source) -> Sql:
    """The scoring SELECT over an open source, once its columns are known to suit the model."""
    for column in forest.scoring_columns():
        source.table.column(column.name)
    return scoring_select(forest, source.session.dialect, source.table.sql)


def score_frame(forest: Forest, frame: pd.DataFrame, outputs: list[str] | None = None) -> pd.DataFrame:
    with open_source(frame, None, SourceOptions.build({}), scoring_hints(forest)) as source:
        assert isinstance(source.session, DuckDBSession)
        listed = ", ".join(outputs) if outputs else "COLUMNS('^medtree_')"
        result = source.session.connection.execute(f"SELECT {listed} FROM ({scored(forest, source)})").df()
    return result.set_axis(frame.index)
