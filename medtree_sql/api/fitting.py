"""Fitting a model."""

from typing import Any

from medtree_sql.api.model import Model
from medtree_sql.config import FitOptions, SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.sql.render import compile_ahead
from medtree_sql.training.fit import fit_forest
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.training.roles import training_hints


def fit(source: Any, table: str | None = None, *, progress: Progress = unwatched, **options: Any) -> Model:
    """Grow a tree of `target`, or one for each value of `by`, inside the source's database.

    `source` is a SQLAlchemy URL or Engine, a DuckDB connection, a SparkSession, a DataFrame or a path.
    The options are those of `medtree fit --help`, with underscores. `progress(step, share_done)` is called as it runs.
    """
    source_options = SourceOptions.take(options)
    fit_options = FitOptions.build(options)
    compile_ahead("train")
    with open_source(source, table, source_options, training_hints(fit_options)) as opened:
        return Model(fit_forest(opened, fit_options, progress))
