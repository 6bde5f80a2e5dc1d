"""Scoring a whole table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from medtree_sql.api.model import as_model
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import fetched, open_source, write_rows
from medtree_sql.output import refuse_overwriting
from medtree_sql.scoring.predictions import as_frame, kept_columns, output_columns, scored, scoring_hints


def predict(
    model: Any, source: Any, table: str | None = None, *, output: str | os.PathLike[str] | None = None, **options: Any
) -> pd.DataFrame | None:
    """A table's rows with the model's medtree_ columns, scored where the table is.

    With `output`, the rows are streamed to that CSV, TSV, XLSX or Parquet file. Without, they come as a DataFrame.
    """
    source_options = SourceOptions.build(options)
    refuse_overwriting(source, output)
    refuse_overwriting(model, output)
    opened = as_model(model)
    if isinstance(source, pd.DataFrame) and output is None:
        scores = opened.score(source)
        return pd.concat([source.drop(columns=scores.columns, errors="ignore"), scores], axis=1)
    forest = opened.forest
    with open_source(source, table, source_options, replace(scoring_hints(forest), needed=None), scratch=False) as rows:
        query, columns = scored(forest, rows), [*kept_columns(forest, rows, {}), *output_columns(forest)]
        if output is not None:
            write_rows(rows, query, columns, Path(output), source_options)
            return None
        with fetched(rows, query, columns, source_options) as (session, local):
            return as_frame(session.arrow(local))
