"""Scoring a whole table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from medtree_sql.api.model import as_model
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import fetched, open_source
from medtree_sql.errors import MedtreeError
from medtree_sql.files import output_suffix
from medtree_sql.files.writing import has_heading
from medtree_sql.output import refuse_overwriting
from medtree_sql.scoring.predictions import as_frame, kept_columns, output_columns, scored, scoring_hints
from medtree_sql.sql.render import render


def predict(
    model: Any,
    source: Any,
    table: str | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """A table's rows with the model's medtree_ columns, scored where the table is.

    With `output`, the rows are streamed to that CSV, TSV, XLSX or Parquet file, and the result only counts them by
    status. It replaces earlier scores, but any other file only with `overwrite`.
    Notes on reading a file are in the result's `attrs["notes"]`.
    """
    source_options = SourceOptions.build(options)
    refuse_overwriting(source, output)
    refuse_overwriting(model, output)
    if output is not None:
        output_suffix(Path(output))
        if not overwrite and Path(output).exists() and not has_heading(Path(output), "medtree_leaf"):
            raise MedtreeError(
                f"{output} is already there, and holds no scores. Choose another name, or give --overwrite."
            )
    opened = as_model(model)
    if isinstance(source, pd.DataFrame) and output is None:
        scores = opened.score(source)
        return pd.concat([source.drop(columns=scores.columns, errors="ignore"), scores], axis=1)
    forest = opened.forest
    with open_source(source, table, source_options, replace(scoring_hints(forest), needed=None), scratch=False) as rows:
        query, columns = scored(forest, rows), [*kept_columns(forest, rows, {}), *output_columns(forest)]
        with fetched(rows, query, columns, source_options) as (session, local):
            if output is not None:
                session.write(local, Path(output))
                local = render("score/statuses", session.dialect, scored=local)
            result = as_frame(session.arrow(local))
    result.attrs["notes"] = rows.notes
    return result
