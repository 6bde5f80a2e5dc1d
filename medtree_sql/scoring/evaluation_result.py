"""What an evaluation found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from medtree_sql.errors import MedtreeError
from medtree_sql.notes import note

NO_TARGET, NO_LOG, WITHHELD = note("no target"), note("no positive target"), note("mean withheld")
REASONS = {"excluded": note("excluded"), "no_tree": note("no tree")}  # by medtree_status


@dataclass(frozen=True, repr=False)
class Evaluation:
    table: str
    metrics: dict[str, Any]
    left_out: dict[str, int]  # rows by reason
    groups: pd.DataFrame | None = None  # the metrics of each tree, if the model has several
    leaves: pd.DataFrame | None = None  # amounts: each leaf's predicted and actual mean
    classes: pd.DataFrame | None = None  # precision, recall and F1
    confusion: pd.DataFrame | None = None  # actual classes down, predicted across

    def __repr__(self) -> str:
        return f"Evaluation({self.metrics})"


def nothing_to_evaluate(table: str, left_out: Mapping[str, int]) -> MedtreeError:
    reasons = "; ".join(f"{n:,} {reason}" for reason, n in Counter(left_out).most_common()) or "it has no rows"
    return MedtreeError(f"No row of {table} can be evaluated: {reasons}. Check the table, and any where.")
