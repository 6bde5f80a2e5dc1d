"""CART: the best two-way split, judged on the rows where the predictor is present."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.tree.search.criteria import ClassCriterion, Criterion
from medtree_sql.tree.search.cuts import Cuts, Present
from medtree_sql.tree.search.histogram import TIE, Histogram, sum_by
from medtree_sql.tree.search.rule import UNPLACED, Found, Frontier, Scale, SplitRule
from medtree_sql.tree.search.subsets import best_subset


@dataclass(frozen=True)
class Cart(SplitRule):
    criterion: Criterion
    leaf_rows: int

    def search(self, feature: int, scale: Scale, histogram: Histogram, frontier: Frontier) -> Found:
        if frontier.class_factors is not None:
            stats = histogram.stats.copy()
            stats[1:] *= histogram.each(frontier.class_factors)
            histogram = replace(histogram, stats=stats)
        present = Present(histogram)
        if scale == "codes":
            gain, sides = best_subset(present.histogram, self.criterion, self.leaf_rows)
            sides = present.restore(sides, False)
        else:
            cuts = Cuts(present.histogram, self.criterion, self.leaf_rows, binned=scale == "bins")
            gain = cuts.gain

        def branches(entries: np.ndarray) -> np.ndarray:
            part = histogram.select(entries)
            if scale == "codes":
                return self._lower_side_left(part, sides[entries])
            return self._lower_side_left(part, entries > present.among_all(part.each(cuts.last)))

        def promising(bar: np.ndarray) -> np.ndarray:
            return present.among_all(cuts.promising(lambda gain, at: gain >= bar[at]))

        return Found(gain, gain, gain, gain > frontier.noise, branches, promising)

    def _lower_side_left(self, histogram: Histogram, side: np.ndarray) -> np.ndarray:
        present = self.criterion.linear(histogram.stats)
        present = present * ~histogram.is_null if histogram.nullable else present
        sums = sum_by(histogram.node * 2 + side, present, histogram.nodes * 2)
        first, second = self.criterion.level(sums).reshape(-1, 2).T
        # Two sides can differ in their classes and still share a mean class index.
        swapped = first >= second - (TIE if isinstance(self.criterion, ClassCriterion) else 0)
        return np.where(histogram.is_null, UNPLACED, side ^ histogram.each(swapped))
