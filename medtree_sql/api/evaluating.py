"""Measuring a model on a table."""

import os
from typing import Any

from medtree_sql.api.model import Model, as_model
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.scoring.evaluation import Evaluation, evaluate_forest, evaluation_hints


def evaluate(
    model: Model | str | os.PathLike[str],
    source: Any,
    table: str | None = None,
    *,
    where: str | None = None,
    **options: Any,
) -> Evaluation:
    """Error and RIV for an amount; accuracy, kappa, cost and the confusion matrix for a class.

    They are held-out figures if the table, or the rows that `where` selects, took no part in the fit.
    """
    forest = as_model(model).forest
    with open_source(
        source, table, SourceOptions.build(options), evaluation_hints(forest, where), scratch=False
    ) as opened:
        return evaluate_forest(forest, opened, where)
