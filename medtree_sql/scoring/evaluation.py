"""How well a model predicts a table, measured in the database."""

from medtree_sql.columns import ColumnHints
from medtree_sql.db.source import Source
from medtree_sql.scoring.evaluation_of_amounts import evaluate_amounts
from medtree_sql.scoring.evaluation_of_classes import evaluate_classes
from medtree_sql.scoring.evaluation_result import Evaluation
from medtree_sql.scoring.numbering import hints_with_target, selected
from medtree_sql.tree.forest import Forest

__all__ = ["Evaluation", "evaluate_forest", "evaluation_hints"]


def evaluation_hints(forest: Forest, where: str | None = None) -> ColumnHints:
    return hints_with_target(forest, where)


def evaluate_forest(forest: Forest, source: Source, where: str | None = None) -> Evaluation:
    """Each row counts once, whatever weights the fit used."""
    return (evaluate_classes if forest.classes else evaluate_amounts)(forest, selected(source, where))
