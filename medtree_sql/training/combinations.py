"""Cohorts whose rows are combinations of predictors, with each tree's sums in columns of their own.

A combination is then moved and grouped once, and not once for each fold or tree.
"""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.cohorts import Buckets, Cohorts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.lookups import choice
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import by_tree, figures

# A cohort's sums are fetched for every tree. With fewer rows to a cohort than this, copies are quicker.
ROWS_PER_COHORT = 40


@dataclass(frozen=True, kw_only=True)
class Combinations(Cohorts):
    """The rows have no fold, so they serve neither the last pass nor a look into bins."""

    @classmethod
    def planted(
        cls, data: Dataset, roots: Sql, terms: dict[Sql, Sql], positions: np.ndarray, rows: int
    ) -> Combinations:
        """A cohort for each group, not yet stored. `rows` is how many are summed into them."""
        values = {"coded": data.coded, "roots": roots, "count": data.trees, "keys": data.keys, "terms": terms}
        select = render("train/plant_combinations", data.dialect, **values)
        places = np.arange(len(positions))
        sums, measures = {alias: alias for alias in terms}, by_tree(terms, data.trees)
        fields = data, Sql(f"({select})"), data.trees, sums, measures, list[Sql](), (roots,), rows
        return cls(*fields, ids=places, cohort=places, positions=positions)

    def counted(self) -> Placed:
        stored = self.stored()
        ((rows,),) = figures(self.data.session, stored.relation, [["COUNT(*)"]])
        return replace(stored, rows=rows)

    @property
    def _are_few(self) -> bool:
        return super()._are_few and len(self.positions) * ROWS_PER_COHORT <= self.rows

    def apart(self) -> Placed:
        return self._in_copies(
            {alias: choice("m.t", dict(enumerate(by_tree([alias], self.lanes)))) for alias in self.terms}
        )

    def _buckets(self, patterns: np.ndarray, slots: int) -> Buckets:
        """One for each tree and cohort."""
        cohort, lane = np.nonzero(patterns >= 0)
        count = max(len(patterns), 1)
        return Buckets({"m.slot": count}, {}, lane * count + cohort, patterns[cohort, lane], self.lanes)
