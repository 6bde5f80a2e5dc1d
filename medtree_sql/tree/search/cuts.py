"""The best cut through entries that stand in order."""

import numpy as np

from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import Histogram


def best_cut(histogram: Histogram, criterion: Criterion, leaf_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's best gain, and the last entry before that cut. The lowest cut wins a tie."""
    left = histogram.running
    right = histogram.each(histogram.totals)
    right -= left
    gain = criterion.gain(left, right, histogram.each(criterion.centre(histogram.totals)))
    gain[np.minimum(left[0], right[0]) < leaf_rows - 0.5] = -np.inf
    return histogram.best(gain)


class Present:
    """A histogram without its NULL entries, and the way back to all of them."""

    def __init__(self, histogram: Histogram) -> None:
        self._length = len(histogram)
        self._kept = np.flatnonzero(histogram.code) if histogram.nullable else None
        self.histogram = histogram if self._kept is None else histogram.select(self._kept)

    def among_all(self, entries: np.ndarray) -> np.ndarray:
        return entries if self._kept is None else self._kept[entries]

    def restore(self, values: np.ndarray, null: float) -> np.ndarray:
        if self._kept is None:
            return values
        restored = np.full(self._length, null, values.dtype)
        restored[self._kept] = values
        return restored
