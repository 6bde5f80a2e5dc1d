"""A fitted model, and reading one from a file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from medtree_sql import limits
from medtree_sql.config import Language
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.output import write_text
from medtree_sql.scoring.predictions import score_frame
from medtree_sql.scoring.view import scoring_select
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.names import split_table_name
from medtree_sql.tree import tables
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.model_file import from_json, to_json
from medtree_sql.tree.text import describe
lazy from medtree_sql.payments.tables import standards_table
lazy from medtree_sql.report.diagram import trees_html


@dataclass(frozen=True, repr=False)
class Model:
    """One tree, or one for each group. It is immutable and holds no connection."""

    forest: Forest

    @property
    def leaves(self) -> pd.DataFrame:
        """Each leaf's rule, cases and prediction."""
        return tables.leaves(self.forest)

    @property
    def pruning_table(self) -> pd.DataFrame:
        """The best subtree of each size, with its risk per case."""
        return tables.pruning_table(self.forest)

    @property
    def importance(self) -> pd.DataFrame:
        return tables.importance(self.forest)

    @property
    def splits(self) -> pd.DataFrame:
        """Each predictor's best score at each split."""
        return tables.splits(self.forest)

    @property
    def standards(self) -> pd.DataFrame:
        """The rows of standards.csv, for a model from `standards`."""
        return standards_table(self.forest, "en")

    @property
    def left_out(self) -> dict[str, int]:
        """Rows that took no part in the fit, by reason."""
        return dict(self.forest.left_out)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.forest.notes

    def rules(self, lang: Language = "en") -> pd.DataFrame:
        """`leaves`, with the rules in English or Chinese."""
        return tables.leaves(self.forest, lang)

    def show(self, lang: Language = "en") -> str:
        """The trees as text."""
        return describe(self.forest, lang)

    def score(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The view's medtree_ columns for each row, in the frame's order."""
        return score_frame(self.forest, frame)

    def predict(self, frame: pd.DataFrame) -> pd.Series:
        """Each row's class, or its leaf's arithmetic mean in the target's own units."""
        return score_frame(self.forest, frame, ["medtree_prediction"])["medtree_prediction"]

    def prune(self, ccp_alpha: float) -> Model:
        """The grown trees cut back at this cost per leaf, in the units of `pruning_table`."""
        if self.forest.fit_options.family != "cart":
            raise UsageError("Only CART trees are pruned. Fit again with max_depth or max_leaves instead.")
        if not ccp_alpha >= 0:
            raise UsageError("ccp_alpha must be 0 or more. Take it from the alpha column of the pruning table.")
        return Model(self.forest.with_trees(tuple(tree.pruned(ccp_alpha) for tree in self.forest.trees)))

    def to_sql(self, dialect: str, table: str, view: str | None = None) -> str:
        """A SELECT that scores the table, or with `view` a CREATE VIEW of it."""
        engine = dialect_named(dialect)
        select = scoring_select(self.forest, engine, engine.path(split_table_name(table)))
        return str(engine.create_view(engine.path(split_table_name(view)), select) if view else select)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(path, to_json(self.forest))

    def __repr__(self) -> str:
        return self.show()

    def _repr_html_(self) -> str:
        return trees_html(self.forest, "en")


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file."""
    file = Path(path)
    try:
        if file.stat().st_size > limits.MAX_MODEL_BYTES:
            raise MedtreeError(f"{file} is over {limits.MAX_MODEL_BYTES >> 20:,} MB, too large to be a model file.")
        return Model(from_json(file.read_bytes(), str(file)))
    except OSError as error:
        raise MedtreeError(f"Cannot read the model {file}: {error.strerror}. Check the path.") from None


def as_model(model: Any) -> Model:
    """Commands take a model or the path of one."""
    return model if isinstance(model, Model) else load(model)
